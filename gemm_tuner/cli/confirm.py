"""`gemm-tuner confirm`"""

import logging
import sys
from pathlib import Path
from typing import Annotated

import typer

from gemm_tuner.cli.options import AclVersionOption, DimOption, parse_dims
from gemm_tuner.problem.errors import TunerError

log = logging.getLogger(__name__)


def command(
    file: Annotated[Path, typer.Argument(metavar="FILE.mlgo", help="The file that ACL loaded.")],
    tuner_csv: Annotated[
        Path,
        typer.Argument(metavar="TUNER.csv", help="What ACL's tuner wrote in that run."),
    ],
    dim: DimOption = None,
    acl_version: AclVersionOption = None,
) -> None:
    """Say which layers took the file's config, and fail if ACL ignored it."""
    dims = parse_dims(dim)
    from gemm_tuner.export.confirm import confirm
    from gemm_tuner.files.csv_output import write_csv

    confirmation = confirm(file, tuner_csv, dims=dims, acl_version=acl_version)
    write_csv(confirmation.layers, sys.stdout)
    log.info("%s", confirmation)
    if confirmation.problem:
        raise TunerError(confirmation.problem)
