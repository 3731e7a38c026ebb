"""Telling a pulled cable from an experiment that takes its board down."""

from gemm_tuner.problem.errors import TunerError
from gemm_tuner.problem.experiment import Experiment
from gemm_tuner.runners.base import RunnerCrashed, RunnerLost


class Disconnects:
    """The experiments that were running when a board vanished, and have not finished since."""

    def __init__(self) -> None:
        self._running: set[Experiment] = set()

    def finished(self, experiment: Experiment) -> None:
        self._running.discard(experiment)

    def explain(self, error: RunnerLost, experiment: Experiment) -> TunerError:
        """Once is chance. After that it is a crash, which the coordinator looks into."""
        if experiment in self._running:
            return RunnerCrashed(f"{error}, not for the first time during this experiment")
        self._running.add(experiment)
        return error
