"""`gemm-tuner shapes`"""

import sys
from typing import Annotated

import typer

from gemm_tuner.cli.options import (
    AclVersionOption,
    DataTypeOption,
    DimOption,
    FastMathOption,
    InputOption,
    MatmulOption,
    TargetOption,
    VerboseOption,
    complete_shapes,
    parse_dims,
    parse_inputs,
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
    sample: InputOption = None,
    matmul: MatmulOption = False,
    fast_math: FastMathOption = False,
    target: TargetOption = None,
    acl_version: AclVersionOption = None,
    verbose: VerboseOption = False,
) -> None:
    """Print a model's GEMMs as CSV, and say what was left out.

    With -v, every operation that was left out is named.
    """
    dims = parse_dims(dim)
    from gemm_tuner.files.csv_output import write_csv
    from gemm_tuner.inputs.layers import shapes

    write_csv(
        shapes(
            models,
            data_type,
            dims,
            matmul=matmul,
            fast_math=fast_math,
            inputs=parse_inputs(sample),
            target=target,
            acl_version=acl_version,
        ),
        sys.stdout,
    )
