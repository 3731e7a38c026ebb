"""`gemm-tuner query`"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from gemm_tuner.cli.options import (
    AclVersionOption,
    DataTypeOption,
    DimOption,
    FastMathOption,
    InputOption,
    MatmulOption,
    ShapesOption,
    TargetOption,
    parse_dims,
    parse_inputs,
)


def command(
    shapes: ShapesOption,
    file: Annotated[
        Path | None,
        typer.Argument(
            metavar="[FILE.mlgo]", help="A tuning file, or its folder. [default: ACL's own choices]"
        ),
    ] = None,
    target: TargetOption = None,
    data_type: DataTypeOption = None,
    raw: Annotated[
        bool, typer.Option("--raw", help="Print the trees' own answers, before ACL's rules.")
    ] = False,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add the path that each shape takes.")
    ] = False,
    dim: DimOption = None,
    sample: InputOption = None,
    matmul: MatmulOption = False,
    fast_math: FastMathOption = False,
    acl_version: AclVersionOption = None,
) -> None:
    """Print as CSV what ACL would run for each shape, and exit with 1 if the file makes it fail.

    Without --target, the GPU is the one that the shapes name, or else the file's only one.
    """
    dims = parse_dims(dim)
    from gemm_tuner.export.query import query, require_no_failure
    from gemm_tuner.files.csv_output import write_csv

    frame = query(
        file,
        shapes,
        target,
        raw,
        explain=explain,
        data_type=data_type,
        dims=dims,
        matmul=matmul,
        fast_math=fast_math,
        inputs=parse_inputs(sample),
        acl_version=acl_version,
    )
    write_csv(frame, sys.stdout)
    require_no_failure(frame, file)
