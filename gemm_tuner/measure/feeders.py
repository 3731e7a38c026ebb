"""A pool's feeders, and what they have measured so far."""

import logging
import threading

from gemm_tuner.journal.reading import Journal
from gemm_tuner.journal.records import Run
from gemm_tuner.measure.feeder import Feeder, Shared
from gemm_tuner.problem.measurement import Observation
from gemm_tuner.results.levelling import Leveller, levelled
from gemm_tuner.runners.base import FixedPool, Pool

log = logging.getLogger(__name__)


class Feeders:
    def __init__(self, pool: Pool, shared: Shared, recorded: Journal) -> None:
        self.shared = shared
        self.by_runner: dict[int, Feeder] = {}  # by their runner's identity, gone ones too
        self.last_loss = ""
        self.vacancy_limit_s = 0.0 if isinstance(pool, FixedPool) else shared.patience.new_board_s
        self._pool = pool
        self._mourned: set[Feeder] = set()
        self._lock = threading.Lock()
        self._leveller = Leveller()
        self.past = levelled(recorded, recorded.runs, self._leveller)
        self.homes = {shape: run.setup.board for shape, run in self._leveller.standards.items()}

    def present(self) -> list[Feeder]:
        runners = self._pool.runners()
        for runner in runners:
            if id(runner) not in self.by_runner:
                self.by_runner[id(runner)] = Feeder(runner, self.shared)
        present = [self.by_runner[id(runner)] for runner in runners]
        present = [feeder for feeder in present if not feeder.lost]
        for feeder in self.by_runner.values():
            if feeder.lost and feeder not in self._mourned:
                self._mourned.add(feeder)
                self.last_loss = f": {feeder.lost}"
                if present or self.vacancy_limit_s:
                    log.warning("Lost %s: %s", feeder.board, feeder.lost)
        return present

    def accept(self, run: Run, observations: list[Observation]) -> list[Observation]:
        """Puts new observations on their shapes' scales."""
        with self._lock:
            observations = [self._leveller.level(each, run) for each in observations]
            self.past += observations
        return observations
