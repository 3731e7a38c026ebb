"""Launches kernels and reads their times from profiling events. Runs in the child process."""

from collections.abc import Generator, Sequence
from math import ceil
from statistics import fmean
from typing import NamedTuple, TypeVar

from gemm_tuner.problem.geometry import Role, Size3
from gemm_tuner.problem.measurement import DRIVER_LWS, LaunchSpan
from gemm_tuner.runners.opencl.driver import Argument, Driver, Handle, Readout, Stamps
from gemm_tuner.runners.opencl.programs import Kernel

T = TypeVar("T")
# A computation that yields a fence and is sent its readout. Meanwhile another can feed the device.
# It may also yield None, to let the others take a turn.
Waiting = Generator[Handle, Readout, T]

MAX_QUEUED = 32  # launches of one experiment; some drivers run out of memory on long queues
# Rounding to the timer's tick would blur a shorter time by several percent. Launches start at
# random places within a tick, so the mean of several resolves a fraction of one.
RESOLVED_TICKS = 16
MAX_REPEATS = 32


class SizeRefused(Exception):
    """The driver refused a local size, which its kernel will no longer allow."""


class Step(NamedTuple):
    """A timed kernel, ready to launch."""

    role: Role
    name: str
    kernel: Kernel
    gws: Size3
    arguments: tuple[Argument, ...]
    trace: list[LaunchSpan] | None = None  # collects its launches, if not None


class Timer:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._tick_ns = max(driver.device.timer_tick_ns, 1)

    def finish(self, waiting: Waiting[T]) -> T:
        """Runs one computation alone."""
        try:
            fence = next(waiting)
            while True:
                fence = waiting.send(self._driver.wait(fence))
        except StopIteration as done:
            result: T = done.value
            return result

    def enqueue(self, step: Step, sizes: Sequence[Size3]) -> list[Handle]:
        kernel = step.kernel
        if not kernel.has_run:  # a first launch pays for loading the code
            self._driver.launch(kernel.handle, step.arguments, (1, 1, 1), [DRIVER_LWS])
            kernel.has_run = True
        return self._driver.launch(kernel.handle, step.arguments, step.gws, sizes)

    def read_ns(self, step: Step, sizes: Sequence[Size3], given: Sequence[Stamps]) -> list[float]:
        """The lengths of the launches at these sizes."""
        if len(stamps_ns := [*filter(None, given)]) < len(given):
            refused = (lws for lws, each in zip(sizes, given, strict=True) if not each)
            step.kernel.refused.update((lws, step.gws) for lws in refused)
            raise SizeRefused
        if step.trace is not None:
            pairs = zip(sizes, stamps_ns, strict=True)
            step.trace.extend(LaunchSpan(step.name, lws, *stamps) for lws, stamps in pairs)
        times: list[float] = [end - start for start, end in stamps_ns]
        tick = self._tick_ns
        if tick > 1 and any(0.1 < time % tick / tick < 0.9 for time in times):
            self._tick_ns = 1  # NVIDIA's clock is much finer than its driver says
        return times

    def run_ns(self, step: Step, sizes: Sequence[Size3]) -> Waiting[list[float]]:
        """One launch at each size, with a bounded number in flight."""
        times: list[float] = []
        for start in range(0, len(sizes), MAX_QUEUED):
            some = sizes[start : start + MAX_QUEUED]
            readout = yield self._driver.fence(self.enqueue(step, some))
            times += self.read_ns(step, some, readout.stamps_ns)
        return times

    def resolve_ns(
        self, step: Step, sizes: Sequence[Size3], times: list[float]
    ) -> Waiting[tuple[list[float], float]]:
        """The times, with those near the timer's tick made means; and the launches' total."""
        total = sum(times)
        for index, time in enumerate(times):
            if time < RESOLVED_TICKS * self._tick_ns:
                repeats = min(ceil(2 * RESOLVED_TICKS * self._tick_ns / max(time, 1)), MAX_REPEATS)
                more = yield from self.run_ns(step, [sizes[index]] * repeats)
                total += sum(more)
                # If no launch saw a tick, half a tick in all is the best guess.
                times[index] = fmean([time, *more]) or self._tick_ns / 2 / (repeats + 1)
        return times, total
