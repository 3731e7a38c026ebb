"""What the search wants timed. Builders work ahead on it, and what is built is timed first."""

import time
from collections.abc import Sequence
from math import inf
from typing import NamedTuple

import numpy as np

from gemm_tuner.problem.measurement import Request
from gemm_tuner.search.measurer import Measurer


class Errand(NamedTuple):
    candidate: int
    request: Request
    seconds: float  # on the device


class Agenda:
    def __init__(self, measurer: Measurer, owed: Sequence[int]) -> None:
        """`owed` are timed whatever the model thinks."""
        self._measurer, self._known, self._owed = measurer, measurer.known, owed
        self.waiting: list[Errand] = []  # most wanted first
        self.stalled = np.zeros(len(measurer.space), dtype=bool)  # their builds seem never to end
        self.batch_s = inf  # the most of the device's time for one grant

    def replace(self, errands: list[Errand]) -> None:
        """Of the earlier ones, only what is owed stays."""
        untried = {candidate for candidate in self._owed if not self._known.tried[candidate]}
        owed = [errand for errand in self.waiting if errand.candidate in untried]
        self.waiting = owed + [errand for errand in errands if errand not in owed]
        self._measurer.order([errand.request for errand in self.waiting])

    def grant(self, deadline: float, most: float = inf) -> bool:
        """Times some errands, or waits briefly for their builds. False once nothing is left."""
        if not self.waiting or time.monotonic() >= deadline:
            return False
        is_building = self._measurer.runner.building().pending
        are_ready = self._measurer.are_ready([errand.request for errand in self.waiting])
        if not any(are_ready):
            is_first = not self._known.has_a_time()
            return self._measurer.wait_for_builds(deadline, is_first) or bool(is_building)
        batch, self.waiting, errands = list[Request](), [], self.waiting
        room_s = self.batch_s
        for errand, is_ready in zip(errands, are_ready, strict=True):
            if is_ready and room_s > 0 and len(batch) < most:
                batch.append(errand.request)
                room_s -= errand.seconds
            else:
                self.waiting.append(errand)
        self._measurer.time(batch, deadline)
        return True

    def abandon(self) -> None:
        families = self._measurer.families
        self.stalled |= np.isin(families, families[[errand.candidate for errand in self.waiting]])
