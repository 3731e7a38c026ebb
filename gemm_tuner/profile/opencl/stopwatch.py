"""Times one kernel at a time, with the sweep's timer and its local-size search."""

from typing import NamedTuple

from gemm_tuner.problem.geometry import Size3
from gemm_tuner.problem.measurement import Launch, Request, Span
from gemm_tuner.runners.opencl.bench import Bench, Pick
from gemm_tuner.runners.opencl.timer import Step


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
            return Searched(
                request, step, self._bench.timer.finish(self._bench.pick(step, request))
            )
        step.kernel.has_run = True  # or the timer would first launch a lone work-item
        self._bench.timer.finish(self._bench.timer.run_ns(step, [required]))
        return Searched(request, step, Pick(required))

    def sample(self, searched: Searched) -> Launch:
        (request, step, pick), timer = searched, self._bench.timer
        sizes = [pick.lws] * request.timing.samples
        first_ns = timer.finish(timer.run_ns(step, sizes))
        times_ns, _ = timer.finish(timer.resolve_ns(step, sizes, first_ns))
        self._timeline += step.trace or ()
        return self._bench.launch(request, step, pick, times_ns)

    def time(self, request: Request, step: Step) -> Launch:
        return self.sample(self.search(request, step))

    def take_timeline(self) -> tuple[Span, ...]:
        """The traced launches since it was last taken."""
        timeline, self._timeline = self._timeline, []
        return tuple(timeline)
