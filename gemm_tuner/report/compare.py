"""Sets two sources, or two .mlgo files, side by side."""

import logging
from pathlib import Path

from gemm_tuner.acl.targets import GpuChoice
from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.report.choices import DEFAULT_TOLERANCE
from gemm_tuner.report.compare_files import compare_files
from gemm_tuner.report.compare_sources import compare_sources
from gemm_tuner.report.comparison import Comparison
from gemm_tuner.results.profiled import profiled_results
from gemm_tuner.results.sources import NoMeasurements, Sources, load_one
from gemm_tuner.results.table import Results

log = logging.getLogger(__name__)


def compare(
    a: Sources,
    b: Sources,
    *,
    on: Sources | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
    target: str | None = None,
    acl_version: str | None = None,
) -> Comparison:
    """How B differs from A: two sources, or two .mlgo files judged by the times in `on`.

    A change must exceed both the noise and `tolerance`, which is a share: 0.03 is 3%.
    """
    if not 0 <= tolerance <= 10:
        raise InputError(expected("tolerance", "0% to 1000%", f"{100 * tolerance:g}%"))
    files = [Path(each) for each in (a, b) if isinstance(each, str | Path)]
    if on is None:
        if mlgo := [path for path in files if path.suffix.lower() == ".mlgo"]:
            allowed = "a source, or two .mlgo files and --on SOURCE, whose times judge them"
            raise InputError(expected(str(mlgo[0]), allowed, "no --on"))
        return compare_sources(_timed(a), _timed(b), tolerance)
    if len(files) != 2:
        raise InputError(expected("A and B, with `on`", "two .mlgo files", "sources"))
    return compare_files(
        files[0], files[1], _noted(load_one(on)), tolerance, GpuChoice.parse(target, acl_version)
    )


def _timed(source: Sources) -> Results:
    try:
        return _noted(load_one(source))
    except NoMeasurements:
        if results := profiled_results(source):
            return _noted(results)
        raise


def _noted(results: Results) -> Results:
    for note in results.notes:  # a file that was left out can look like a change
        log.warning("%s", note)
    return results
