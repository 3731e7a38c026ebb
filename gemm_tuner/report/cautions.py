"""The few warnings that belong on a first screen, the gravest first."""

from collections.abc import Iterator

from gemm_tuner.acl.targets import FIFTH_GEN, UNASSIGNED, Gpu, is_mali
from gemm_tuner.acl.tuner_csv.keys import parse_gemm_key
from gemm_tuner.acl.versions import NEWEST
from gemm_tuner.problem.measurement import Status
from gemm_tuner.results.ranking import Ranking
from gemm_tuner.results.table import Results

LITTLE_REACHED = 0.5  # of a network's multiply-adds
MANY_FAILED = 0.1  # of the experiments
HEAVY_DRIFT = 0.25  # measurements taken as the speed changed, for each experiment


def cautions(ranking: Ranking, gpu: Gpu) -> Iterator[str]:
    yield from _about_the_gpu(ranking, gpu)
    yield from _about_the_run(ranking.results)
    if gpu.version.is_unread:
        yield f"ACL {gpu.version} is newer than {NEWEST}, and may choose other configs."


def _about_the_gpu(ranking: Ranking, gpu: Gpu) -> Iterator[str]:
    device, target = ranking.results.setup.device, gpu.target
    if target == UNASSIGNED:
        # Only OpenCL is sure to give the driver's own name. A table may call a Mali anything.
        if device.is_described:
            yield (
                "This is not a Mali, so ACL will not use the files. ACL's choices here are those "
                f"for a {ranking.gpu.target}."
            )
        else:
            yield "These times name no Mali, so ACL will not use the files without --target."
        return
    if device.is_described and not is_mali(device):
        yield f"These times are not from a Mali. A real {target} may prefer other configs."
    elif not is_mali(device):
        yield f"These times name no Mali. They suit a {target} only if they were taken on one."
    if gpu.is_renamed:
        yield (
            f"ACL calls this GPU '{FIFTH_GEN}', and ignores the files until your program renames "
            f"it {target}."
        )
    keys = {parse_gemm_key(layer.tuner_key) for layer in ranking.results.layers if layer.tuner_key}
    for seen in sorted({key.target for key in keys if key} - {target, FIFTH_GEN})[:1]:
        yield (
            f"Your tuner CSV calls the GPU {seen}, but the files are for {target}. Check --target "
            "and --acl-version."
        )


def _about_the_run(results: Results) -> Iterator[str]:
    statuses, course = results.frame["status"], results.course
    tried = int((statuses != Status.UNSUPPORTED).sum())
    if (failed := tried - int((statuses == Status.OK).sum())) > MANY_FAILED * tried:
        yield f"{failed:,} of {tried:,} experiments failed, so better configs may have been missed."
    if course.drifted > HEAVY_DRIFT * tried:
        yield "The device often changed speed, from heat or other work, so the times are less sure."
    if little := [each for each in course.reach if each.reached[1] < LITTLE_REACHED]:
        yield min(little, key=lambda each: each.reached).warning
