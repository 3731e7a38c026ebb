"""Rough costs: good enough to size batches, to balance boards and to tell slow from hung."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct

from gemm_tuner.problem.experiment import Shape
from gemm_tuner.problem.measurement import Request, Timing, TunerMode

# What a launch costs however small it is, in multiply-adds: tens of microseconds on a GPU.
_LAUNCH_WORK = 4e6
# Before a device has been timed, assume 1 GFLOP/s: slower than any GPU.
_UNKNOWN_SECONDS_PER_WORK = 2e-9
_PROGRAM_START_S = 0.05
_MAX_BATCH = 5000


class Patience(Struct, frozen=True, kw_only=True):
    """How long the engine waits, and what it tries again."""

    answer_s: float = 10.0  # for any answer, on top of what its work explains
    first_answer_s: float = 120.0  # the same, until the device has been timed
    slowdown: float = 50.0  # how much slower than the reference kernel a poor config can be
    host_s_per_work: float = 0.0  # for a runner whose host multiplies the whole shape too
    batch_s: float = 3.0  # the work between two drift checks
    cooling_s: float = 60.0  # for a device to regain its speed, each time
    cooling_share: float = 0.25  # the same in all, as a share of the time spent measuring
    new_board_s: float = 600.0  # for a fleet that has lost all its boards
    doubts_wrong_results: bool = True  # they count only if they recur on a fresh context


def shape_work(shape: Shape) -> float:
    """The multiply-adds of one launch. Thin matrices cost as much as whole tiles."""
    m, n, k, b = shape
    return max(m, 8) * max(n, 8) * k * b + _LAUNCH_WORK


@lru_cache(maxsize=4096)
def _work(shape: Shape, timing: Timing, searches: bool) -> float:
    most = min(shape.n, 64) * min(shape.m, 32) * min(shape.b, 32)
    searched = {
        TunerMode.OFF: 0,
        TunerMode.RAPID: 5 if shape.b == 1 else 11,
        TunerMode.NORMAL: min(most, 42 * min(shape.b, 8)),
        TunerMode.EXHAUSTIVE: most,
    }[timing.mode]
    launches = timing.iterations + searches * (len(timing.local_sizes) or searched)
    return launches * shape_work(shape)


def request_work(request: Request) -> float:
    """All of its launches, the local-size search included."""
    return _work(request.experiment.shape, request.timing, request.pinned is None)


class BatchSize(NamedTuple):
    work: float
    requests: int


class Speed:
    """What one device has shown of its speed."""

    def __init__(self, patience: Patience, builds_ahead: bool = False) -> None:
        self._patience, self._builds_ahead = patience, builds_ahead
        self._reference_s_per_work: float | None = None
        self._overhead_s = 0.0  # the wall time of the last drift check, which needs little work
        self._least_overhead_s = math.inf
        self._wall_s_per_work = 1e-10
        self._has_run_batches = False

    def note_reference(self, request: Request, time_us: float, wall_s: float) -> None:
        if self._least_overhead_s > wall_s and not self._has_run_batches:
            self._wall_s_per_work = wall_s / request_work(request)
        self._reference_s_per_work = time_us / 1e6 / shape_work(request.experiment.shape)
        self._overhead_s, self._least_overhead_s = wall_s, min(wall_s, self._least_overhead_s)

    def note_batch(self, requests: Sequence[Request], wall_s: float) -> None:
        """Batches grow gradually, since a quick one may have held only refusals."""
        measured = wall_s / sum(map(request_work, requests))
        self._wall_s_per_work = max(measured, self._wall_s_per_work / 16)
        self._has_run_batches = True

    @property
    def _starts_programs(self) -> bool:
        """Whether each request seems to start a process and build its kernels, as ACL's do."""
        # Our own kernels are as slow to answer over Wi-Fi, but there long batches hide the delay.
        return not self._builds_ahead and _PROGRAM_START_S < self._least_overhead_s < math.inf

    def batch_size(self, seconds_left: float) -> BatchSize:
        seconds, count = min(self._patience.batch_s, seconds_left), _MAX_BATCH
        if self._starts_programs:  # so does a drift check: keep those to a twentieth of the time
            seconds = min(20 * self._least_overhead_s, 60.0, seconds_left)
            count = math.ceil(seconds / self._least_overhead_s)
        return BatchSize(seconds / self._wall_s_per_work, count)

    def limit_s(self, in_flight: Sequence[Request]) -> float:
        """The longest wait for the next answer, with these requests sharing the device."""
        patience, timed = self._patience, self._reference_s_per_work
        work_s = sum(map(request_work, in_flight)) * (timed or _UNKNOWN_SECONDS_PER_WORK)
        answer_s = patience.answer_s * (6 if self._starts_programs else 1)  # a build can be long
        base_s = answer_s + 20 * self._overhead_s if timed else patience.first_answer_s
        host_s = patience.host_s_per_work * sum(shape_work(r.experiment.shape) for r in in_flight)
        return base_s + host_s + patience.slowdown * work_s
