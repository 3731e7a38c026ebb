"""gemm-tuner report"""

import logging
from pathlib import Path
from typing import Annotated

import typer

from gemm_tuner.cli.options import AclVersionOption, SourcesArgument, TargetOption
from gemm_tuner.files.names import REPORT_FILE

log = logging.getLogger(__name__)


def command(
    sources: SourcesArgument,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="FILE.html", help="The page to write.")
    ] = Path(REPORT_FILE),
    baseline: Annotated[
        Path | None,
        typer.Option(
            metavar="OLD.mlgo",
            help="State the gain against this file instead of ACL's own choices.",
        ),
    ] = None,
    model: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="MODEL.json", help="Draw this model's trees. [default: the folder's own]"
        ),
    ] = None,
    target: TargetOption = None,
    acl_version: AclVersionOption = None,
) -> None:
    """Draw a run as one HTML file that works offline."""
    from gemm_tuner.report.page import report

    path = report(
        sources,
        output,
        models=model or (),
        baseline=baseline,
        target=target,
        acl_version=acl_version,
    )
    log.info("Wrote %s", path)
