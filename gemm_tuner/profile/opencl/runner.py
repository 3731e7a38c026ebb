"""A runner for cases, so that their time limits and recovery are the engine's."""

import logging
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
from msgspec.structs import replace

from gemm_tuner.measure.cost import Patience
from gemm_tuner.measure.device_lock import DeviceLock
from gemm_tuner.problem.errors import InputError, TunerError, expected
from gemm_tuner.problem.measurement import Condition, Observation, Request, Status
from gemm_tuner.profile.buffers import case_buffers, host_bytes, refusal
from gemm_tuner.profile.case import CaseRequest, Peak, Settings
from gemm_tuner.profile.opencl.specs import COPY_SPECS, NOISE_SPEC, arithmetic_specs, case_specs
from gemm_tuner.runners.base import FixedPool, Runner, RunnerCrashed, RunnerLost
from gemm_tuner.runners.choice import RunnerChoice
from gemm_tuner.runners.disconnects import Disconnects
from gemm_tuner.runners.opencl.builders import BUILD_LIMIT_S
from gemm_tuner.runners.opencl.driver import DriverError
from gemm_tuner.runners.opencl.runner import OpenClRunner, open_devices
from gemm_tuner.runners.opencl.source import KernelSpec

log = logging.getLogger(__name__)

MAX_SAVED_FAILURES = 10  # a broken driver must not fill the disk
_CALLS = "gemm_tuner.profile.opencl.calls"


def patience_for(peak: Peak | None) -> Patience:
    """Cases go one at a time, and the engine waits twice these times for a lone request."""
    return Patience(
        batch_s=0,
        first_answer_s=60,  # some drivers finish compiling at the first launch
        slowdown=500 / peak.gflops if peak else 0,  # a poor kernel, at a poor local size
        host_s_per_work=1e-8,  # a busy board's CPU, computing the reference
        doubts_wrong_results=False,  # a race that shows once is what a verification is for
    )


class CaseRunner(Runner):
    """It refuses the drift checks, so its times stay as measured, beside the measured peak."""

    def __init__(self, runner: OpenClRunner, settings: Settings, via: str | None = None) -> None:
        self._runner, self.setup, self._data_type = runner, runner.setup, settings.data_type
        self.place: dict[str, object] = {"--via": via, "--device": runner.context.chosen.number}
        self._disconnects = Disconnects()
        self.failures: Path | None = None  # where wrong results are saved
        self._wrong_results = 0
        self._uses_clblast = settings.clblast and not runner.context.chosen.address
        self._clblast_fault: TunerError | None = None  # told with the next answer, so not on Ctrl-C

    def memory_bytes(self, request: CaseRequest) -> int:
        return sum(case_buffers(request.case, self.setup.device).values())

    def case_refusal(self, request: CaseRequest) -> str | None:
        if reason := refusal(request.case, self.setup.device):
            return reason
        needed, total = host_bytes(request.case.problem), psutil.virtual_memory().total
        if self.setup.device.shares_host_memory and not self._runner.machine.route:
            needed += self.memory_bytes(request)
        if needed > 0.6 * total:
            return f"needs {needed >> 20} MiB with its reference; the host has {total >> 20} MiB"
        return None

    def peak(self, requests: Sequence[CaseRequest]) -> Peak | None:
        """None if it can run none of these."""
        if all(map(self.case_refusal, requests)):
            return None
        with DeviceLock(self.setup.board).held(threading.Event()):
            self.ready()
            with suppress(RunnerLost):  # once is a pulled cable
                return self._measure_peak()
            self.ready()
            return self._measure_peak()

    def _measure_peak(self) -> Peak:
        specs = [NOISE_SPEC, *COPY_SPECS, *arithmetic_specs(self._data_type, self._runner.chooser)]
        self._runner.build(specs, lambda *_: None)
        if failure := self._runner.build_failure(*specs):
            raise TunerError(f"the kernels that measure the peak did not build: {failure[1]}")
        peak: Peak = self._call("peak", self._data_type, limit_s=BUILD_LIMIT_S)
        return peak

    def ready(self) -> Condition:
        return self._runner.ready()

    def rest(self) -> None:
        self._runner.rest()

    def build_key(self, request: Request) -> Hashable | None:
        return tuple(self._runner.unbuilt(self._specs(request))) or None

    def prepare(self, requests: Sequence[Request], progress: Callable[[int, int], None]) -> None:
        specs = (self._specs(each) for each in requests if not self._refusal(each))
        if needed := list(dict.fromkeys(spec for some in specs for spec in some)):
            self._runner.build(needed, progress)
            with self._clblast_may_fail():
                self._uses_clblast = self._uses_clblast and self._call(
                    "start_clblast", self._data_type, limit_s=BUILD_LIMIT_S
                )

    def measure(self, requests: Sequence[Request]) -> Iterator[Observation]:
        return self._disconnects.watch(map(self._observe, requests), requests)

    def kill(self) -> None:
        self._runner.kill()

    def _specs(self, request: Request) -> list[KernelSpec]:
        assert isinstance(request, CaseRequest)
        return case_specs(request.case, self._runner.chooser)

    def _refusal(self, request: Request) -> str | None:
        return self.case_refusal(request) if isinstance(request, CaseRequest) else "not a case"

    def _observe(self, request: Request) -> Observation:
        if reason := self._refusal(request):
            return Observation.failed(request, Status.UNSUPPORTED, reason)
        if failure := self._runner.build_failure(*self._specs(request)):
            return Observation.failed(request, *failure)
        failures = self.failures if self._wrong_results < MAX_SAVED_FAILURES else None
        try:
            if self._call("load", request) and self._uses_clblast:
                with self._clblast_may_fail():
                    self._call("run_clblast")
            observation: Observation = self._call("run", request, self.place, failures)
        except DriverError as error:
            return Observation.failed(request, Status.RUN_FAILED, str(error))
        if self._clblast_fault:
            log.warning("CLBlast failed (%s): going on without it", self._clblast_fault)
            self._clblast_fault = None
        self._wrong_results += observation.status is Status.WRONG_RESULT
        return observation

    @contextmanager
    def _clblast_may_fail(self) -> Iterator[None]:
        """Its troubles are not our kernels' fault: the engine tries the case again without it."""
        try:
            yield
        except TunerError as error:
            self._uses_clblast, self._clblast_fault = False, error
            if isinstance(error, RunnerCrashed):
                raise

    def _call(self, function: str, *arguments: object, limit_s: float | None = None) -> Any:
        (answer,) = self._runner.context.stream(f"{_CALLS}:{function}", *arguments, limit_s=limit_s)
        return answer


@contextmanager
def open_case_runner(choice: RunnerChoice, settings: Settings) -> Iterator[CaseRunner]:
    """On the one device that `choice` names, or on the best for these settings."""
    if len(choice.via) > 1:
        raise InputError(expected("--via", "one board", len(choice.via)))
    runners = open_devices(replace(choice, data_types=(settings.data_type,)))
    with closing(FixedPool(*runners)):
        if len(runners) > 1:
            raise InputError(expected("--device", "one device", len(runners)))
        assert isinstance(runners[0], OpenClRunner)
        yield CaseRunner(runners[0], settings, *choice.via)
