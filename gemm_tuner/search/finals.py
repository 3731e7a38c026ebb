"""Times each layer's finalists again, interleaved, until they are separated or tied."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterable
from statistics import median

import numpy as np
from msgspec.structs import replace

from gemm_tuner.problem.experiment import Config, DataType, Shape
from gemm_tuner.problem.features import Floats
from gemm_tuner.problem.measurement import Build, Observation, Purpose, Request, Timing
from gemm_tuner.results.evidence import config_run
from gemm_tuner.results.noise import STANDARD_ERRORS, beyond_noise, noise_of
from gemm_tuner.results.reducer import reduce
from gemm_tuner.results.repeats import undisturbed
from gemm_tuner.search.measurer import Measurer
from gemm_tuner.search.times import pins_of

log = logging.getLogger(__name__)

FINALISTS = 4
WITHIN = 0.06  # of the leader's log time: a few times the noise of one full measurement
GENERIC_WITHIN = 0.25  # about what building as ACL does can change
OLD_WITHIN = 0.15  # an earlier winner is given more benefit of the doubt
TIE = 0.01  # rivals are tied once the noise could hide no more than this
HEATS = 3  # each times the finalists forwards and backwards, which cancels a steady drift
LAUNCHES = 3, 9  # the least and the most; short kernels are noisy, and cheap to repeat
LAUNCHES_US = 300


def hold_finals(
    measurer: Measurer, weights: Floats, thorough: set[int], untried: int, deadline: float
) -> None:
    """`thorough` have had all their local sizes. `untried` candidates may still be added.

    If the finalists all prove slower than they seemed, the next best gets its chance.
    """
    known, space = measurer.known, measurer.space
    leaders = _leaders(measurer)
    twins = _twins(measurer)
    new = [candidate for candidate in twins if not known.tried[candidate]][:untried]
    due = (c for c in twins if c not in known.pins and (c in new or known.tried[c]))
    measurer.measure([measurer.full(c) for c in due if not known.failed[c]], deadline)
    behind = known.full - known.least(known.full)[space.layer_of]
    old = [candidate for candidate in measurer.old_winners if behind[candidate] < OLD_WITHIN]
    _Finals(measurer, [*leaders, *twins, *old, *space.defaults], weights, thorough, deadline).run()
    finals = np.full(len(space), np.nan)
    for candidate, observations in known.finals.items():
        if observations and not known.failed[candidate]:
            finals[candidate] = np.log(median(undisturbed([x.time_us for x in observations])))
    to_beat = np.nan_to_num(known.least(finals) - WITHIN, posinf=0)[space.layer_of]
    is_late = np.isnan(finals) & (known.full < to_beat)
    if late := known.fastest(np.where(is_late, known.full, np.nan), 2).tolist():
        entrants = [*known.fastest(finals, 1).tolist(), *late]
        _Finals(measurer, entrants, weights, thorough, deadline).run()


def _leaders(measurer: Measurer) -> list[int]:
    """Each layer's candidates that noise, or their best local size, may yet put first."""
    space, known = measurer.space, measurer.known
    margins = np.where(measurer.is_exact, WITHIN, GENERIC_WITHIN) + 2 * known.disturbance.noise
    is_close = known.hope <= (known.least(known.full) + margins)[space.layer_of]
    chosen: list[int] = []
    tiles: dict[int, list[Config]] = defaultdict(list)
    for candidate in known.fastest(np.where(is_close, known.full, np.nan), len(space)).tolist():
        layer, tile = int(space.layer_of[candidate]), space.config(candidate)._replace(v0=0, h0=0)
        # The exact build is likely to treat a tile alike whatever its h0, so prefer other tiles.
        is_repeat = tile in tiles[layer] and not measurer.is_exact[layer]
        if len(tiles[layer]) < FINALISTS and not is_repeat:
            tiles[layer].append(tile)
            chosen.append(candidate)
    return chosen


def _twins(measurer: Measurer) -> list[int]:
    """Layers that share a shape share a leaf, so each must be timed with the others' leaders."""
    space, known = measurer.space, measurer.known
    by_shape: dict[tuple[Shape, DataType], list[int]] = defaultdict(list)
    for leader in known.fastest(known.full, 1).tolist():
        experiment = space.experiment(leader)
        by_shape[experiment.shape, experiment.data_type].append(leader)
    found: list[int | None] = []
    for leaders in by_shape.values():
        for layer in (space.layers[space.layer_of[leader]] for leader in leaders):
            runs = (config_run(space.config(leader), layer) for leader in leaders)
            found += (space.find(layer.run_with(config)) for config in runs if config)
    return [candidate for candidate in dict.fromkeys(found) if candidate is not None]


def launches_for(time_us: float) -> int:
    return int(min(max(LAUNCHES_US / time_us, LAUNCHES[0]), LAUNCHES[1]))


class _Finals:
    def __init__(
        self,
        measurer: Measurer,
        entrants: Iterable[int],
        weights: Floats,
        thorough: set[int],
        deadline: float,
    ) -> None:
        """Only entrants that were measured in full take part."""
        self._measurer, self._known, self._deadline = measurer, measurer.known, deadline
        self._thorough = thorough
        races: dict[int, list[int]] = defaultdict(list)
        timed = (c for c in dict.fromkeys(entrants) if not np.isnan(self._known.full[c]))
        # The leader goes first: in a heat that is cut short, only those that ran can win.
        for candidate in sorted(timed, key=self._known.full.__getitem__):
            races[int(measurer.space.layer_of[candidate])].append(candidate)
        self._races = [races[layer] for layer in sorted(races, key=lambda layer: -weights[layer])]
        self._builds = self._choose_builds()
        self._least_heats = self._known.disturbance.readings
        self._heats = self._least_heats + HEATS - 1

    def run(self) -> None:
        entrants = [candidate for race in self._races for candidate in race]
        self._measurer.time(
            [self._opening(c) for c in entrants if not self._known.finals[c]], self._deadline
        )
        races = self._races
        for _ in range(self._heats):
            races = self._undecided(races)
            if not races or time.monotonic() >= self._deadline:
                return
            log.debug("Finals of %d layers", len(races))
            heat = [candidate for race in races for candidate in (*reversed(race), *race)]
            self._measurer.time([*map(self._repeat, heat)], self._deadline)

    def _choose_builds(self) -> dict[int, Build]:
        """ACL's exact builds, for the layers that take the most time, as far as the time allows."""
        measurer, finals = self._measurer, self._known.finals
        exact = {
            candidate: Request(measurer.space.experiment(candidate), build=Build.EXACT)
            for race in self._races
            for candidate in race
        }
        in_time = measurer.build(list(exact.values()), (time.monotonic() + self._deadline) / 2)
        builds: dict[int, Build] = {}
        for race in self._races:
            earlier = {each.build for candidate in race for each in finals[candidate]}
            is_exact = Build.EXACT in earlier if earlier else all(exact[c] in in_time for c in race)
            is_exact |= bool(measurer.is_exact[measurer.space.layer_of[race[0]]])
            builds |= dict.fromkeys(race, Build.EXACT if is_exact else Build.GENERIC)
        return builds

    def _opening(self, candidate: int) -> Request:
        """With all the local sizes of ACL's `normal` mode, unless this build has had them."""
        request, build = self._measurer.thorough(candidate), self._builds[candidate]
        if candidate in self._thorough and request.build is build:
            return self._repeat(candidate)
        return replace(request, purpose=Purpose.FINAL, build=build)

    def _repeat(self, candidate: int) -> Request:
        launches = launches_for(np.exp(self._known.full[candidate]))
        timing = Timing(self._measurer.session.timing.mode, launches)
        finals = self._known.finals[candidate]
        pins = pins_of(finals[0]) if finals else self._known.pins[candidate]
        experiment = self._measurer.space.experiment(candidate)
        return Request(experiment, Purpose.FINAL, timing, self._builds[candidate], pins)

    def _undecided(self, races: list[list[int]]) -> list[list[int]]:
        races = [[c for c in race if not self._known.failed[c]] for race in races]
        standings = self._standings([candidate for race in races for candidate in race])
        remaining = []
        for race in races:
            if race and all(candidate in standings for candidate in race):
                times, noise = np.array([standings[candidate] for candidate in race]).T
                leader = times.argmin()
                is_behind = beyond_noise(times / times[leader], noise, noise[leader])
                is_tied = STANDARD_ERRORS * np.hypot(noise, noise[leader]) <= TIE
                is_spent = [len(self._known.finals[c]) >= 2 * self._heats for c in race]
                is_out = is_behind | is_tied | is_spent
                race = [c for place, c in enumerate(race) if place == leader or not is_out[place]]
            if len(race) > 1:
                remaining.append(race)
        return remaining

    def _standings(self, candidates: list[int]) -> dict[int, tuple[float, float]]:
        """Times and noise, as `train` will see them, of those that have run a heat."""
        timed = [
            candidate
            for candidate in candidates
            if len(self._known.finals[candidate]) >= 2 * self._least_heats
        ]
        observations: list[Observation] = [x for c in timed for x in self._known.finals[c]]
        if not observations:
            return {}
        frame = reduce(
            observations, tick_us=self._measurer.session.setup.device.timer_tick_ns / 1e3
        )
        return dict(zip(timed, zip(frame["time_us"], noise_of(frame), strict=True), strict=True))
