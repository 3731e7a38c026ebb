"""`gemm-tuner shapes`"""

import sys
from typing import Annotated

import typer

from gemm_tuner.cli.options import (
    DataTypeOption,
    DimOption,
    MatmulOption,
    VerboseOption,
    complete_shapes,
    parse_dims,
)
from gemm_tuner.inputs.shipped import shipped_networks


def command(
    models: Annotated[
        list[str],
        typer.Argument(
            metavar="MODEL...",
            autocompletion=complete_shapes,
            help="An ONNX or TFLite model, ACL's tuner CSV (and after it the kernel times of that "
            "run, for counts and shares), a shapes file, or one of "
            f"{', '.join(shipped_networks())}.",
        ),
    ],
    data_type: DataTypeOption = None,
    dim: DimOption = None,
    matmul: MatmulOption = False,
    verbose: VerboseOption = False,
) -> None:
    """Print a model's GEMMs as CSV, and say what was left out.

    With -v, every operation that was left out is named.
    """
    dims = parse_dims(dim)
    from gemm_tuner.files.csv_output import write_csv
    from gemm_tuner.inputs.layers import shapes

    write_csv(shapes(models, data_type, dims, matmul=matmul), sys.stdout)
