"""One run's lines in the journal."""

import secrets
import time
from collections.abc import Sequence

import msgspec

from gemm_tuner.journal.file import JournalWriter
from gemm_tuner.journal.process import this_process
from gemm_tuner.journal.records import Drifted, Ended, ObservationLine, Record, Run, Sensed, Started
from gemm_tuner.problem.measurement import Condition, Observation, Request, Setup, Timing

_CONDITION_EVERY_S = 1.0


class RunWriter:
    """A new run begins whenever the device settles at another speed. No journal, no lines."""

    def __init__(
        self,
        journal: JournalWriter | None,
        setup: Setup,
        timing: Timing,
        reference_us: float | None,
    ) -> None:
        self._journal = journal
        self._id = secrets.randbits(48)  # processes that share a folder need not agree on ids
        self._sensed_at = 0.0
        self._is_in_batch = False
        self.run = Run(self._id, _now(), setup, timing, this_process(), reference_us)
        self._append(self.run)

    def start(self, requests: Sequence[Request], alone: bool) -> None:
        experiments = msgspec.json.encode([request.experiment for request in requests])
        self._is_in_batch = True
        self._append(Started(self._id, alone, msgspec.Raw(experiments)))
        if self._journal:
            self._journal.force_sync()

    def end(self) -> None:
        """Clears the batch under way of suspicion."""
        if self._is_in_batch:
            self._is_in_batch = False
            self._append(Ended(self._id))

    def abandon(self) -> None:
        """Leaves the batch under way open, so that later runs suspect it too."""
        self._is_in_batch = False

    def observed(self, observation: Observation) -> None:
        self._append(ObservationLine(self._id, _now(), observation))

    def drifted(self, count: int, dropped: bool) -> None:
        self._append(Drifted(self._id, count, dropped))

    def sensed(self, condition: Condition) -> None:
        if condition != Condition() and abs(_now() - self._sensed_at) >= _CONDITION_EVERY_S:
            self._sensed_at = _now()
            self._append(Sensed(self._id, self._sensed_at, condition))

    def _append(self, record: Record) -> None:
        if self._journal:
            self._journal.append(record)


def _now() -> float:
    return round(time.time(), 3)
