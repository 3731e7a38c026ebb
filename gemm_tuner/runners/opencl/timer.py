"""Launches kernels and reads their times from profiling events. Runs in the child process."""

from collections.abc import Generator, Sequence
from math import ceil
from statistics import fmean
from typing import TypeVar

import pyopencl as cl

from gemm_tuner.problem.geometry import Size3
from gemm_tuner.problem.measurement import DRIVER_LWS
from gemm_tuner.runners.opencl.steps import Step

T = TypeVar("T")
# A computation that yields whenever it must wait for an event, so that another can feed the device.
Waiting = Generator[cl.Event, None, T]

MAX_QUEUED = 32  # launches of one experiment; some drivers run out of memory on long queues
# Rounding to the timer's tick would blur a shorter time by several percent. Launches start at
# random places within a tick, so the mean of several resolves a fraction of one.
RESOLVED_TICKS = 16
MAX_REPEATS = 32
_START, _END = cl.profiling_info.START, cl.profiling_info.END


class Timer:
    def __init__(self, queue: cl.CommandQueue, tick_ns: int) -> None:
        self._queue = queue
        self._tick_ns = max(tick_ns, 1)

    def enqueue(self, step: Step, sizes: Sequence[Size3]) -> list[cl.Event]:
        queue, kernel, gws = self._queue, step.kernel, step.gws
        kernel.bind(step.arguments)
        if not kernel.has_run:  # a first launch pays for loading the code
            cl.enqueue_nd_range_kernel(queue, kernel.handle, (1, 1, 1), None)
            kernel.has_run = True
        events = [
            cl.enqueue_nd_range_kernel(
                queue, kernel.handle, gws, None if lws == DRIVER_LWS else lws
            )
            for lws in sizes
        ]
        if step.trace is not None:
            step.trace.extend(zip(sizes, events, strict=True))
        return events

    def read_ns(self, events: Sequence[cl.Event]) -> list[float]:
        times = [e.get_profiling_info(_END) - e.get_profiling_info(_START) for e in events]
        tick = self._tick_ns
        if tick > 1 and any(0.1 < time % tick / tick < 0.9 for time in times):
            self._tick_ns = 1  # NVIDIA's clock is much finer than its driver says
        return times

    def run_ns(self, step: Step, sizes: Sequence[Size3]) -> Waiting[list[float]]:
        """One launch at each size, with a bounded number in flight."""
        times: list[float] = []
        for start in range(0, len(sizes), MAX_QUEUED):
            events = self.enqueue(step, sizes[start : start + MAX_QUEUED])
            yield events[-1]
            times += self.read_ns(events)
        return times

    def resolve_ns(
        self, step: Step, sizes: Sequence[Size3], times: list[float]
    ) -> Waiting[tuple[list[float], float]]:
        """The times, with those near the timer's tick made means; and the launches' total."""
        total = sum(times)
        for index, (lws, time) in enumerate(zip(sizes, times, strict=True)):
            if time < RESOLVED_TICKS * self._tick_ns:
                repeats = min(ceil(2 * RESOLVED_TICKS * self._tick_ns / max(time, 1)), MAX_REPEATS)
                more = yield from self.run_ns(step, [lws] * repeats)
                total += sum(more)
                # If no launch saw a tick, half a tick in all is the best guess.
                times[index] = fmean([time, *more]) or self._tick_ns / 2 / (repeats + 1)
        return times, total
