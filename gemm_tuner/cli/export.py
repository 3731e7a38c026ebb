"""`gemm-tuner export`"""

from pathlib import Path
from typing import Annotated

import typer

from gemm_tuner.cli.options import AclVersionOption, CoverOption, OutputOption, TargetOption
from gemm_tuner.heuristic.cover import Cover


def command(
    models: Annotated[
        list[Path],
        typer.Argument(
            metavar="MODEL.json...",
            help="From `train`, or folders from `tune`: one or more GPUs and types.",
        ),
    ],
    output: OutputOption,
    target: TargetOption = None,
    acl_version: AclVersionOption = None,
    cover: CoverOption = Cover.NEAR,
) -> None:
    """Write heuristics.mlgo, acl_tuner.csv and Arm's JSON tables."""
    from gemm_tuner.export.folder import export

    print(export(models, output, target=target, acl_version=acl_version, cover=cover))
