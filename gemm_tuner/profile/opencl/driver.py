"""The parent's side: builds, takes turns on the device, and outlives a driver that does not."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil
from msgspec.structs import replace

from gemm_tuner.measure.cost import request_work, shape_work
from gemm_tuner.measure.device_lock import DeviceLock
from gemm_tuner.measure.watched_runner import with_usable_times
from gemm_tuner.problem.errors import InputError, TunerError, expected
from gemm_tuner.problem.experiment import DataType
from gemm_tuner.problem.measurement import Launch, Observation, Status
from gemm_tuner.profile.buffers import case_buffers, host_bytes, refusal
from gemm_tuner.profile.case import Case, Outcome, Peak
from gemm_tuner.profile.opencl.specs import (
    COPY_SPECS,
    NOISE_SPEC,
    arithmetic_specs,
    case_specs,
)
from gemm_tuner.profile.problems import Problem
from gemm_tuner.runners.base import RunnerCrashed
from gemm_tuner.runners.choice import RunnerChoice
from gemm_tuner.runners.opencl.builders import BUILD_LIMIT_S, Failure
from gemm_tuner.runners.opencl.child import ChildTimeout
from gemm_tuner.runners.opencl.runner import OpenClRunner, open_devices
from gemm_tuner.runners.opencl.source import KernelSpec

log = logging.getLogger(__name__)

_CALLS = "gemm_tuner.profile.opencl.calls"
_PATIENCE_S = 120.0  # some drivers finish compiling at the first launch
_SLOW_SECONDS_PER_WORK = 2e-8  # a busy board's CPU, computing the reference
_SLOWDOWN = 1000  # how far below the peak a poor kernel at a poor local size can be


class Driver:
    def __init__(self, runner: OpenClRunner) -> None:
        self.runner, self.setup = runner, runner.setup
        self._number, self._device, _ = runner.context.target
        self._chooser = runner.chooser
        self._lock = DeviceLock(self.setup.board)
        self._loaded: tuple[Problem, tuple[Launch, ...]] | None = None
        self._unloadable: tuple[Problem, Failure] | None = None
        self._trusts_clblast = True
        self._seconds_per_work = _SLOW_SECONDS_PER_WORK

    def refusal(self, case: Case) -> str | None:
        if reason := refusal(case, self._device):
            return reason
        needed, total = host_bytes(case.problem), psutil.virtual_memory().total
        if self._device.shares_host_memory:
            needed += sum(case_buffers(case, self._device).values())
        if needed > 0.6 * total:
            return f"needs {needed >> 20} MiB with its reference; the host has {total >> 20} MiB"
        return None

    def specs(self, cases: Sequence[Case]) -> list[KernelSpec]:
        return list(dict.fromkeys(s for case in cases for s in case_specs(case, self._chooser)))

    def unbuilt(self, cases: Sequence[Case]) -> list[KernelSpec]:
        return self.runner.unbuilt(self.specs(cases))

    def peak_specs(self, data_type: DataType) -> list[KernelSpec]:
        return [NOISE_SPEC, *COPY_SPECS, *arithmetic_specs(data_type, self._chooser)]

    def build(self, specs: list[KernelSpec], progress: Callable[[int, int], None]) -> None:
        with self._lock.held(threading.Event()):  # on a CPU it would disturb another's times
            self.runner.build(specs, progress)

    def peak(self, data_type: DataType) -> Peak:
        if failure := self.runner.build_failure(*self.peak_specs(data_type)):
            raise TunerError(f"the kernels that measure the peak did not build: {failure[1]}")
        peak: Peak = self._call("peak", data_type, limit_s=_PATIENCE_S)
        self._seconds_per_work = 2e-9 / peak.gflops
        return peak

    def run(self, case: Case, failures: Path | None) -> Outcome:
        """Cases of one problem should follow one another. They share its lowering's launches."""
        failure = self._obstacle(case)
        if failure is None:
            try:
                lowering = self._load(case)
                outcome = self._call("run", case, self._number, failures, limit_s=self._limit(case))
            except TunerError as error:
                failure = self._recover(error)
            else:
                observation = with_usable_times(outcome.observation, case.request)
                return Outcome(observation, lowering + outcome.lowering, *outcome[2:])
        details = (
            "" if failure[0] is Status.UNSUPPORTED else f"reproduce: {case.command(self._number)}"
        )
        return Outcome(Observation.failed(case.request, *failure), details=details)

    def _obstacle(self, case: Case) -> Failure | None:
        if reason := self.refusal(case):
            return Status.UNSUPPORTED, reason
        if self._unloadable and self._unloadable[0] == case.problem:
            return self._unloadable[1]
        return self.runner.build_failure(*self.specs([case]))

    def _load(self, case: Case) -> tuple[Launch, ...]:
        if self._loaded and self._loaded[0] == case.problem:
            return self._loaded[1]
        reference_s = shape_work(case.problem.shape) * _SLOW_SECONDS_PER_WORK
        try:
            self._loaded = (
                case.problem,
                self._call("load", case, limit_s=self._limit(case) + reference_s),
            )
        except TunerError as error:
            self._unloadable = case.problem, self._recover(error)
            raise
        if case.settings.clblast and self._trusts_clblast:
            self._run_clblast(case)
        return self._load(case)

    def _run_clblast(self, case: Case) -> None:
        """Its troubles are not our kernels' fault."""
        try:
            complaint = self._call("run_clblast", limit_s=self._limit(case) + BUILD_LIMIT_S)
        except TunerError as error:
            complaint = self._recover(error)[1]
        if complaint:
            self._trusts_clblast = False
            log.warning("CLBlast failed on %s (%s): going on without it", case.problem, complaint)

    def _limit(self, case: Case) -> float:
        return _PATIENCE_S + _SLOWDOWN * request_work(case.request) * self._seconds_per_work

    def _call(self, function: str, *arguments: object, limit_s: float) -> Any:
        with self._lock.held(threading.Event()):
            (answer,) = self.runner.context.stream(
                f"{_CALLS}:{function}", *arguments, limit_s=limit_s
            )
        return answer

    def _recover(self, error: TunerError) -> Failure:
        """After an error a context may be broken for good, so the next call opens another."""
        self._loaded = None
        self.runner.context.close()
        if isinstance(error, RunnerCrashed):
            return Status.TIMEOUT if isinstance(error, ChildTimeout) else Status.CRASHED, str(error)
        return Status.RUN_FAILED, str(error)


@contextmanager
def open_driver(choice: RunnerChoice, case: Case) -> Iterator[Driver]:
    """On the one device that `choice` names, or on the best for this case."""
    settings = case.settings
    choice = replace(choice, data_types=(settings.data_type,), acl_version=settings.acl_version)
    runners = open_devices(choice)
    try:
        if len(runners) > 1:
            raise InputError(expected("--device", "one device", len(runners)))
        assert isinstance(runners[0], OpenClRunner)
        yield Driver(runners[0])
    finally:
        for runner in runners:
            runner.close()
