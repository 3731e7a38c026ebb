"""What the parent asks of the child process. One problem is loaded at a time."""

import json
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gemm_tuner.problem.experiment import DataType
from gemm_tuner.problem.geometry import Role
from gemm_tuner.problem.measurement import Launch, Observation, Status
from gemm_tuner.profile.case import Case, Outcome, Peak
from gemm_tuner.profile.failure import save_failure
from gemm_tuner.profile.opencl.clblast import ClblastFailed
from gemm_tuner.profile.opencl.peak import measure_peak, warm_up
from gemm_tuner.profile.opencl.sparse import Unsupported
from gemm_tuner.profile.opencl.specs import case_specs
from gemm_tuner.profile.opencl.testbed import Run, Testbed
from gemm_tuner.profile.operands import Array
from gemm_tuner.runners.opencl.bench import IDLE_SECONDS, Bench
from gemm_tuner.runners.opencl.driver import DriverError
from gemm_tuner.runners.opencl.host import Host
from gemm_tuner.runners.opencl.source import program_source


@dataclass
class _Loaded:
    testbed: Testbed
    clblast: tuple[Array, float] | None = None  # its output and its time


_loaded: list[_Loaded] = []


def peak(host: Host, data_type: DataType) -> Iterator[Peak]:
    yield measure_peak(host.bench, data_type)


def load(host: Host, case: Case) -> Iterator[tuple[Launch, ...]]:
    """Answers with the launches of the problem's lowering."""
    _loaded.clear()
    started = time.monotonic()
    testbed = Testbed(host.bench, case)
    if host.bench.device.is_gpu and time.monotonic() - started > IDLE_SECONDS:
        warm_up(host.bench, case.settings.data_type)
    _loaded.append(_Loaded(testbed))
    yield testbed.load()


def run_clblast(_: Host) -> Iterator[str | None]:
    """Answers with what went wrong, if anything did."""
    (loaded,) = _loaded
    try:
        loaded.clblast = loaded.testbed.run_clblast()
    except (ClblastFailed, DriverError) as error:
        yield str(error)
    else:
        yield None


def run(host: Host, case: Case, device_number: int, failures: Path | None) -> Iterator[Outcome]:
    """Saves a wrong result in the folder `failures`."""
    (loaded,) = _loaded
    try:
        result = loaded.testbed.run(case)
    except Unsupported as error:
        yield Outcome(Observation.failed(case.request, Status.UNSUPPORTED, str(error)))
        return
    checker = loaded.testbed.checker(case)
    finding = checker.check(result.memory)
    theirs, their_us = loaded.clblast or (None, None)
    agrees = None if theirs is None else checker.agree(finding.output, theirs)
    if not finding.reason:
        observation = Observation(
            case.experiment, Status.OK, launches=result.launches, timeline=result.timeline
        )
        yield Outcome(observation, result.lowering, finding.error_share, agrees, their_us)
        return
    lws = next(launch.lws for launch in result.launches if launch.role is Role.GEMM)
    command = case.command(device_number, lws)
    lines = list(finding.details)
    if failures is not None:
        contents = _evidence(host.bench, case, loaded, result)
        lines.append(save_failure(failures, case, command, contents))
    observation = Observation.failed(case.request, Status.WRONG_RESULT, finding.reason)
    details = "\n".join([*lines, f"reproduce: {command}"])
    yield Outcome(observation, (), None, agrees, their_us, details)


def _evidence(bench: Bench, case: Case, loaded: _Loaded, result: Run) -> dict[str, Array | None]:
    checker, specs = loaded.testbed.checker(case), case_specs(case, bench.chooser)
    return {
        **loaded.testbed.operands._asdict(),
        "output": checker.output(result.memory),
        "output_memory": result.memory,
        "output_start": np.array(checker.start_bytes // result.memory.itemsize),
        "expected": checker.expected,
        "bound": checker.bound,
        "clblast": loaded.clblast[0] if loaded.clblast else None,
        "device": np.array(f"{bench.device.name}, driver {bench.device.driver}"),
        "build_options": np.array(" ".join(bench.driver.build_options)),
        "defines": np.array(json.dumps({spec.file: dict(spec.defines) for spec in specs})),
        "source": np.array(program_source(specs)),
    }
