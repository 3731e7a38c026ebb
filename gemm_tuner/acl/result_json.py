"""The JSON that one run of an ACL benchmark program leaves, read and written."""

import re
import zlib
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta, Struct, field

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
_MICROSECONDS = {"ns": 1e-3, "us": 1.0, "ms": 1e3, "s": 1e6}
_TIMER = "OpenCLTimer/"
_SIZES = r"\[(\d{1,10}),(\d{1,10}),(\d{1,10})\]"
_KERNEL = re.compile(rf"{_TIMER}(\w+) GWS{_SIZES}(?: LWS{_SIZES})? #(\d{{1,10}})")
_BUILD_ERROR = re.compile("clCreateKernel|clBuildProgram|not found")
_ROLE_WORDS = {
    "gemm_reshape_lhs": Role.RESHAPE_LHS,
    "matrix_a_reduction": Role.ROW_SUMS,
    "offset_contribution": Role.OUTPUT_STAGE,
}
# ACL prints these four strings as they are, quotes and backslashes included.
_UNESCAPED = re.compile(
    r'(\{"Version" : ")(?>(.*?)(","CommandLine" : "))(?>(.*?)(","CL_DEVICE_VERSION" : "))'
    r'(?>(.*?)(","Iterations" : .*?"errors" : \[))(?>(.*?)(\], "expected_errors" : ))(.*)',
    re.DOTALL,
)


class _Series(Struct):
    raw: list[float]
    unit: str


class _Test(Struct, kw_only=True):
    errors: list[str] = []
    expected_errors: list[str] = []
    infos: list[str] = []
    measurements: dict[str, _Series]


class Result(NamedTuple):
    setup: Setup
    timing: Timing
    observation: Observation


class _Document(Struct, kw_only=True, omit_defaults=True):
    version: str = field(name="Version", default="")
    command_line: str = field(name="CommandLine")
    device_version: str = field(name="CL_DEVICE_VERSION")
    iterations: Annotated[int, Meta(ge=1)] = field(name="Iterations")
    tests: Annotated[dict[str, _Test], Meta(min_length=1, max_length=1)]
    # Only in files that we wrote, so that our kernels' times are never taken for ACL's.
    origin: Result | None = field(name="gemm-tuner", default=None)


_DECODER = msgspec.json.Decoder(_Document, strict=False)


def format_result(observation: Observation, setup: Setup, timing: Timing) -> bytes:
    experiment = observation.experiment
    program = program_for(experiment) or "benchmark_cl_gemmlowp_native"
    measurements = {
        _kernel_key(launch, order): _Series([round(t / 1e3, 7) for t in launch.samples_us], "ms")
        for order, launch in enumerate(observation.launches)
    }
    failed = observation.status not in (Status.OK, Status.UNSUPPORTED)
    errors = [f"{observation.status}: {observation.reason}"] if failed else []
    test = _Test(errors=errors, measurements=dict(sorted(measurements.items())))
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
    return "{}{} GWS[{},{},{}]{} #{}".format(_TIMER, launch.name, *launch.gws, lws, order)


def parse_result(text: str) -> Result:
    """Raises `InputError` for text that is cut short or is no GEMM result."""
    document = _decode(text)
    [(title, test)] = document.tests.items()
    if document.origin:
        setup, timing, observation = document.origin
        if observation.status is Status.OK:
            observation = _with_times(observation, test, searched=False)
        return Result(setup, timing, observation)
    program = title.rpartition("/")[2]
    experiment, mode = parse_command_line(program, document.command_line)
    device = Device(UNKNOWN_GPU, version=document.device_version)
    setup = Setup("acl", device, _release(document.version))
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


def _decode(text: str) -> _Document:
    if match := _UNESCAPED.match(text):
        parts = list(match.groups())
        for string in (1, 3, 5):
            parts[string] = msgspec.json.encode(parts[string]).decode()[1:-1]
        parts[7] = parts[7] and msgspec.json.encode(parts[7][1:-1]).decode()
        text = "".join(parts)
    try:
        return _DECODER.decode(text)
    except msgspec.ValidationError as error:
        raise InputError(f"not a result of ACL's GEMM programs ({error})") from None
    except (msgspec.DecodeError, RecursionError):
        raise InputError("cut short or damaged") from None


def _release(version: str) -> str:
    """ACL's release, and a digest that tells its builds apart."""
    release = version.removeprefix("arm_compute_version=").partition(" ")[0]
    return f"{release[:20]}-{zlib.crc32(version.encode()):08x}"


def _with_times(observation: Observation, test: _Test, *, searched: bool) -> Observation:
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


def _runs_by_role(experiment: Experiment, test: _Test) -> dict[Role, list[Launch]]:
    runs = dict(
        _launch(key, series) for key, series in test.measurements.items() if key.startswith(_TIMER)
    )
    wanted = roles(experiment)
    if (found := {run.role for run in runs.values()}) != set(wanted):
        allowed = f"OpenCL timer entries for {' and '.join(wanted)}"
        raise InputError(expected("measurements", allowed, " and ".join(sorted(found)) or "none"))
    return {role: [runs[i] for i in sorted(runs) if runs[i].role is role] for role in wanted}


def _launch(key: str, series: _Series) -> tuple[int, Launch]:
    if not (match := _KERNEL.fullmatch(key)):
        raise InputError(expected("measurement", "NAME GWS[x,y,z] #i", repr(key[:80])))
    if series.unit not in _MICROSECONDS:
        raise InputError(expected("unit", _MICROSECONDS, repr(series.unit[:80])))
    name, *numbers = match.groups("0")
    gx, gy, gz, lx, ly, lz, order = map(int, numbers)
    role = next((role for word, role in _ROLE_WORDS.items() if word in name), Role.GEMM)
    times = (round(time * _MICROSECONDS[series.unit], 4) for time in series.raw)
    samples_us = tuple(time for time in times if 0 < time < float("inf"))
    return order, Launch(role, name, (gx, gy, gz), (lx, ly, lz), samples_us)
