"""The JSON that one run of an ACL GEMM benchmark leaves, read and written."""

import re
import zlib
from typing import NamedTuple

import msgspec
from msgspec import field

from gemm_tuner.acl.launches.benchmark_json import (
    TIMER,
    Document,
    Test,
    decode_document,
    timed_launches,
)
from gemm_tuner.acl.launches.times import Label, TimerSeries
from gemm_tuner.acl.programs import FUSED, parse_command_line, program_arguments, program_for
from gemm_tuner.problem.device import UNKNOWN_GPU, Device
from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.problem.experiment import Experiment
from gemm_tuner.problem.geometry import Role, roles
from gemm_tuner.problem.measurement import (
    DRIVER_LWS,
    Build,
    Launch,
    Observation,
    Setup,
    Status,
    Timing,
)

REFUSED = "ACL refused the experiment"
FUSED_CAVEAT = "Arm's fused qasymm8 example reads the plain RHS, not the reshaped one"
_BUILD_ERROR = re.compile("clCreateKernel|clBuildProgram|not found")
_ROLE_WORDS = {
    "gemm_reshape_lhs": Role.RESHAPE_LHS,
    "matrix_a_reduction": Role.ROW_SUMS,
    "offset_contribution": Role.OUTPUT_STAGE,
}


class Result(NamedTuple):
    setup: Setup
    timing: Timing
    observation: Observation


class _Document(Document, kw_only=True):
    # Only in files that we wrote, so that our kernels' times are never taken for ACL's.
    origin: Result | None = field(name="gemm-tuner", default=None)


def format_result(observation: Observation, setup: Setup, timing: Timing) -> bytes:
    experiment = observation.experiment
    program = program_for(experiment) or "benchmark_cl_gemmlowp_native"
    measurements = {
        _kernel_key(launch, order): TimerSeries(
            [round(t / 1e3, 7) for t in launch.samples_us], "ms"
        )
        for order, launch in enumerate(observation.launches)
    }
    failed = observation.status not in (Status.OK, Status.UNSUPPORTED)
    errors = [f"{observation.status}: {observation.reason}"] if failed else []
    test = Test(errors=errors, measurements=dict(sorted(measurements.items())))
    document = {
        "Version": f"gemm-tuner {setup.runner} {setup.kernel_source}",
        "CommandLine": " ".join([program, *program_arguments(experiment, timing), ""]),
        "CL_DEVICE_VERSION": setup.device.version,
        "Iterations": str(timing.iterations),
        "tests": {f"Examples/{program}": test},
        "gemm-tuner": Result(setup, timing, msgspec.structs.replace(observation, launches=())),
    }
    return msgspec.json.encode(document) + b"\n"


def _kernel_key(launch: Launch, order: int) -> str:
    lws = "" if launch.lws == DRIVER_LWS else " LWS[{},{},{}]".format(*launch.lws)
    return "{}{} GWS[{},{},{}]{} #{}".format(TIMER, launch.name, *launch.gws, lws, order)


def parse_result(text: str) -> Result:
    """Raises `InputError` for text that is cut short or is no GEMM result."""
    document = decode_document(text, _Document)
    [(title, test)] = document.tests.items()
    if document.origin:
        setup, timing, observation = document.origin
        if observation.status is Status.OK:
            observation = _with_times(observation, test, searched=False)
        return Result(setup, timing, observation)
    program = title.rpartition("/")[2]
    experiment, mode = parse_command_line(program, document.command_line)
    device = Device(UNKNOWN_GPU, version=document.device_version)
    build = f"{document.release[:20]}-{zlib.crc32(document.version.encode()):08x}"
    setup = Setup("acl", device, build)
    observation = Observation(experiment, Status.OK, build=Build.EXACT, checked=False)
    if test.errors:
        reason = " ".join(test.errors).strip("; ")
        status = Status.BUILD_FAILED if _BUILD_ERROR.search(reason) else Status.RUN_FAILED
        observation = msgspec.structs.replace(observation, status=status, reason=reason)
    elif not test.measurements:
        observation = msgspec.structs.replace(
            observation, status=Status.UNSUPPORTED, reason=REFUSED
        )
    else:
        if program == FUSED:
            observation = msgspec.structs.replace(observation, caveat=FUSED_CAVEAT)
        observation = _with_times(observation, test, searched=document.iterations == 1)
    return Result(setup, Timing(mode, document.iterations), observation)


def _with_times(observation: Observation, test: Test, *, searched: bool) -> Observation:
    """With `searched`, each kernel ran untuned, then at every candidate, then at the winner."""
    launches, device_us = [], 0.0
    for runs in _runs_by_role(observation.experiment, test).values():
        if len(runs) > 1 and not searched:
            raise InputError(expected(runs[0].name, "one launch an iteration", len(runs)))
        device_us += sum(sum(run.samples_us) for run in runs)
        if not runs[-1].samples_us:
            reason = f"the driver's timer gave no positive time for {runs[-1].name}"
            return msgspec.structs.replace(observation, status=Status.RUN_FAILED, reason=reason)
        untuned_us = runs[0].median_us if len(runs) > 1 and runs[0].samples_us else None
        launches.append(msgspec.structs.replace(runs[-1], untuned_us=untuned_us))
    return msgspec.structs.replace(observation, launches=tuple(launches), device_us=device_us)


def _runs_by_role(experiment: Experiment, test: Test) -> dict[Role, list[Launch]]:
    runs = [_launch(*each) for each in timed_launches(test.measurements)]
    wanted = roles(experiment)
    if (found := {run.role for run in runs}) != set(wanted):
        allowed = f"OpenCL timer entries for {' and '.join(wanted)}"
        raise InputError(expected("measurements", allowed, " and ".join(sorted(found)) or "none"))
    return {role: [run for run in runs if run.role is role] for role in wanted}


def _launch(label: Label, times_us: list[float]) -> Launch:
    role = next((role for word, role in _ROLE_WORDS.items() if word in label.name), Role.GEMM)
    times = (round(time, 4) for time in times_us)
    return Launch(role, *label, tuple(time for time in times if 0 < time < float("inf")))
