"""gemm-tuner compare"""

import logging
import sys
from pathlib import Path
from typing import Annotated

import typer

from gemm_tuner.cli.options import AclVersionOption, TargetOption
from gemm_tuner.problem.errors import InputError, TunerError, expected
from gemm_tuner.report.choices import DEFAULT_TOLERANCE, FailOn

log = logging.getLogger(__name__)


def _share(text: str) -> float:
    try:
        return float(text.removesuffix("%")) / 100
    except ValueError:
        raise InputError(expected("--tolerance", "a percentage, such as 5%", repr(text))) from None


def command(
    a: Annotated[Path, typer.Argument(metavar="A", help="The old source or .mlgo file.")],
    b: Annotated[Path, typer.Argument(metavar="B", help="The new one.")],
    on: Annotated[
        list[Path] | None,
        typer.Option(metavar="SOURCE", help="The timings by which to compare two .mlgo files."),
    ] = None,
    tolerance: Annotated[
        str, typer.Option(metavar="PERCENT", help="Smaller differences do not count.")
    ] = f"{DEFAULT_TOLERANCE:.0%}",
    fail_on: Annotated[
        FailOn,
        typer.Option(
            case_sensitive=False,
            help="Exit with 1 on a slower shape, on any change, or when the choices lose more "
            "than the tolerance. B failing where A ran always does.",
        ),
    ] = FailOn.SLOWER,
    experiments: Annotated[
        bool, typer.Option("--experiments", help="Print the changed experiments, not the shapes.")
    ] = False,
    target: TargetOption = None,
    acl_version: AclVersionOption = None,
) -> None:
    """Compare two sets of timings, or two .mlgo files.

    Prints a CSV row for each shape. A speed-up above 1 means that B is faster.
    """
    share = _share(tolerance)
    if experiments and on:
        raise InputError("--experiments compares two sources, and takes no --on")
    from gemm_tuner.files.csv_output import write_csv
    from gemm_tuner.report.compare import compare

    comparison = compare(a, b, on=on, tolerance=share, target=target, acl_version=acl_version)
    rows = comparison.experiments if experiments else comparison.shapes
    write_csv(rows.round(4), sys.stdout)
    log.info("%s", comparison)
    if reasons := comparison.failures(fail_on):
        raise TunerError("; ".join(reasons))
