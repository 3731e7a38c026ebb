"""Times and checks experiments, keeping the device fed. Runs in the child process."""

import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, chain, groupby

from gemm_tuner.problem.experiment import Experiment, layer_key
from gemm_tuner.problem.geometry import Role
from gemm_tuner.problem.measurement import Launch, Observation, Request, Status
from gemm_tuner.problem.memory import budget_bytes, buffer_sizes, size_reason
from gemm_tuner.runners.machine import HERE
from gemm_tuner.runners.opencl.driver import BuildFailed, Driver, DriverError, Handle
from gemm_tuner.runners.opencl.hopeless import Leaders
from gemm_tuner.runners.opencl.kernels import KernelChooser
from gemm_tuner.runners.opencl.patterns import PatternStore
from gemm_tuner.runners.opencl.programs import Programs
from gemm_tuner.runners.opencl.sampler import Sampler
from gemm_tuner.runners.opencl.steps import Steps
from gemm_tuner.runners.opencl.timer import MAX_QUEUED, Waiting
from gemm_tuner.runners.opencl.window import Window, work_of
from gemm_tuner.runners.opencl.workspace import Workspace

IDLE_SECONDS, WARM_UP_SECONDS = 2.0, 0.1  # a resting GPU lowers its clock
NEGLIGIBLE_BYTES = 1 << 24  # the device would idle while we asked what is free
_OVERLAP_SHARE = 1 / 16  # of the memory budget, for further shapes in flight
_LEAST_GROWTH_BYTES, _GROWTH_SHARE = 256 << 20, 0.1  # of the memory, before a driver is restarted

_Start = tuple[Request, Waiting[Observation], Workspace | None]


class Bench:
    def __init__(self, driver: Driver, floors_multiply: bool = True) -> None:
        self.driver, self.device = driver, driver.device
        self.programs = Programs(driver)
        self.chooser = KernelChooser(self.device, floors_multiply)
        self.workspace = Workspace(driver, self.programs)
        self.sampler = Sampler(driver)
        self.patterns = PatternStore(driver, floors_multiply)
        self._leaders, self._window = Leaders(), Window(driver.round_trip_s)
        self._last_busy = -IDLE_SECONDS
        # The next shapes start while one waits for its last answers, unless that disturbs a CPU.
        self._others: list[Workspace] = []
        overlaps = self.device.is_gpu or driver.round_trip_s
        self._others_room = _OVERLAP_SHARE * budget_bytes(self.device) if overlaps else 0
        self._users: Counter[Workspace | None] = Counter()  # experiments that have not ended
        self._first_bytes = driver.resident_bytes() if self.device.shares_host_memory else 0

    def has_grown(self) -> bool:
        """Whether the driver's process holds far more memory than our buffers explain."""
        ours = sum(each.held_bytes for each in (self.workspace, *self._others))
        ours += self._first_bytes + self.patterns.kept_bytes
        allowed = max(_LEAST_GROWTH_BYTES, _GROWTH_SHARE * self.device.memory_bytes)
        return self.driver.resident_bytes() - ours > allowed

    def measure(self, requests: Sequence[Request]) -> Iterator[Observation]:
        """Takes only requests that the device supports.

        Advances a few experiments in turn. The queue is in order: the oldest wait ends first.
        """
        groups = groupby(requests, lambda request: layer_key(request.experiment))
        starts = chain.from_iterable(self._starts(list(group)) for _, group in groups)
        waiting: deque[tuple[int, _Start, Handle | None]] = deque()
        finished: dict[int, Observation] = {}
        work = [0, *accumulate(map(work_of, requests))]
        started = answered = 0
        self._users.clear()
        while answered < len(requests):
            if (
                started < len(requests)
                and self._window.has_room(
                    started + 1 - answered, work[started + 1] - work[answered]
                )
                and (start := next(starts))
            ):
                waiting.appendleft((started, start, None))
                started += 1
            index, start, fence = waiting.popleft()
            request, experiment, workspace = start
            try:
                if fence is None:
                    fence = next(experiment)
                else:
                    fence = experiment.send(self.driver.wait(fence))
                waiting.append((index, start, fence))
                continue
            except StopIteration as done:
                finished[index] = done.value
                self._window.note(work[index + 1] - work[index], done.value.device_us)
            except DriverError as error:
                finished[index] = Observation.failed(request, Status.RUN_FAILED, str(error))
            except BuildFailed as error:
                finished[index] = Observation.failed(request, Status.BUILD_FAILED, str(error))
            self._users[workspace] -= 1
            self._last_busy = time.monotonic()
            while answered in finished:
                yield finished.pop(answered)
                answered += 1

    def _starts(self, requests: list[Request]) -> Iterator[_Start | None]:
        """For one layer's requests. None while they must wait for other layers' to end."""
        sizes: dict[str, int] = {}
        for request in requests:
            for name, size in buffer_sizes(request.experiment, self.device).items():
                sizes[name] = max(size, sizes.get(name, 0))
        first = requests[0].experiment
        while not (workspace := self._vacant(sizes)):
            yield None
        if reason := self._shortage(first, workspace, sizes):
            if len(requests) == 1:
                yield _failing(requests[0], Status.UNSUPPORTED, reason)
            else:
                yield from self._starts(requests[: len(requests) // 2])
                yield from self._starts(requests[len(requests) // 2 :])
            return
        try:
            workspace.load(first, self.patterns.of(first), sizes)
            self._warm_up(first, workspace)
        except DriverError as error:
            yield from (_failing(each, Status.RUN_FAILED, str(error)) for each in requests)
            return
        self._users[workspace] += len(requests)
        # Configs of one shape often share a kernel beside the GEMM, which is then timed once.
        helpers: dict[object, Launch] = {}
        for request in requests:
            yield request, self._experiment(request, workspace, helpers), workspace

    def _vacant(self, sizes: dict[str, int]) -> Workspace | None:
        if not self._users[self.workspace]:
            return self.workspace
        if sum(sizes.values()) > self._others_room:
            return None
        idle = [each for each in self._others if not self._users[each]]
        chosen = min(idle, key=lambda each: each.growth(sizes), default=None)
        held = sum(each.held_bytes for each in self._others)
        if held + (chosen.growth(sizes) if chosen else sum(sizes.values())) > self._others_room:
            return None
        if not chosen:
            self._others.append(chosen := Workspace(self.driver, self.programs))
        return chosen

    def _shortage(
        self, experiment: Experiment, workspace: Workspace, sizes: dict[str, int]
    ) -> str | None:
        reference = self.patterns.bytes_to_make(experiment)  # a thin shape's exceeds its operands
        buffers = (
            max(sum(sizes.values()) - workspace.held_bytes, 0) * self.device.shares_host_memory
        )
        if not self.driver.round_trip_s:
            reference, buffers = 0, reference + buffers
        for more, free_bytes in (reference, HERE.free_bytes), (buffers, self.driver.free_bytes):
            if more > NEGLIGIBLE_BYTES and (free := free_bytes()) is not None and more > 0.9 * free:
                return f"needs {more >> 20} MiB more memory; only {free >> 20} MiB are free"
        return size_reason(sizes, self.device)

    def _warm_up(self, experiment: Experiment, workspace: Workspace) -> None:
        started, driver = time.monotonic(), self.driver
        if not self.device.is_gpu or started - self._last_busy <= IDLE_SECONDS:
            return
        rounds = 1
        while (now := time.monotonic()) < started + WARM_UP_SECONDS:
            fences = []
            for _ in range(rounds):
                for _ in range(MAX_QUEUED):
                    workspace.poison(experiment)
                fences.append(driver.fence((), workspace.compare(experiment).buffer))
            for fence in fences:
                driver.wait(fence)
            if time.monotonic() - now < 2 * driver.round_trip_s:  # it idled most of that time
                rounds *= 4
        self._last_busy = time.monotonic()

    def _experiment(
        self, request: Request, workspace: Workspace, helpers: dict[object, Launch]
    ) -> Waiting[Observation]:
        experiment = request.experiment
        binding = Steps(experiment, workspace)
        steps = binding.timed(self.chooser.timed(experiment, request.build))
        compare = partial(workspace.compare, experiment)
        gemm = next(step.kernel for step in steps if step.role is Role.GEMM)

        def time(asked: Request) -> Waiting[Observation]:
            return self.sampler.time(asked, steps, binding.reset, compare, helpers)

        return (yield from self._leaders.time(request, gemm, time))


def _failing(request: Request, status: Status, reason: str) -> _Start:
    def answer() -> Waiting[Observation]:
        yield from ()
        return Observation.failed(request, status, reason)

    return request, answer(), None
