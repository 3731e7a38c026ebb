"""Answers from recorded timings, so that a search can be tried without a device."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from gemm_tuner.journal.reading import gc_paused
from gemm_tuner.problem.experiment import Experiment, Layer, layer_key
from gemm_tuner.problem.geometry import Role, global_size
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
from gemm_tuner.results.table import Results, experiments_of, parse_size
from gemm_tuner.runners.base import Capabilities, Runner

_ANSWER_COLUMNS = ["status", "reason", "checked", "caveat", "untuned_us"]


class ReplayRunner(Runner):
    """`path` is any SOURCE. A row has one time, which answers every kind of request."""

    capabilities = Capabilities(repeats=False, takes_time=False, screens=False)

    def __init__(self, path: Results | str | Path) -> None:
        table = load_one(path)
        self._frame, self.layers = table.frame, table.layers
        times = self._frame["time_us"].sort_values().to_numpy()
        self.setup = Setup(
            "replay", table.setup.device, hashlib.sha256(times.tobytes()).hexdigest()[:16]
        )

    # These wait until they are needed, which is never for a sweep that has finished.
    @cached_property
    def experiments(self) -> list[Experiment]:
        with gc_paused():
            return experiments_of(self._frame)

    @cached_property
    def _rows(self) -> dict[Experiment, int]:
        return {experiment: row for row, experiment in enumerate(self.experiments)}

    @cached_property
    def _answers(self) -> list[list[Any]]:
        return [self._frame[column].tolist() for column in _ANSWER_COLUMNS]

    @cached_property
    def _kernels(self) -> list[tuple[Role, list[float], list[str]]]:
        return [
            (role, self._frame[f"{role}_us"].tolist(), self._frame[f"{role}_lws"].tolist())
            for role in Role
            if (self._frame[f"{role}_us"] > 0).any()
        ]

    @cached_property
    def _by_layer(self) -> dict[object, list[Experiment]]:
        by_layer: dict[object, list[Experiment]] = defaultdict(list)
        for experiment in self.experiments:
            by_layer[layer_key(experiment)].append(experiment)
        return by_layer

    def offered(self, layer: Layer) -> Sequence[Experiment]:
        return self._by_layer[layer_key(layer)]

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
                parse_size(lws) if lws else DRIVER_LWS,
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
