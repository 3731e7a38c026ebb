"""What the parent asks of the child process. One problem is loaded at a time."""

import json
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from gemm_tuner.problem.experiment import DataType
from gemm_tuner.problem.geometry import Role
from gemm_tuner.problem.measurement import Observation, Status
from gemm_tuner.profile.case import Case, CaseRequest, Peak
from gemm_tuner.profile.failure import save_failure
from gemm_tuner.profile.opencl import clblast
from gemm_tuner.profile.opencl.peak import measure_peak, warm_up
from gemm_tuner.profile.opencl.sparse import Unsupported
from gemm_tuner.profile.opencl.specs import case_specs
from gemm_tuner.profile.opencl.testbed import Testbed
from gemm_tuner.profile.operands import Array
from gemm_tuner.runners.opencl.bench import IDLE_SECONDS, Bench
from gemm_tuner.runners.opencl.host import Host
from gemm_tuner.runners.opencl.source import program_source

_loaded: list[Testbed] = []


def peak(host: Host, data_type: DataType) -> Iterator[Peak]:
    yield measure_peak(host.bench, data_type)


def load(host: Host, request: CaseRequest) -> Iterator[bool]:
    """Answers whether the problem is new here."""
    case = request.case
    if is_new := not (_loaded and _loaded[0].problem == case.problem):
        _loaded.clear()
        started = time.monotonic()
        testbed = Testbed(host.bench, case)
        if host.bench.device.is_gpu and time.monotonic() - started > IDLE_SECONDS:
            warm_up(host.bench, case.settings.data_type)
        testbed.load(request)
        _loaded.append(testbed)
    yield is_new


def start_clblast(host: Host, data_type: DataType) -> Iterator[bool]:
    yield clblast.is_usable(host.bench.driver, data_type)


def run_clblast(_: Host) -> Iterator[None]:
    _loaded[0].run_clblast()
    yield None


def run(
    host: Host, request: CaseRequest, place: dict[str, object], failures: Path | None
) -> Iterator[Observation]:
    """Saves a wrong result in the folder `failures`."""
    (testbed,), case = _loaded, request.case
    try:
        timed, memory = testbed.run(request)
    except Unsupported as error:
        yield Observation.failed(request, Status.UNSUPPORTED, str(error))
        return
    checker = testbed.checker(case)
    finding = checker.check(memory)
    if testbed.clblast:
        theirs, their_us = testbed.clblast
        agrees = checker.agree(finding.output, theirs)
        timed = replace(timed, agrees_with_clblast=agrees, clblast_us=their_us)
    if not finding.reason:
        yield replace(timed, error_share=finding.error_share)
        return
    lws = next(launch.lws for launch in timed.launches if launch.role is Role.GEMM)
    command = case.command(place, lws)
    lines = list(finding.details)
    if failures is not None:
        contents = _evidence(host.bench, case, testbed, memory)
        lines.append(save_failure(failures, case, command, contents))
    details = "\n".join([*lines, f"reproduce: {command}"])
    status, reason = Status.WRONG_RESULT, finding.reason
    yield replace(timed, status=status, launches=(), reason=reason, details=details)


def _evidence(bench: Bench, case: Case, testbed: Testbed, memory: Array) -> dict[str, Array | None]:
    checker, specs = testbed.checker(case), case_specs(case, bench.chooser)
    return {
        **testbed.operands._asdict(),
        "output": checker.output(memory),
        "output_memory": memory,
        "output_start": np.array(checker.start_bytes // memory.itemsize),
        "expected": checker.expected,
        "bound": checker.bound,
        "clblast": testbed.clblast[0] if testbed.clblast else None,
        "device": np.array(f"{bench.device.name}, driver {bench.device.driver}"),
        "build_options": np.array(" ".join(bench.driver.build_options)),
        "defines": np.array(json.dumps({spec.file: dict(spec.defines) for spec in specs})),
        "source": np.array(program_source(specs)),
    }
