"""gemm-tuner stats"""

import sys
from typing import Annotated

import typer

from gemm_tuner.cli.options import SourcesArgument, parse_count
from gemm_tuner.report.choices import DEFAULT_TOP, GroupBy


def command(
    sources: SourcesArgument,
    by: Annotated[
        GroupBy,
        typer.Option(case_sensitive=False, help="A row for each distinct launch, or operation."),
    ] = GroupBy.LAUNCH,
    top: Annotated[
        str, typer.Option(metavar="N|all", help="Keep the rows with the most total time.")
    ] = str(DEFAULT_TOP),
) -> None:
    """Print where the kernel time went, as CSV."""
    count = parse_count("--top", top, "all")
    from gemm_tuner.files.csv_output import write_csv
    from gemm_tuner.report.stats import stats

    write_csv(stats(sources, by=by, top=count), sys.stdout)
