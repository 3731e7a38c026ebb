"""The few warnings that belong on a first screen, the gravest first."""

from collections.abc import Iterator

from gemm_tuner.acl.targets import Gpu
from gemm_tuner.export.notes import gpu_warnings
from gemm_tuner.problem.measurement import Status
from gemm_tuner.results.table import Results

MANY_FAILED = 0.1  # of the experiments
HEAVY_DRIFT = 0.25  # measurements taken as the speed changed, for each experiment


def was_search_cut_short(results: Results) -> bool:
    """Of a verified program, whose gain is firm even so."""
    effort = results.course.effort
    return bool(results.verification and effort and effort.is_provisional)


def cautions(results: Results, gpu: Gpu) -> Iterator[str]:
    yield from gpu_warnings(gpu, results.setup.device, results.layers)
    if was_search_cut_short(results):
        yield "The search ended before it had settled, so a larger --budget may gain more."
    statuses, course = results.frame["status"], results.course
    tried = int((statuses != Status.UNSUPPORTED).sum())
    if (failed := tried - int((statuses == Status.OK).sum())) > MANY_FAILED * tried:
        yield f"{failed:,} of {tried:,} experiments failed, so better configs may have been missed."
    if course.drifted > HEAVY_DRIFT * tried:
        yield "The device often changed speed, from heat or other work, so the times are less sure."
    if little := [each for each in course.reach if each.is_little]:
        yield f"{min(little, key=lambda each: each.reached)}."
