"""What has been measured of each candidate, and what a single launch says of its full time."""

from collections import defaultdict
from math import log

import numpy as np

from gemm_tuner.problem.features import Flags, Floats, Indices
from gemm_tuner.problem.geometry import Role, Size3
from gemm_tuner.problem.measurement import Observation, Purpose, Status
from gemm_tuner.results.repeats import has_times
from gemm_tuner.search.space import Space

Pins = tuple[tuple[Role, Size3], ...]

# Until both have been measured for some candidates, assume that the local-size search gains from
# nothing to this much over a single launch. Like all margins here, it is in log time.
ASSUMED_GAPS = 0.0, 0.0, 0.2
LEAST_MARGIN = 0.03
LIKELY = 0.9  # the quantile of those gains that a contender is given the benefit of
HOPELESS_AFTER = 12  # failures on a layer where nothing has run, such as one that is too large


class CandidateTimes:
    """Times are logs of microseconds, and NaN where there are none."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self.tried, self.failed, self._guided = np.zeros((3, len(space)), dtype=bool)
        self._screened, self.full = np.full((2, len(space)), np.nan)
        self.pins: dict[int, Pins] = {}  # each fully measured candidate's best local sizes
        self.finals: dict[int, list[Observation]] = defaultdict(list)
        self._leaders: dict[int, int] = {}  # each layer's best fully measured candidate

    def record(self, observation: Observation) -> None:
        candidate = self._space.find(observation.experiment)
        if candidate is None or observation.purpose is Purpose.DRIFT:
            return
        self.tried[candidate] = True
        if observation.status is not Status.OK or observation.caveat or not has_times(observation):
            self.failed[candidate] = True
            self.full[candidate] = self._screened[candidate] = np.nan
        if self.failed[candidate]:
            return
        layer, log_time = int(self._space.layer_of[candidate]), log(observation.time_us)
        pins = tuple((launch.role, launch.lws) for launch in observation.launches)
        if observation.purpose is Purpose.FINAL:
            self.finals[candidate].append(observation)
        elif observation.purpose is Purpose.SCREENING:
            self._screened[candidate] = log_time
            self._guided[candidate] = (
                dict(self.guide(layer)).get(Role.GEMM) == dict(pins)[Role.GEMM]
            )
        else:
            self.full[candidate], self.pins[candidate] = log_time, pins
            if not log_time > self.full[self._leaders.setdefault(layer, candidate)]:
                self._leaders[layer] = candidate

    def guide(self, layer: int) -> Pins:
        """The local sizes to screen at: those of the layer's leader."""
        return self.pins[self._leaders[layer]] if layer in self._leaders else ()

    def least(self, times: Floats) -> Floats:
        """For each layer; infinite where it has no time."""
        return np.asarray(np.fmin(np.fmin.reduceat(times, self._space.starts[:-1]), np.inf))

    def count(self, flags: Flags) -> Indices:
        return np.asarray(np.add.reduceat(flags, self._space.starts[:-1], dtype=np.intp))

    def times(self) -> Floats:
        """Full times, else screening times less what the local-size search usually gains."""
        estimates = self._screened - self._gaps(0.5)
        return np.asarray(np.where(np.isnan(self.full), estimates, self.full))

    def lessons(self) -> Floats:
        """`times`, with a failure as its layer's worst, so that the model avoids the like."""
        times = self.times()
        worst = np.fmax.reduceat(times, self._space.starts[:-1])
        return np.where(self.failed, worst[self._space.layer_of], times)

    def is_open(self) -> Flags:
        has_run = self.count(self.tried & ~self.failed) > 0
        is_hopeful = has_run | (self.count(self.failed) < HOPELESS_AFTER)
        return ~self.tried & is_hopeful[self._space.layer_of]

    def ahead(self, margin: float) -> Indices:
        """Each layer's best screened candidate, where it seems this far ahead of the leader."""
        return self._screened_below(self.times() + margin, 1)

    def contenders(self, most: int) -> Indices:
        """Screened candidates that a full measurement may put first: `most` for each layer."""
        return self._screened_below(self._screened - self._gaps(LIKELY) - LEAST_MARGIN, most)

    def fastest(self, times: Floats, most: int) -> Indices:
        """Each layer's `most` fastest candidates among those with a time, in order."""
        timed = np.flatnonzero(~np.isnan(times))
        timed = timed[np.lexsort((times[timed], self._space.layer_of[timed]))]
        layers = self._space.layer_of[timed]
        return np.asarray(timed[np.arange(len(timed)) - layers.searchsorted(layers) < most])

    def _screened_below(self, hopes: Floats, most: int) -> Indices:
        may_lead = np.isnan(self.full) & (hopes < self.least(self.full)[self._space.layer_of])
        return self.fastest(np.where(may_lead, self.times(), np.nan), most)

    def _gaps(self, quantile: float) -> Floats:
        """A launch at the leader's local size is much nearer its full time than another is."""
        gaps = self._screened - self.full
        is_known = ~np.isnan(gaps)
        blind, guided = (
            np.quantile([*gaps[is_known & (self._guided == kind)], *ASSUMED_GAPS], quantile)
            for kind in (False, True)
        )
        return np.asarray(np.where(self._guided, guided, blind))
