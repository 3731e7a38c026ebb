"""Times one kernel at a time, with the sweep's timer and its local-size search."""

from typing import TypeVar

from msgspec.structs import replace

from gemm_tuner.problem.geometry import Size3
from gemm_tuner.problem.measurement import Launch, Request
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


def search(bench: Bench, request: Request, step: Step, required: Size3 | None = None) -> Pick:
    """Launches the kernel at least once. One that requires its local size tries no other."""
    if required is None:
        return finish(bench.pick(step, request))
    step.kernel.has_run = True  # or the timer would first launch a lone work-item
    finish(bench.timer.run_ns(step, [required]))
    return Pick(required)


def sample(bench: Bench, request: Request, step: Step, pick: Pick, name: str = "") -> Launch:
    sizes = [pick.lws] * max(request.timing.iterations - 1, 1)
    times_ns = finish(bench.timer.run_ns(step, sizes))
    times_ns, _ = finish(bench.timer.resolve_ns(step, sizes, times_ns))
    launch = bench.launch(request, step, pick, times_ns)
    return replace(launch, name=name or launch.name)
