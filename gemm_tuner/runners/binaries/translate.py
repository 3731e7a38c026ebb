"""Between our requests and what ACL's programs can do."""

from collections.abc import Sequence

from msgspec.structs import replace

from gemm_tuner.acl.programs import program_for
from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.problem.measurement import (
    Build,
    Observation,
    Purpose,
    Request,
    Status,
    Timing,
    TunerMode,
)
from gemm_tuner.problem.rules import invalid_reason
from gemm_tuner.runners.binaries.install import Bundle


def require_possible(requests: Sequence[Request], bundle: Bundle) -> None:
    for timing in {request.timing for request in requests if request.purpose is not Purpose.DRIFT}:
        if timing.mode is TunerMode.OFF or timing.local_sizes:
            option = "--lws" if timing.local_sizes else "-m off"
            raise InputError(
                f"-e takes no {option}: ACL's programs always search for a local size. "
                "Use -m rapid, normal or exhaustive, or time our kernels, without -e"
            )
    for program in {program_for(request.experiment) for request in requests}:
        if program and not bundle.has(program):
            raise InputError(expected(f"-e {bundle.folder}", program, "no such file"))


def refusal(request: Request) -> Observation | None:
    """The programs' own checks have holes, through which a bad config would be timed as another."""
    experiment = request.experiment
    reason = invalid_reason(experiment.config, experiment.data_type)
    if not program_for(experiment):
        reason = (
            f"ACL has no benchmark program for {experiment.config.strategy} {experiment.data_type}"
        )
    if not reason:
        return None
    failed = Observation.failed(request, Status.UNSUPPORTED, reason)
    return replace(failed, build=Build.EXACT, checked=False)


def program_timing(request: Request) -> Timing:
    """A size cannot be pinned. The programs search again, in an iteration that is no sample."""
    timing = request.timing
    if request.purpose is Purpose.SCREENING:
        return Timing(timing.mode)
    if request.pinned is None:
        return timing
    mode = TunerMode.RAPID if timing.mode is TunerMode.OFF else timing.mode
    return Timing(mode, timing.iterations + 1)


def answer(request: Request, observation: Observation) -> Observation:
    """Starting and building dwarf the launches, so a screening is a full measurement."""
    purpose = Purpose.FULL if request.purpose is Purpose.SCREENING else request.purpose
    return replace(observation, experiment=request.experiment, purpose=purpose)
