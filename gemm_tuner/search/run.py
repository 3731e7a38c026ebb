"""One search: time ACL's choices, spread out, follow the model, and hold the finals.

It is a pipeline. While the model thinks, the device times what has been built, and the builders
work on what the model last wished for.
"""

import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import cycle, islice
from math import inf
from math import log as logarithm
from typing import NamedTuple

import numpy as np

from gemm_tuner.journal.effort import Stop
from gemm_tuner.measure.outlook import OUTLOOK
from gemm_tuner.problem.experiment import Layer
from gemm_tuner.problem.features import Flags, Floats, Indices
from gemm_tuner.problem.measurement import Request
from gemm_tuner.results.noise import noise_of_one_experiment
from gemm_tuner.search.budget import Budget
from gemm_tuner.search.candidates import stake
from gemm_tuner.search.explorer import Explorer, Prices, Proposal
from gemm_tuner.search.finals import FINALISTS, hold_finals
from gemm_tuner.search.guide import guide
from gemm_tuner.search.measurer import Measurer
from gemm_tuner.search.stakes import Stakes

log = logging.getLogger(__name__)

FIRST_LOOKS = 16  # random candidates in all, and at least one for each layer
OPENING_FAMILIES, OPENING_SHARE = 8, 0.2  # their least builds, and their most of a time budget
LEAST_OPENING_S = 1.5  # even the shortest budget compares something with ACL's choice
FIRST_TIME_S = 30  # past the deadline, we give up on a device that has timed nothing
EARLY_THOROUGH = 8  # so many of ACL's choices get all their local sizes at once
OPENING_TRIES = 1, 4, 4, 4  # on a layer where nothing has run
PROBES, PROBES_A_ROUND = 16, 2  # repeats, which show how often a reading is disturbed
GROWTH, MOST_GROWTH = 0.1, 0.6  # a round's size, as a share of what has been measured
HORIZON = 3  # builders and device get so many times as much to do as the model takes to think
SETTLED, SETTLED_IF_DEAR = 0.01, 0.025  # of a network's time
FLUKE = 2  # the last round's estimate must not have been so many times as high
UNLUCKY = 0.9  # nor may this quantile of it be
GUIDED_LOOKS = 5  # for each layer; fewer show little but what the guide gets right
MUCH_LEFT_IN_A_LAYER, MUCH_LEFT_IN_LAYERS = 0.1, 0.03  # the second is their mean
CLEAR_LEAD = 0.1  # mid-search, only such a lead earns a full measurement
CLOSING_LAUNCHES, CLOSING_REQUESTS = 250, 20  # for each layer, roughly, after the exploring
CLOSING_SHARE = 0.4  # the most of a time budget that is kept for them


class Wish(NamedTuple):
    candidate: int
    request: Request
    seconds: float  # on the device


class Search:
    def __init__(
        self, measurer: Measurer, listed: Sequence[Layer], budget: Budget, seed: int, limit_s: float
    ) -> None:
        """`listed` are the networks' layers. `limit_s` is the time that it may take."""
        self._measurer, self._known = measurer, measurer.known
        self._space = space = measurer.space
        self._started = time.monotonic()
        self._budget, self._limit_s, self._deadline = budget, limit_s, self._started + limit_s
        # These are timed whatever the model thinks. They are built while the model is made.
        self._owed = self._heaviest_first(
            [*dict.fromkeys((*space.defaults, *measurer.old_winners))]
        )
        measurer.order([measurer.full(c) for c in self._owed if not self._known.tried[c]])
        expected = guide(space, measurer.prior, seed)
        self._is_guided = expected is not None
        self._explorer = Explorer(space.features(), measurer.families, seed, expected)
        self._stakes = Stakes(space.layers, listed)
        share = 1 if budget.share is None else budget.share
        self._allowed = max(int(share * len(space) + 1e-9), 1)
        # Where experiments are counted, or take no time, they all cost the same.
        self._is_priced = measurer.capabilities.takes_time and not budget.share
        # On a CPU, thinking would disturb the timing.
        self._overlaps = self._is_priced and measurer.session.setup.device.is_gpu
        self._wishes: list[Wish] = []  # not timed yet, most wanted first
        self._thorough: set[int] = set()  # have had all of the local sizes
        self._stalled = np.zeros(len(space), dtype=bool)  # their builds seem never to end
        self._thinking_s = 0.1
        self._gains_left: Floats | None = None

    @property
    def gain_left(self) -> float | None:
        """The share of its time that the least settled network may yet save."""
        if self._gains_left is None:
            return None
        savings = -np.expm1(-self._gains_left) @ self._stakes.shares(self._best()).T
        # Where a few layers take a network's time, bad luck on one does not average out.
        unlucky = np.quantile(savings, UNLUCKY, axis=0) / FLUKE
        return float(np.maximum(savings.mean(axis=0), unlucky).max())

    def run(self) -> Stop:
        self._open()
        stop = self._explore()
        self._close()
        is_due = stop is Stop.SHARE or (stop is Stop.TIME and self._gains_left is None)
        if is_due and self._has_a_time():
            self._gains_left = self._think(1)().gains_left
        return stop

    def settled(self, stop: Stop) -> Flags:
        """For each layer, whether its best is unlikely to be far from the best there is."""
        if stop in (Stop.SETTLED, Stop.EXHAUSTED):
            return np.isfinite(self._best())
        if self._gains_left is None or stop not in (Stop.SHARE, Stop.TIME):
            return np.zeros(len(self._space.layers), dtype=bool)
        gains = self._gains_left.mean(axis=0)
        is_little_left = (gains < MUCH_LEFT_IN_A_LAYER) & (gains.mean() < MUCH_LEFT_IN_LAYERS)
        return np.asarray(np.isfinite(self._best()) & is_little_left)

    def _open(self) -> None:
        """What is owed, and a first look at every layer. However short the time, something runs."""
        measurer, known, layers = self._measurer, self._known, len(self._space.layers)
        owed, defaults = [c for c in self._owed if not known.tried[c]], {*self._space.defaults}
        thorough = [c for c in owed if c in defaults]
        # A few teach the palette. The rest wait for the finals, which a deadline may cut short.
        spread = thorough[:: -max(len(thorough) // EARLY_THOROUGH, 1)]
        self._thorough.update((spread if self._limit_s == inf else thorough)[:EARLY_THOROUGH])
        requests = [(measurer.thorough if c in self._thorough else measurer.full)(c) for c in owed]
        families, builders = len(self._space), measurer.runner.building().builders
        if measurer.build_s:
            affordable = OPENING_SHARE * self._limit_s / measurer.build_s
            families = int(min(max(layers, OPENING_FAMILIES, 3 * builders), affordable + 1))
        looks = max(FIRST_LOOKS // layers, min(2 * builders, families) * 2 // layers, 1)
        picks = self._opening_picks(owed, looks, families)[: max(self._left() - len(owed), 0)]
        self._wishes = [Wish(c, request, 0) for c, request in zip(owed, requests, strict=True)]
        self._wishes += self._first_looks(picks)
        measurer.order([wish.request for wish in self._wishes])
        last_chance = self._deadline + FIRST_TIME_S
        for count in OPENING_TRIES:
            while not self._has_a_time() and self._grant(last_chance, most=FIRST_LOOKS):
                pass
            ends = max(self._exploring_ends(), self._started + LEAST_OPENING_S)
            while not (self._overlaps and self._is_spread()) and self._grant(ends):
                pass
            if np.isfinite(self._best()).all() or (self._has_a_time() and self._is_late()):
                break
            counts = count * np.isinf(self._best())
            picks = self._explorer.scatter(self._is_open(), counts, families)
            self._wish(self._first_looks(picks[: self._left()]))
        if not self._is_late():
            probes = self._probes(PROBES - known.disturbance.repeats)
            measurer.time([wish.request for wish in probes], self._deadline)

    def _opening_picks(self, owed: list[int], looks: int, families: int) -> Indices:
        """The guide's favourite for each layer. The rest are random, in case it misleads."""
        measurer, known = self._measurer, self._known
        is_open, is_looked_at = self._is_open(), known.tried.copy()
        is_open[owed], is_looked_at[[*measurer.old_winners]] = False, True
        counts, favourites = looks - known.count(is_looked_at), np.zeros(0, np.intp)
        if self._is_guided:
            is_built = measurer.is_built | (not self._is_priced)
            is_built[measurer.families[owed]] = True
            favourites = self._explorer.favourites(
                is_open, np.flatnonzero(counts > 0), is_built, families
            )
            is_open[favourites] = False
            counts[self._space.layer_of[favourites]] -= 1
            families = max(families - len({*measurer.families[favourites]}), 1)
        return np.append(favourites, self._explorer.scatter(is_open, counts, families))

    def _is_spread(self) -> bool:
        """Whether the model has enough to start on."""
        return bool(np.isfinite(self._best()).all() and self._known.tried.sum() > FIRST_LOOKS)

    def _explore(self) -> Stop:
        last_gain = inf
        with ThreadPoolExecutor(1) as thinker:
            while not (stop := self._reason_to_stop()):
                started, tried = time.monotonic(), int(self._known.readings.sum())
                thought: Future[Proposal] = thinker.submit(self._think(self._round_size()))
                thought.add_done_callback(lambda _, since=started: self._thought_since(since))  # type: ignore[misc]
                while self._overlaps and not thought.done() and self._grant(self._exploring_ends()):
                    pass
                picks, self._gains_left = thought.result()
                self._tell(gain := self.gain_left or 0.0)
                if self._budget == Budget() and self._is_settled(gain, last_gain):
                    return Stop.SETTLED
                last_gain = gain
                self._wish(self._due() + self._affordable(picks[~self._known.tried[picks]]))
                if not self._wishes:
                    return Stop.EXHAUSTED
                # The model thinks again once there is news; without overlap, when all is done.
                news = tried + max(len(self._space.layers) // 4, 4) if self._overlaps else inf
                while self._known.readings.sum() < news and self._grant(self._exploring_ends()):
                    pass
                if self._known.readings.sum() == tried and self._wishes:  # only stalled builds
                    self._abandon()
        return stop

    def _is_settled(self, gain: float, last_gain: float) -> bool:
        enough, known = self._enough(), self._known
        if not self._measurer.has_measured:  # an earlier run ended here, by another random draw
            return gain < FLUKE * enough
        if self._is_guided and known.tried.sum() < GUIDED_LOOKS * len(self._space.layers):
            return False
        return gain < enough and last_gain < FLUKE * enough

    def _enough(self) -> float:
        """Nothing is gained by chasing differences that a repeat would not confirm.

        Nor may the last percent take many times as long as the finals, which every run needs.
        """
        noise = noise_of_one_experiment(self._measurer.session.setup.device)
        spent = (time.monotonic() - self._started) / self._closing_s() if self._is_priced else 0
        dear = min(SETTLED * spent, SETTLED_IF_DEAR)
        return max(SETTLED, dear, self._known.disturbance.scatter, noise / 2)

    def _thought_since(self, started: float) -> None:
        self._thinking_s = time.monotonic() - started

    def _reason_to_stop(self) -> Stop | None:
        if not self._has_a_time() or not self._is_open().any():
            return Stop.EXHAUSTED
        if not self._left():
            return Stop.SHARE
        return Stop.TIME if self._is_late() else None

    def _think(self, count: int) -> Callable[[], Proposal]:
        """Takes what is known now, for another thread to work on."""
        measurer, best, prices = self._measurer, self._best(), None
        if self._is_priced:
            prices = Prices(measurer.overhead_s, np.where(measurer.is_built, 0, measurer.build_s))
        weights = self._stakes.weights(best, self._gains_left)
        known = self._known.lessons(), best, self._is_open(), weights
        return partial(self._explorer.propose, *known, count, prices)

    def _affordable(self, picks: Indices) -> list[Wish]:
        """As many as keep the device and the builders busy until the model has thought again."""
        wishes = self._first_looks(picks)
        if not self._is_priced:
            return wishes
        measurer, building = self._measurer, self._measurer.runner.building()
        horizon_s = max(HORIZON * self._thinking_s, 2 * building.seconds)
        horizon_s = min(horizon_s, max(self._exploring_ends() - time.monotonic(), 0) / 2)
        least = max(len(self._space.layers) // 4, 4) if not building.seconds else 1
        measurer.note_cached(picks.tolist())
        is_built, kept = measurer.is_built, list[Wish]()
        device_s = builders_s = 0.0
        for wish in wishes:
            family = measurer.families[wish.candidate]
            has_room = device_s < horizon_s and (is_built[family] or builders_s < horizon_s)
            if has_room or len(kept) < least:
                kept.append(wish)
                device_s += wish.seconds
                builders_s += (
                    0 if is_built[family] else building.seconds / max(building.builders, 1)
                )
                is_built[family] = True
        return kept

    def _wish(self, wishes: list[Wish]) -> None:
        """They replace the earlier ones, but for what is owed."""
        untried = {candidate for candidate in self._owed if not self._known.tried[candidate]}
        owed = [wish for wish in self._wishes if wish.candidate in untried]
        self._wishes = owed + [wish for wish in wishes if wish not in owed]
        self._measurer.order([wish.request for wish in self._wishes])

    def _grant(self, deadline: float, most: float = inf) -> bool:
        """Times some wishes, or waits briefly for their builds. False if there is no more to do."""
        if not self._wishes or time.monotonic() >= deadline:
            return False
        is_building = self._measurer.runner.building().pending
        are_ready = self._measurer.are_ready([wish.request for wish in self._wishes])
        if not any(are_ready):
            is_first = not self._has_a_time()
            return self._measurer.wait_for_builds(deadline, is_first) or bool(is_building)
        batch, self._wishes, wishes = list[Request](), [], self._wishes
        room_s = self._thinking_s if self._overlaps else inf
        for wish, is_ready in zip(wishes, are_ready, strict=True):
            if is_ready and room_s > 0 and len(batch) < most:
                batch.append(wish.request)
                room_s -= wish.seconds
            else:
                self._wishes.append(wish)
        self._measurer.time(batch, deadline)
        return True

    def _abandon(self) -> None:
        families = self._measurer.families
        self._stalled |= np.isin(families, families[[wish.candidate for wish in self._wishes]])

    def _due(self) -> list[Wish]:
        """What is known already, but not well enough."""
        measurer = self._measurer
        ahead = self._known.ahead(CLEAR_LEAD).tolist()
        due = [Wish(candidate, measurer.full(candidate), 0) for candidate in ahead]
        due += (Wish(each, measurer.repeat(each), 0) for each in self._doubted().tolist())
        return due + self._probes(PROBES_A_ROUND * (self._known.disturbance.readings > 1))

    def _doubted(self) -> Indices:
        doubted = self._known.doubted()
        return doubted if self._measurer.capabilities.repeats else doubted[:0]

    def _probes(self, count: int) -> list[Wish]:
        """Repeats of two middling layers' leaders. The quickest would show only launch jitter."""
        timed = self._known.fastest(self._known.full, 1)
        if not self._measurer.capabilities.repeats or not len(timed):
            return []
        usual = timed[np.argsort(self._known.full[timed])[(len(timed) - 1) // 2 :][:2]].tolist()
        return [Wish(c, self._measurer.repeat(c), 0) for c in islice(cycle(usual), max(count, 0))]

    def _first_looks(self, picks: Indices) -> list[Wish]:
        predicted, best = self._explorer.predicted[picks], self._best()[self._space.layer_of[picks]]
        guesses = np.where(np.isnan(predicted), best, predicted)
        requests = [*map(self._measurer.first_look, picks.tolist(), guesses.tolist())]
        seconds = self._measurer.timing_seconds(requests, guesses)
        return [*map(Wish, picks.tolist(), requests, seconds.tolist())]

    def _close(self) -> None:
        measurer, known = self._measurer, self._known
        measurer.order(())
        self._confirm(self._space.defaults)
        self._confirm([*measurer.old_winners])
        for most in (1, 2, 4):
            self._clear_doubts()
            self._confirm(known.contenders(most).tolist())
        self._clear_doubts()
        if measurer.capabilities.repeats:
            weights = self._stakes.shares(self._best()).max(axis=0)
            hold_finals(measurer, weights, self._thorough, self._left(), self._deadline)

    def _clear_doubts(self) -> None:
        for _ in range(self._known.disturbance.readings + 1):
            repeats = [*map(self._measurer.repeat, self._doubted().tolist())]
            self._measurer.measure(repeats, self._halfway())

    def _confirm(self, candidates: list[int]) -> None:
        known = self._known
        due = (
            c for c in self._heaviest_first(candidates) if not (c in known.pins or known.failed[c])
        )
        self._measurer.measure([*map(self._measurer.full, due)], self._halfway())

    def _heaviest_first(self, candidates: list[int]) -> list[int]:
        space = self._space
        return sorted(candidates, key=lambda each: -stake(space.layers[space.layer_of[each]]))

    def _tell(self, gain: float) -> None:
        tried, spent_s = int(self._known.tried.sum()), time.monotonic() - self._started
        log.debug(
            "%.2f s: %d measured; %.2f s of modelling expects that up to %.1f%% is left to gain",
            *(spent_s, tried, self._thinking_s, 100 * gain),
        )
        if not OUTLOOK.is_watched:
            return
        # What is left to gain falls about exponentially.
        goal = self._enough()
        settled = logarithm(max(gain, goal)) / logarithm(goal) if self._budget == Budget() else 0
        explored = max(settled, tried / self._allowed)
        OUTLOOK.tell(*self._times_so_far(), (1 - CLOSING_SHARE / 2) * explored)

    def _times_so_far(self) -> tuple[float, float]:
        """With ACL's choices and with the leaders, by full measurements alone."""
        full, defaults = self._known.full, np.array(self._space.defaults, np.intp)
        timed = defaults[~np.isnan(full[defaults])]
        layers = self._space.layer_of[timed]
        counts = np.array([self._space.layers[layer].count for layer in layers.tolist()])
        return counts @ np.exp(full[timed]), counts @ np.exp(self._known.least(full)[layers])

    def _exploring_ends(self) -> float:
        if self._deadline == inf or not self._measurer.capabilities.repeats:
            return self._deadline
        return self._deadline - min(self._closing_s(), CLOSING_SHARE * self._limit_s)

    def _closing_s(self) -> float:
        best = self._best()
        launches_s = CLOSING_LAUNCHES * np.exp(best[np.isfinite(best)]).sum() / 1e6
        requests_s = CLOSING_REQUESTS * len(best) * self._measurer.overhead_s
        builds_s = (FINALISTS + 1) * (~self._measurer.is_exact).sum() * self._measurer.build_s
        return float(launches_s + requests_s + builds_s)

    def _is_late(self) -> bool:
        return time.monotonic() >= self._exploring_ends()

    def _halfway(self) -> float:
        """To the deadline, so that later steps have time too."""
        return (time.monotonic() + self._deadline) / 2

    def _round_size(self) -> int:
        growth = MOST_GROWTH if self._is_priced else GROWTH
        least = 8 * self._measurer.runner.building().builders * self._is_priced
        size = max(len(self._space.layers) // 4, 4, least, int(growth * self._known.tried.sum()))
        return min(size, self._left())

    def _left(self) -> int:
        return max(self._allowed - int(self._known.tried.sum()), 0)

    def _best(self) -> Floats:
        return self._known.least(self._known.times())

    def _has_a_time(self) -> bool:
        return bool((self._known.tried & ~self._known.failed).any())

    def _is_open(self) -> Flags:
        """A copy launches the same kernel, so it is a repeat, which the finals do better."""
        is_copy = self._explorer.is_copy & self._measurer.capabilities.repeats
        return self._known.is_open() & ~is_copy & ~self._stalled
