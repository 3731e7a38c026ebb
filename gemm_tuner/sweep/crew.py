"""A pool's workers, and what they have measured so far."""

import logging
import threading

from gemm_tuner.journal.history import History
from gemm_tuner.journal.records import Run
from gemm_tuner.problem.measurement import Observation
from gemm_tuner.results.levelling import Leveller, levelled
from gemm_tuner.runners.base import FixedPool, Pool
from gemm_tuner.sweep.worker import Shared, Worker

log = logging.getLogger(__name__)


class Crew:
    def __init__(self, pool: Pool, shared: Shared, history: History) -> None:
        self.shared = shared
        self.workers: dict[int, Worker] = {}  # by their runner's identity, gone ones too
        self.last_loss = ""
        self.vacancy_limit_s = 0.0 if isinstance(pool, FixedPool) else shared.patience.new_board_s
        self._pool = pool
        self._mourned: set[Worker] = set()
        self._lock = threading.Lock()
        self._leveller = Leveller()
        self.past = levelled(history, history.runs, self._leveller)
        self.homes = {shape: run.setup.board for shape, run in self._leveller.standards.items()}

    def present(self) -> list[Worker]:
        runners = self._pool.runners()
        for runner in runners:
            if id(runner) not in self.workers:
                self.workers[id(runner)] = Worker(runner, self.shared)
        present = [self.workers[id(runner)] for runner in runners]
        present = [worker for worker in present if not worker.lost]
        for worker in self.workers.values():
            if worker.lost and worker not in self._mourned:
                self._mourned.add(worker)
                self.last_loss = f": {worker.lost}"
                if present or self.vacancy_limit_s:
                    log.warning("Lost %s: %s", worker.board, worker.lost)
        return present

    def accept(self, run: Run, observations: list[Observation]) -> list[Observation]:
        """Puts new observations on their shapes' scales."""
        with self._lock:
            observations = [self._leveller.level(each, run) for each in observations]
            self.past += observations
        return observations
