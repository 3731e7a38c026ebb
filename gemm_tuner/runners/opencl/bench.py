"""Times and checks experiments, keeping the device fed. Runs in the child process."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby

import psutil

from gemm_tuner.problem.experiment import Experiment, layer_key
from gemm_tuner.problem.geometry import Role
from gemm_tuner.problem.measurement import Launch, Observation, Request, Status
from gemm_tuner.problem.memory import buffer_sizes, size_reason
from gemm_tuner.runners.opencl.driver import BuildFailed, Driver, DriverError, Handle
from gemm_tuner.runners.opencl.hopeless import Leaders
from gemm_tuner.runners.opencl.kernels import KernelChooser
from gemm_tuner.runners.opencl.patterns import PatternStore
from gemm_tuner.runners.opencl.programs import Programs
from gemm_tuner.runners.opencl.sampler import Sampler
from gemm_tuner.runners.opencl.steps import Steps
from gemm_tuner.runners.opencl.timer import MAX_QUEUED, Waiting
from gemm_tuner.runners.opencl.workspace import Workspace

# Experiments in flight: enough that the device has work while we read and prepare. Short ones take
# about as long as Python does for them, so their queue is deeper.
IN_FLIGHT, SHORT_IN_FLIGHT, SHORT_US = 3, 12, 5000
IDLE_SECONDS, WARM_UP_SECONDS = 2.0, 0.1  # a resting GPU lowers its clock
NEGLIGIBLE_BYTES = 1 << 24  # the device would idle while we asked what is free


class Bench:
    def __init__(self, driver: Driver, floors_multiply: bool = True) -> None:
        self.driver, self.device = driver, driver.device
        self.programs = Programs(driver)
        self.chooser = KernelChooser(self.device, floors_multiply)
        self.workspace = Workspace(driver, self.programs)
        self.sampler = Sampler(driver)
        self.patterns = PatternStore(driver, floors_multiply)
        self._leaders = Leaders()
        self._last_busy = -IDLE_SECONDS
        # Configs of one shape often share a kernel beside the GEMM, which is then timed once.
        self._helpers: dict[object, Launch] = {}

    def measure(self, requests: Sequence[Request]) -> Iterator[Observation]:
        """Takes only requests that the device supports."""
        for _, group in groupby(requests, lambda request: layer_key(request.experiment)):
            yield from self._measure_shape(list(group))

    def _measure_shape(self, requests: list[Request]) -> Iterator[Observation]:
        sizes: dict[str, int] = {}
        for request in requests:
            for name, size in buffer_sizes(request.experiment, self.device).items():
                sizes[name] = max(size, sizes.get(name, 0))
        first = requests[0].experiment
        if reason := self._shortage(first, sizes):
            if len(requests) == 1:
                yield Observation.failed(requests[0], Status.UNSUPPORTED, reason)
            else:
                yield from self._measure_shape(requests[: len(requests) // 2])
                yield from self._measure_shape(requests[len(requests) // 2 :])
            return
        try:
            self.workspace.load(first, self.patterns.of(first), sizes)
            self._warm_up(first)
        except DriverError as error:
            yield from (Observation.failed(r, Status.RUN_FAILED, str(error)) for r in requests)
            return
        self._helpers.clear()
        yield from self._interleave(requests)
        self._last_busy = time.monotonic()

    def _shortage(self, experiment: Experiment, sizes: dict[str, int]) -> str | None:
        more = self.patterns.bytes_to_make(experiment)  # a thin shape's exceeds its operands
        if self.device.shares_host_memory:
            more += max(sum(sizes.values()) - self.workspace.held_bytes, 0)
        if more > NEGLIGIBLE_BYTES:
            free = psutil.virtual_memory().available
            if more > 0.9 * free:
                return f"needs {more >> 20} MiB more memory; only {free >> 20} MiB are free"
        return size_reason(sizes, self.device)

    def _warm_up(self, experiment: Experiment) -> None:
        started = time.monotonic()
        if self.device.is_gpu and started - self._last_busy > IDLE_SECONDS:
            while time.monotonic() - started < WARM_UP_SECONDS:
                for _ in range(MAX_QUEUED):
                    self.workspace.poison(experiment)
                self.driver.wait(self.driver.fence((), self.workspace.compare(experiment).buffer))

    def _interleave(self, requests: list[Request]) -> Iterator[Observation]:
        """Advances a few experiments in turn. The queue is in order: the oldest wait ends first."""
        waiting: deque[tuple[int, Waiting[Observation], Handle | None]] = deque()
        finished: dict[int, Observation] = {}
        started = answered = 0
        depth = IN_FLIGHT
        while answered < len(requests):
            if started < len(requests) and started - answered < depth:
                waiting.appendleft((started, self._experiment(requests[started]), None))
                started += 1
            index, experiment, fence = waiting.popleft()
            try:
                if fence is None:
                    fence = next(experiment)
                else:
                    fence = experiment.send(self.driver.wait(fence))
                waiting.append((index, experiment, fence))
            except StopIteration as done:
                finished[index] = done.value
                depth = SHORT_IN_FLIGHT if 0 < done.value.device_us < SHORT_US else IN_FLIGHT
            except (DriverError, BuildFailed) as error:
                status = (
                    Status.BUILD_FAILED if isinstance(error, BuildFailed) else Status.RUN_FAILED
                )
                finished[index] = Observation.failed(requests[index], status, str(error))
            while answered in finished:
                yield finished.pop(answered)
                answered += 1

    def _experiment(self, request: Request) -> Waiting[Observation]:
        experiment = request.experiment
        binding = Steps(experiment, self.workspace)
        steps = binding.timed(self.chooser.timed(experiment, request.build))
        compare = partial(self.workspace.compare, experiment)
        gemm = next(step.kernel for step in steps if step.role is Role.GEMM)

        def time(asked: Request) -> Waiting[Observation]:
            return self.sampler.time(asked, steps, binding.reset, compare, self._helpers)

        return (yield from self._leaders.time(request, gemm, time))
