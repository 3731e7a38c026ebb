"""The experiments that may have taken a driver or a machine down."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from operator import attrgetter

from gemm_tuner.journal.process import is_running_elsewhere, is_this_boot
from gemm_tuner.journal.reading import OpenBatch
from gemm_tuner.problem.experiment import Experiment, Shape
from gemm_tuner.problem.measurement import Observation, Request, Status
from gemm_tuner.runners.base import LOOKAHEAD

# One death while running alone can be a random kill. Two are the experiment's doing.
STRIKES_TO_BLAME = 2
TURNS = 3
_WENT_DOWN = "the driver or the machine went down twice while this ran alone"
_SET_ASIDE = "set aside: this config took the driver or the machine down on two shapes"
_HUNG = "set aside: this config hung on two shapes"
_config = attrgetter("config", "data_type")


class Suspects:
    """A suspect runs alone. Once it has a strike it also runs late, so that the rest gets done.

    A hang, or a death that ends the sweep, is costly. So it counts against the config's other
    shapes too.
    """

    def __init__(
        self, unfinished: Iterable[OpenBatch] = (), past: Iterable[Observation] = ()
    ) -> None:
        self.strikes: Counter[Experiment] = Counter()  # every suspect, most with none
        for run, alone, experiments in unfinished:
            if not is_running_elsewhere(run.process):
                # A machine that went down may have lost the answers of its last seconds.
                reach = LOOKAHEAD if is_this_boot(run.process) else None
                self.add(experiments[:reach], strike=alone)
        self._hung_on: dict[object, set[Shape]] = defaultdict(set)  # by config
        failures = [each for each in past if each.status is not Status.OK]
        for failure in failures:
            self._note(failure)
        blamed = {each.experiment for each in failures if each.reason in (_WENT_DOWN, _SET_ASIDE)}
        blamed |= {each for each, count in self.strikes.items() if count >= STRIKES_TO_BLAME}
        self._shapes_that_died = Counter(map(_config, blamed.union(+self.strikes)))
        self._guilty_configs = set(map(_config, blamed))

    def add(self, experiments: Iterable[Experiment], strike: bool = False) -> None:
        for experiment in experiments:
            self.strikes[experiment] += strike

    def _note(self, verdict: Observation) -> None:
        if verdict.status is Status.TIMEOUT:
            self._hung_on[_config(verdict.experiment)].add(verdict.experiment.shape)

    def settle(self, verdict: Observation) -> None:
        if self.strikes:
            self.strikes.pop(verdict.experiment, None)
        self._note(verdict)

    def __contains__(self, experiment: Experiment) -> bool:
        if not (self.strikes or self._guilty_configs or self._hung_on):
            return False
        config = _config(experiment)
        is_guilty = config in self._guilty_configs or config in self._hung_on
        return is_guilty or experiment in self.strikes

    def turn(self, experiment: Experiment) -> int:
        """0 for most, 1 for one with a strike, and 2 for the other shapes of its config."""
        if self.strikes and self.strikes[experiment]:
            return 1
        return 2 if self._shapes_that_died and _config(experiment) in self._shapes_that_died else 0

    def verdict(self, request: Request) -> Observation | None:
        """The answer to a request that is not worth another try."""
        config = _config(request.experiment)
        if self.strikes[request.experiment] >= STRIKES_TO_BLAME:
            return Observation.failed(request, Status.CRASHED, _WENT_DOWN)
        if config in self._guilty_configs and self._shapes_that_died[config] > 1:
            return Observation.failed(request, Status.CRASHED, _SET_ASIDE)
        if len(self._hung_on.get(config, ())) > 1:
            return Observation.failed(request, Status.TIMEOUT, _HUNG)
        return None
