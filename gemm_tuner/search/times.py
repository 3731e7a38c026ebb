"""What has been measured of each candidate, and what a single launch says of its full time."""

from collections import defaultdict
from math import log
from statistics import median

import numpy as np

from gemm_tuner.problem.features import Flags, Floats, Indices
from gemm_tuner.problem.geometry import Role, Size3
from gemm_tuner.problem.measurement import Build, Observation, Purpose, Status
from gemm_tuner.results.repeats import has_times, undisturbed
from gemm_tuner.search.disturbance import Disturbance
from gemm_tuner.search.space import Space

Pins = tuple[tuple[Role, Size3], ...]

# Until both have been measured for some candidates, assume that the local-size search gains from
# nothing to this much over a single launch. Like all margins here, it is in log time.
ASSUMED_GAPS = 0.0, 0.0, 0.2
LEAST_MARGIN = 0.03
LIKELY = 0.9  # the quantile of those gains that a contender is given the benefit of
UNSTEADY, UNSTEADY_READINGS = 0.2, 3
DISTRUSTED = log(4)
HOPELESS_AFTER = 12  # failures on a layer where nothing has run, such as one that is too large


def pins_of(observation: Observation) -> Pins:
    return tuple((launch.role, launch.lws) for launch in observation.launches)


def _launched(observation: Observation) -> tuple[Build, Pins]:
    return observation.build, pins_of(observation)


class CandidateTimes:
    """Times are logs of microseconds, or NaN where there are none. `hope` is the least sample."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self.tried, self.failed, self._is_pinned = np.zeros((3, len(space)), dtype=bool)
        self._screened, self.full, self.hope = np.full((3, len(space)), np.nan)
        self.readings = np.zeros(len(space), dtype=np.intp)
        self.pins: dict[int, Pins] = {}  # each fully measured candidate's best local sizes
        self.finals: dict[int, list[Observation]] = defaultdict(list)
        self.disturbance = Disturbance()
        self._seen: dict[int, list[Observation]] = defaultdict(list)
        self._leaders: dict[int, int] = {}  # each layer's best fully measured candidate

    def record(self, observation: Observation) -> None:
        candidate = self._space.find(observation.experiment)
        is_good = observation.status is Status.OK and not observation.caveat
        if candidate is None or (observation.purpose is Purpose.PROOF and is_good):
            return
        self.tried[candidate] = True
        if not (is_good and has_times(observation)):
            self.failed[candidate] = True
            self.full[candidate] = self._screened[candidate] = self.hope[candidate] = np.nan
        if self.failed[candidate]:
            return
        (seen := self._seen[candidate]).append(observation)
        self.readings[candidate] += 1
        alike = [each.time_us for each in seen if _launched(each) == _launched(observation)]
        self.disturbance.note(candidate, alike)
        quickest_us = sum(min(launch.samples_us) for launch in observation.launches)
        self.hope[candidate] = np.fmin(self.hope[candidate], log(quickest_us))
        layer, log_time = int(self._space.layer_of[candidate]), log(median(undisturbed(alike)))
        pins = pins_of(observation)
        if observation.purpose is Purpose.FINAL:
            self.finals[candidate].append(observation)
        elif observation.purpose is Purpose.SCREENING:
            self._screened[candidate] = np.fmin(self._screened[candidate], log_time)
            leaders = dict(self.leaders_pins(layer))
            self._is_pinned[candidate] = leaders.get(Role.GEMM) == dict(pins)[Role.GEMM]
        elif self.pins.get(candidate) == pins or not log_time > self.full[candidate]:
            self.full[candidate], self.pins[candidate] = log_time, pins
            if not log_time > self.full[self._leaders.setdefault(layer, candidate)]:
                self._leaders[layer] = candidate

    def doubted(self) -> Indices:
        """Candidates that may have lost only by bad luck, and deserve another reading."""
        times = self.times()
        best = self.least(times)[self._space.layer_of]
        # Its own samples disagree, and the quickest of them would lead.
        is_unsteady = (self.hope < best + LEAST_MARGIN) & (times > best + UNSTEADY)
        is_unsteady &= (times > self.hope + UNSTEADY) & (self.readings < UNSTEADY_READINGS)
        least, most = self.disturbance.disguise
        is_disguised = (least < times - best) & (times - best < most)
        return np.flatnonzero(
            is_unsteady | is_disguised & (self.readings < self.disturbance.readings)
        )

    def leaders_pins(self, layer: int) -> Pins:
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

    def best(self) -> Floats:
        return self.least(self.times())

    def has_a_time(self) -> bool:
        return bool((self.tried & ~self.failed).any())

    def for_the_model(self) -> Floats:
        """`times`, with a failure as its layer's worst, so that the model avoids the like."""
        times = self.times()
        if self.disturbance.readings > 1:  # then a long time may be any time
            times = np.minimum(times, self.least(times)[self._space.layer_of] + DISTRUSTED)
            times[self.doubted()] = np.nan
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
        blind, pinned = (
            np.quantile([*gaps[is_known & (self._is_pinned == kind)], *ASSUMED_GAPS], quantile)
            for kind in (False, True)
        )
        return np.asarray(np.where(self._is_pinned, pinned, blind))
