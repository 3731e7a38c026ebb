"""Times each layer's finalists again, interleaved, until they are separated or tied."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterable
from statistics import median

import numpy as np

from gemm_tuner.problem.experiment import Config, DataType, Shape
from gemm_tuner.problem.measurement import Build, Observation, Purpose, Request, Timing
from gemm_tuner.results.evidence import config_run
from gemm_tuner.results.noise import STANDARD_ERRORS, beyond_noise, noise_of
from gemm_tuner.results.reducer import reduce
from gemm_tuner.search.measurer import Measurer

log = logging.getLogger(__name__)

FINALISTS = 4
WITHIN = 0.06  # of the leader's log time: a few times the noise of one full measurement
GENERIC_WITHIN = 0.25  # about what building as ACL does can change
TIE = 0.01  # rivals are tied once the noise could hide no more than this
HEATS = 3  # each times the finalists forwards and backwards, which cancels a steady drift
LAUNCHES = 3, 9  # the least and the most; short kernels are noisy, and cheap to repeat
LAUNCHES_US = 300


def finalists(measurer: Measurer) -> list[int]:
    """The leaders, and for layers that share a shape and thus a leaf, each other's leaders."""
    space, known = measurer.space, measurer.known
    margins = np.where(measurer.is_exact, WITHIN, GENERIC_WITHIN)
    is_close = known.full <= (known.least(known.full) + margins)[space.layer_of]
    chosen: list[int] = []
    tiles: dict[int, list[Config]] = defaultdict(list)
    for candidate in known.fastest(np.where(is_close, known.full, np.nan), len(space)).tolist():
        layer, tile = int(space.layer_of[candidate]), space.config(candidate)._replace(v0=0, h0=0)
        # The exact build is likely to treat a tile alike whatever its h0, so prefer other tiles.
        is_repeat = tile in tiles[layer] and not measurer.is_exact[layer]
        if len(tiles[layer]) < FINALISTS and not is_repeat:
            tiles[layer].append(tile)
            chosen.append(candidate)
    twins: dict[tuple[Shape, DataType], list[int]] = defaultdict(list)
    for leader in known.fastest(known.full, 1).tolist():
        experiment = space.experiment(leader)
        twins[experiment.shape, experiment.data_type].append(leader)
    for leaders in twins.values():
        for layer in (space.layers[space.layer_of[leader]] for leader in leaders):
            runs = (config_run(space.config(leader), layer) for leader in leaders)
            found = (space.find(layer.run_with(config)) for config in runs if config)
            chosen += (candidate for candidate in found if candidate is not None)
    return list(dict.fromkeys(chosen))


def hold_finals(measurer: Measurer, entrants: list[int], deadline: float) -> None:
    """If the finalists all prove slower than they seemed, the next best gets its chance."""
    known = measurer.known
    _Finals(measurer, entrants, deadline).run()
    finals = np.full(len(measurer.space), np.nan)
    for candidate, observations in known.finals.items():
        if observations and not known.failed[candidate]:
            finals[candidate] = np.log(median(each.time_us for each in observations))
    to_beat = np.nan_to_num(known.least(finals) - WITHIN, posinf=0)[measurer.space.layer_of]
    is_late = np.isnan(finals) & (known.full < to_beat)
    if late := known.fastest(np.where(is_late, known.full, np.nan), 2).tolist():
        _Finals(measurer, [*known.fastest(finals, 1).tolist(), *late], deadline).run()


class _Finals:
    def __init__(self, measurer: Measurer, entrants: Iterable[int], deadline: float) -> None:
        """Only entrants that were measured in full take part."""
        self._measurer, self._known, self._deadline = measurer, measurer.known, deadline
        races: dict[int, list[int]] = defaultdict(list)
        timed = (c for c in dict.fromkeys(entrants) if not np.isnan(self._known.full[c]))
        # The leader goes first: in a heat that is cut short, only those that ran can win.
        for candidate in sorted(timed, key=self._known.full.__getitem__):
            races[int(measurer.space.layer_of[candidate])].append(candidate)
        stakes = np.log(measurer.space.weights) + self._known.least(self._known.full)
        order = sorted(races, key=lambda layer: -stakes[layer])
        self._races = [races[layer] for layer in order if len(races[layer]) > 1]
        self._builds = self._choose_builds((deadline - time.monotonic()) / 2)

    def run(self) -> None:
        races = self._races
        for _ in range(HEATS):
            races = self._undecided(races)
            if not races or time.monotonic() >= self._deadline:
                return
            exact = sum(self._builds[race[0]] is Build.EXACT for race in races)
            log.debug("Finals of %d layers, %d with ACL's exact builds", len(races), exact)
            heat = [candidate for race in races for candidate in (*race, *reversed(race))]
            self._measurer.measure(
                [self._request(c, self._builds[c]) for c in heat], self._deadline
            )

    def _choose_builds(self, allowance_s: float) -> dict[int, Build]:
        """ACL's exact builds, for the layers that take the most time, as far as we can afford."""
        entrants = [candidate for race in self._races for candidate in race]
        new = self._measurer.new_builds([self._request(c, Build.EXACT) for c in entrants])
        spent_s = dict(zip(entrants, new.cumsum() * self._measurer.build_s, strict=True))
        builds: dict[int, Build] = {}
        for race in self._races:
            earlier = {each.build for candidate in race for each in self._known.finals[candidate]}
            is_exact = Build.EXACT in earlier or (not earlier and spent_s[race[-1]] <= allowance_s)
            builds |= dict.fromkeys(race, Build.EXACT if is_exact else Build.GENERIC)
        return builds

    def _request(self, candidate: int, build: Build) -> Request:
        launches = np.clip(LAUNCHES_US / np.exp(self._known.full[candidate]), *LAUNCHES)
        timing = Timing(self._measurer.session.timing.mode, int(launches))
        experiment = self._measurer.space.experiment(candidate)
        return Request(experiment, Purpose.FINAL, timing, build, self._known.pins[candidate])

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
                is_spent = [len(self._known.finals[c]) >= 2 * HEATS for c in race]
                is_out = is_behind | is_tied | is_spent
                race = [c for place, c in enumerate(race) if place == leader or not is_out[place]]
            if len(race) > 1:
                remaining.append(race)
        return remaining

    def _standings(self, candidates: list[int]) -> dict[int, tuple[float, float]]:
        """Times and noise, as `train` will see them, of those that have run a heat."""
        timed = [candidate for candidate in candidates if len(self._known.finals[candidate]) > 1]
        observations: list[Observation] = [x for c in timed for x in self._known.finals[c]]
        if not observations:
            return {}
        frame = reduce(
            observations, tick_us=self._measurer.session.setup.device.timer_tick_ns / 1e3
        )
        return dict(zip(timed, zip(frame["time_us"], noise_of(frame), strict=True), strict=True))
