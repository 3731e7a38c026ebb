"""Answers from recorded timings, so that a search can be tried without a device."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from gemm_tuner.journal.history import gc_paused
from gemm_tuner.problem.geometry import Role, Size3, global_size
from gemm_tuner.problem.measurement import (
    DRIVER_LWS,
    Launch,
    Observation,
    Purpose,
    Request,
    Setup,
    Status,
)
from gemm_tuner.results.sources import load_one
from gemm_tuner.results.table import experiments_of
from gemm_tuner.runners.base import Condition

_ANSWER_COLUMNS = ["status", "reason", "checked", "caveat", "untuned_us"]


def _size(text: str) -> Size3:
    x, y, z = map(int, text.split("x")) if text else DRIVER_LWS
    return x, y, z


class ReplayRunner:
    """`path` is any SOURCE. A row has one time, which answers every kind of request."""

    def __init__(self, path: str | Path) -> None:
        table = load_one(path)
        frame = table.frame
        with gc_paused():
            self.experiments = experiments_of(frame)
            self._rows = {experiment: row for row, experiment in enumerate(self.experiments)}
        self.layers = table.layers
        self._answers = [frame[column].tolist() for column in _ANSWER_COLUMNS]
        self._kernels = [
            (role, frame[f"{role}_us"].tolist(), frame[f"{role}_lws"].tolist())
            for role in Role
            if (frame[f"{role}_us"] > 0).any()
        ]
        digest = hashlib.sha256(frame["time_us"].sort_values().to_numpy().tobytes()).hexdigest()
        self.setup = Setup("replay", table.setup.device, digest[:16])

    def ready(self) -> Condition:
        return Condition()

    def build_key(self, request: Request) -> None:
        """Nothing is built."""

    def prepare(self, requests: Sequence[Request], progress: Callable[[int, int], None]) -> None:
        """Nothing is built."""

    def measure(self, requests: Sequence[Request]) -> Iterator[Observation]:
        return map(self._answer, requests)

    def _answer(self, request: Request) -> Observation:
        experiment = request.experiment
        row = self._rows.get(experiment)
        if row is None or request.purpose is Purpose.DRIFT:
            return Observation.failed(request, Status.UNSUPPORTED, "not in the replayed table")
        status, reason, checked, caveat, untuned_us = (column[row] for column in self._answers)
        if status != Status.OK:
            return Observation.failed(request, Status(status), reason)
        kernels = [(role, times[row], sizes[row]) for role, times, sizes in self._kernels]
        total_us = sum(time_us for _, time_us, _ in kernels)
        launches = tuple(
            Launch(
                role,
                str(role),
                global_size(experiment, role),
                _size(lws),
                (time_us,),
                untuned_us * time_us / total_us if untuned_us > 0 else None,
            )
            for role, time_us, lws in kernels
            if time_us > 0
        )
        purpose, build = request.purpose, request.build
        return Observation(
            experiment, Status.OK, purpose, launches, reason, build, checked, caveat, total_us
        )

    def kill(self) -> None:
        """There is no context."""

    def close(self) -> None:
        """There is no context."""
