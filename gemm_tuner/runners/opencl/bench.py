"""Times and checks experiments, keeping the device fed. Runs in the child process."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain, groupby
from statistics import median
from typing import NamedTuple

import psutil

from gemm_tuner.problem.experiment import Experiment, layer_key
from gemm_tuner.problem.geometry import Role, Size3
from gemm_tuner.problem.local_sizes import tuner_sizes, untuned_lws
from gemm_tuner.problem.measurement import DRIVER_LWS, Launch, Observation, Request, Status
from gemm_tuner.problem.memory import buffer_sizes, size_reason
from gemm_tuner.runners.opencl.driver import BuildFailed, Driver, DriverError, Handle
from gemm_tuner.runners.opencl.kernels import KernelChooser
from gemm_tuner.runners.opencl.patterns import PatternStore
from gemm_tuner.runners.opencl.programs import Programs
from gemm_tuner.runners.opencl.steps import Steps
from gemm_tuner.runners.opencl.timer import MAX_QUEUED, Step, Timer, Waiting
from gemm_tuner.runners.opencl.workspace import Workspace

# Experiments in flight: enough that the device has work while we read and prepare. Short ones take
# about as long as Python does for them, so their queue is deeper.
IN_FLIGHT, SHORT_IN_FLIGHT, SHORT_US = 3, 12, 5000
IDLE_SECONDS, WARM_UP_SECONDS = 2.0, 0.1  # a resting GPU lowers its clock
NEGLIGIBLE_BYTES = 1 << 24  # the device would idle while we asked what is free


class Pick(NamedTuple):
    """The outcome of one kernel's local-size search."""

    lws: Size3
    untuned_ns: float | None = None
    spent_ns: float = 0.0


class Bench:
    def __init__(self, driver: Driver, floors_multiply: bool = True) -> None:
        self.driver, self.device = driver, driver.device
        self.programs = Programs(driver)
        self.chooser = KernelChooser(self.device, floors_multiply)
        self.workspace = Workspace(driver, self.programs)
        self.timer = Timer(driver)
        self.patterns = PatternStore(driver, floors_multiply)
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
        experiment, iterations = request.experiment, request.timing.iterations
        binding = Steps(experiment, self.workspace)
        steps = binding.timed(self.chooser.timed(experiment, request.build))
        if request.traced:
            steps = [step._replace(trace=[]) for step in steps]
        searches = request.pinned is None
        keys = [(step.kernel, step.arguments, request.timing) for step in steps]
        known = [self._helpers.get(key) if searches else None for key in keys]
        picks = []
        for step, launch in zip(steps, known, strict=True):
            picks.append(Pick(launch.lws) if launch else (yield from self.pick(step, request)))

        # From here to the comparison nothing yields, so no other experiment touches the buffers.
        samples = request.timing.samples if searches else iterations
        # The first launch finds the caches cold, and on an H100 takes a tenth longer. A search has
        # warmed them; a single screening launch is not worth a second one.
        warm_ups = int(not searches and samples > 1)
        queued_first = min(warm_ups + samples, MAX_QUEUED)
        binding.reset()
        sizes = [
            [pick.lws] * (1 if launch else queued_first)
            for pick, launch in zip(picks, known, strict=True)
        ]
        queued = list(chain.from_iterable(map(self.timer.enqueue, steps, sizes)))
        check = self.workspace.compare(experiment)
        stamps_ns, contents = yield self.driver.fence(queued, check.buffer)
        if fault := check.fault(contents):
            return Observation.failed(request, Status.WRONG_RESULT, fault)

        launches, spent_ns = [], 0.0
        for step, pick, launch, key, own in zip(steps, picks, known, keys, sizes, strict=True):
            times = self.timer.read_ns(step, own, stamps_ns[: len(own)])
            del stamps_ns[: len(own)]
            total_ns = sum(times)
            if launch is None:
                cold, times = times[:warm_ups], times[warm_ups:]
                times += yield from self.timer.run_ns(step, [pick.lws] * (samples - len(times)))
                times, total_ns = yield from self.timer.resolve_ns(
                    step, [pick.lws] * samples, times
                )
                total_ns += sum(cold)
                launch = self.launch(request, step, pick, times)
                if searches and step.role is not Role.GEMM:
                    self._helpers[key] = launch
            launches.append(launch)
            spent_ns += pick.spent_ns + total_ns
        return Observation(
            experiment,
            Status.OK,
            request.purpose,
            tuple(launches),
            build=request.build,
            device_us=round(spent_ns / 1000, 3),
            timeline=tuple(span for step in steps for span in step.trace or ()),
        )

    def _untuned(self, step: Step, request: Request) -> Size3:
        lws = untuned_lws(request.experiment, step.role, self.device)
        return lws if step.kernel.limits.allow(lws, step.gws) else DRIVER_LWS

    def pick(self, step: Step, request: Request) -> Waiting[Pick]:
        """As ACL's tuner does: the untuned size, then each candidate once."""
        limits, timing = step.kernel.limits, request.timing
        untuned = self._untuned(step, request)
        if request.pinned is not None:
            pinned = dict(request.pinned).get(step.role, untuned)
            return Pick(pinned if limits.allow(pinned, step.gws) else untuned)
        if timing.local_sizes and step.role is Role.GEMM:
            rivals = [lws for lws in timing.local_sizes if limits.allow(lws, step.gws)] or [untuned]
        else:
            rivals = [untuned, *tuner_sizes(timing.mode, step.gws, limits)]
        sizes = list(dict.fromkeys([untuned, *rivals]))
        times = yield from self.timer.run_ns(step, sizes)
        times, spent_ns = yield from self.timer.resolve_ns(step, sizes, times)
        time_at = dict(zip(sizes, times, strict=True))
        best = min(rivals, key=time_at.__getitem__)
        return Pick(best, time_at[untuned], spent_ns)

    def launch(self, request: Request, step: Step, pick: Pick, times_ns: list[float]) -> Launch:
        samples_us = tuple(round(time_ns) / 1000 for time_ns in times_ns)
        untuned_us = None if pick.untuned_ns is None else round(pick.untuned_ns) / 1000
        if pick.lws == self._untuned(step, request):
            untuned_us = median(samples_us)
        return Launch(
            step.role, step.name, step.gws, pick.lws, samples_us, untuned_us, step.kernel.resources
        )
