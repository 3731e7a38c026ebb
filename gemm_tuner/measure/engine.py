"""A feeder for each of a pool's runners, and what they have measured so far."""

import logging
import threading

from gemm_tuner.journal.reading import Journal
from gemm_tuner.journal.records import Run
from gemm_tuner.measure.feeder import Feeder, Shared
from gemm_tuner.problem.measurement import Observation
from gemm_tuner.results.levelling import Leveller, levelled
from gemm_tuner.runners.base import FixedPool, Pool, Runner, RunnerLost

log = logging.getLogger(__name__)


def first_runner(pool: Pool) -> Runner:
    """It speaks for the others, whose setups differ only in the board."""
    if not (runners := pool.runners()):
        raise RunnerLost("no board is left to measure on")
    return runners[0]


class Engine:
    """Rounds of requests run on it. A `Session` is one that keeps a journal."""

    def __init__(self, pool: Pool, shared: Shared, history: Journal | None = None) -> None:
        self.pool, self.shared, self.runner = pool, shared, first_runner(pool)
        self.setup = self.runner.setup
        self.last_loss = ""
        self.vacancy_limit_s = 0.0 if isinstance(pool, FixedPool) else shared.patience.new_board_s
        self._feeders: dict[int, Feeder] = {}  # by their runner's identity, lost ones too
        self._announced_lost: set[Feeder] = set()
        self._lock = threading.Lock()
        self._leveller = Leveller()
        # The valid observations, on one scale for each shape. It grows as we measure.
        self.past = levelled(history, history.runs, self._leveller) if history else []
        self.homes = {shape: run.setup.board for shape, run in self._leveller.standards.items()}

    @property
    def build_seconds(self) -> float:
        """On the board that has spent the longest building."""
        return max((each.runner.build_seconds for each in self._feeders.values()), default=0.0)

    @property
    def measuring_seconds(self) -> float:
        """Summed over the boards, without builds, drift checks and waiting."""
        return sum(each.worked_s for each in self._feeders.values())

    @property
    def speed_changes(self) -> int:
        return sum(each.pace.changes for each in self._feeders.values())

    def present_feeders(self) -> list[Feeder]:
        runners = self.pool.runners()
        for runner in runners:
            if id(runner) not in self._feeders:
                self._feeders[id(runner)] = Feeder(runner, self.shared)
        present = [self._feeders[id(runner)] for runner in runners]
        present = [feeder for feeder in present if not feeder.lost]
        for feeder in self._feeders.values():
            if feeder.lost and feeder not in self._announced_lost:
                self._announced_lost.add(feeder)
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
