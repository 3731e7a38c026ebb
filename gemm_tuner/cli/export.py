"""`gemm-tuner export`"""

from pathlib import Path
from typing import Annotated

import typer

from gemm_tuner.cli.options import (
    AclVersionOption,
    CoverOption,
    OutputOption,
    ReplaceOption,
    TargetOption,
    VerboseOption,
)
from gemm_tuner.heuristic.cover import Cover


def command(
    models: Annotated[
        list[Path],
        typer.Argument(
            metavar="SOURCE...",
            help="Models, folders from `tune`, .mlgo files or tuner CSVs. Later ones win.",
        ),
    ],
    output: OutputOption,
    target: TargetOption = None,
    acl_version: AclVersionOption = None,
    cover: CoverOption = Cover.MEASURED,
    replace: ReplaceOption = False,
    verbose: VerboseOption = False,
) -> None:
    """Write heuristics.mlgo, acl_tuner.csv and Arm's JSON tables, or add to them."""
    from gemm_tuner.export.folder import export

    summary = export(
        models, output, target=target, acl_version=acl_version, cover=cover, replace=replace
    )
    for each in summary.left_out if verbose else ():
        layer = each.layer
        print(f"{each.target} {layer.shape} {layer.data_type} {layer.variant}: {each.reason}")
    print(summary)
