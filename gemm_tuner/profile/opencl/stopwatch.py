"""Times one kernel at a time, with the sweep's timer and its local-size search."""

from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from gemm_tuner.problem.geometry import Size3
from gemm_tuner.problem.measurement import Launch, Request, Span
from gemm_tuner.runners.opencl.bench import Bench, Pick
from gemm_tuner.runners.opencl.steps import Step
from gemm_tuner.runners.opencl.timer import Waiting

T = TypeVar("T")


def finish(waiting: Waiting[T]) -> T:
    try:
        while True:
            next(waiting).wait()
    except StopIteration as done:
        result: T = done.value
        return result


class Searched(NamedTuple):
    request: Request
    step: Step
    pick: Pick


class Stopwatch:
    def __init__(self, bench: Bench) -> None:
        self._bench = bench
        self._timeline: list[Span] = []

    def search(self, request: Request, step: Step, required: Size3 | None = None) -> Searched:
        """Launches the kernel at least once. One that requires its local size tries no other."""
        step = step._replace(trace=[] if request.traced else None)
        if required is None:
            return Searched(request, step, finish(self._bench.pick(step, request)))
        step.kernel.has_run = True  # or the timer would first launch a lone work-item
        finish(self._bench.timer.run_ns(step, [required]))
        return Searched(request, step, Pick(required))

    def sample(self, searched: Searched, name: str = "") -> Launch:
        """Under ACL's name for the kernel, unless it is given another."""
        (request, step, pick), timer = searched, self._bench.timer
        sizes = [pick.lws] * request.timing.samples
        times_ns, _ = finish(timer.resolve_ns(step, sizes, finish(timer.run_ns(step, sizes))))
        launch = self._bench.launch(request, step, pick, times_ns)
        name = name or launch.name
        for lws, event in step.trace or ():
            self._timeline.append(Span(name, lws, event.profile.start, event.profile.end))
        return replace(launch, name=name)

    def time(self, request: Request, step: Step, name: str) -> Launch:
        return self.sample(self.search(request, step), name)

    def take_timeline(self) -> tuple[Span, ...]:
        """The traced launches since it was last taken."""
        timeline, self._timeline = self._timeline, []
        return tuple(timeline)
