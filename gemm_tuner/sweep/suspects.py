"""The experiments that may have taken a driver or a machine down."""

from collections import Counter
from collections.abc import Iterable

from gemm_tuner.journal.history import Unfinished
from gemm_tuner.journal.process import is_running_elsewhere, is_this_boot
from gemm_tuner.problem.experiment import Experiment

# One death while running alone can be a random kill. Two are the experiment's doing.
STRIKES_TO_BLAME = 2
# How far a runner may be ahead of the answers that have been read from it.
LOOKAHEAD = 16


class Suspects:
    """A suspect runs alone. Once it has a strike it also runs last, so that the rest gets done."""

    def __init__(self, unfinished: Iterable[Unfinished] = ()) -> None:
        self.strikes: Counter[Experiment] = Counter()  # every suspect, most with none
        for run, alone, experiments in unfinished:
            if not is_running_elsewhere(run.process):
                # A machine that went down may have lost the answers of its last seconds.
                reach = LOOKAHEAD if is_this_boot(run.process) else None
                self.add(experiments[:reach], strike=alone)

    def add(self, experiments: Iterable[Experiment], strike: bool = False) -> None:
        for experiment in experiments:
            self.strikes[experiment] += strike

    def clear(self, experiment: Experiment) -> None:
        if self.strikes:
            self.strikes.pop(experiment, None)

    def __contains__(self, experiment: Experiment) -> bool:
        return bool(self.strikes) and experiment in self.strikes

    def is_struck(self, experiment: Experiment) -> bool:
        return bool(self.strikes) and self.strikes[experiment] > 0

    def is_to_blame(self, experiment: Experiment) -> bool:
        return self.strikes[experiment] >= STRIKES_TO_BLAME
