"""Whether a device's timer agrees with the host's clock. Runs in the child process.

Load and a slow link only add to the host's waits. So the first test asks for nothing that a delay
could spoil, and only a timer that fails it has to time long launches.
"""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gemm_tuner.problem.layout import Layout
from gemm_tuner.problem.measurement import DRIVER_LWS
from gemm_tuner.runners.opencl.driver import Argument, Driver, Handle
from gemm_tuner.runners.opencl.workspace import uint4

_PAUSE_S = 0.002
_SLACK = 2.0  # between two clocks that agree
_SHORTEST_LAUNCH_NS = 100
_COLUMNS, _MOST_ROWS = 256, 1 << 22
_LONG_NS, _VERY_LONG_NS = 2e6, 1e8


class _Reading(NamedTuple):
    """One launch, by the host's clock and by the device's."""

    sent: int
    answered: int
    start: int
    end: int


def timer_fault(driver: Driver, fill: Handle) -> str | None:
    """`fill` is the kernel of fill.cl for 32-bit elements."""
    row, pattern = driver.allocate(4 * _COLUMNS), driver.upload(np.zeros(1, np.uint32))

    def launch(rows: int) -> _Reading:
        """Writes the one row so many times."""
        size, period = uint4(_COLUMNS, rows, 1, 0), uint4(1, 1, 1, 0)
        arguments: list[Argument] = [row, *Layout(0, 0, 0).arguments, size, pattern, period]
        sent = time.monotonic_ns()
        launches = driver.launch(fill, arguments, (_COLUMNS, rows, 1), [DRIVER_LWS])
        (stamps,) = driver.wait(driver.fence(launches)).stamps_ns
        assert stamps  # the driver chose the local size
        return _Reading(sent, time.monotonic_ns(), *stamps)

    first = launch(1)
    time.sleep(_PAUSE_S)
    second = launch(1)
    if _keeps_time(first, second):
        return None
    return _long_launch_fault(launch, second.answered - second.sent)


def _keeps_time(first: _Reading, second: _Reading) -> bool:
    """Between two launches lies at least the host's pause, and at most the whole exchange."""
    least, most = second.sent - first.answered, second.answered - first.sent
    is_in_step = least / _SLACK <= second.start - first.end <= most * _SLACK
    lengths = first.end - first.start, second.end - second.start
    return is_in_step and _SHORTEST_LAUNCH_NS <= max(lengths) <= most * _SLACK


def _long_launch_fault(launch: Callable[[int], _Reading], idle_ns: int) -> str | None:
    """A timer may rest with its device, or tick slowly, and still time launches truly."""
    rows = waited_ns = reported_ns = slow_ones = 0
    while rows < _MOST_ROWS and slow_ones < 2:  # one long wait may be the load's doing
        rows = 4 * rows or 4
        sent, answered, start, end = launch(rows)
        waited_ns, reported_ns = answered - sent, end - start
        idle_ns = min(idle_ns, waited_ns)
        if max((waited_ns - idle_ns) / _SLACK, _LONG_NS) <= reported_ns <= waited_ns * _SLACK:
            return None
        slow_ones = slow_ones + 1 if waited_ns - idle_ns > _VERY_LONG_NS else 0
    return (
        f"its timer disagrees with the host's clock: it reported {reported_ns:,} ns for a launch "
        f"that took {waited_ns / 1e6:,.1f} ms. Use another driver, or a newer one"
    )
