"""One search: time ACL's choices, spread out, follow the model, and hold the finals.

It is a pipeline. While the model thinks, the device times what has been built, and the builders
work on what the model last asked for.
"""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle, islice
from math import inf

import numpy as np

from gemm_tuner.journal.effort import Stop
from gemm_tuner.problem.experiment import Layer
from gemm_tuner.problem.features import Flags, Indices
from gemm_tuner.search.agenda import Agenda, Errand
from gemm_tuner.search.budget import Budget
from gemm_tuner.search.candidates import stake
from gemm_tuner.search.explorer import Explorer, Prices, Proposal
from gemm_tuner.search.finals import hold_finals
from gemm_tuner.search.guide import guide
from gemm_tuner.search.measurer import Measurer
from gemm_tuner.search.stopping import Stopping

FIRST_LOOKS = 16  # random candidates in all, and at least one for each layer
OPENING_FAMILIES, OPENING_SHARE = 8, 0.2  # their least builds, and their most of a time budget
LEAST_OPENING_S = 1.5  # even the shortest budget compares something with ACL's choice
FIRST_TIME_S = 30  # past the deadline, we give up on a device that has timed nothing
EARLY_THOROUGH = 8  # so many of ACL's choices get all their local sizes at once
OPENING_TRIES = 1, 4, 4, 4  # on a layer where nothing has run
PROBES, PROBES_A_ROUND = 16, 2  # repeats, which show how often a reading is disturbed
GROWTH, MOST_GROWTH = 0.1, 0.6  # a round's size, as a share of what has been measured
HORIZON = 3  # builders and device get so many times as much to do as the model takes to think
CLEAR_LEAD = 0.1  # mid-search, only such a lead earns a full measurement


class Search:
    def __init__(
        self, measurer: Measurer, listed: Sequence[Layer], budget: Budget, seed: int, limit_s: float
    ) -> None:
        """`listed` are the networks' layers. `limit_s` is the time that it may take."""
        self._measurer, self._known = measurer, measurer.known
        self._space = space = measurer.space
        self._budget, self.stopping = budget, Stopping(measurer, listed, budget, limit_s)
        owed = dict.fromkeys((*space.defaults, *measurer.old_winners))
        self._owed = self._heaviest_first([*owed])
        self._agenda = Agenda(measurer, self._owed)
        # They are built while the model is made.
        measurer.order([measurer.full(c) for c in self._owed if not self._known.tried[c]])
        expected = guide(space, measurer.prior, seed)
        self.stopping.is_guided = expected is not None
        self._explorer = Explorer(space.features(), measurer.families, seed, expected)
        # On a CPU, thinking would disturb the timing.
        self._overlaps = self.stopping.is_priced and measurer.session.setup.device.is_gpu
        self._thorough: set[int] = set()  # have had all of the local sizes
        self._least_round = max(len(space.layers) // 4, 4)
        self._note_thinking(0.1)

    def run(self) -> Stop:
        self._open()
        stop = self._explore()
        self._close()
        is_due = stop is Stop.SHARE or (stop is Stop.TIME and self.stopping.gains_left is None)
        if is_due and self._known.has_a_time():
            self.stopping.gains_left = self._think(1)().gains_left
        return stop

    def _open(self) -> None:
        """What is owed, and a first look at every layer. However short the time, something runs."""
        measurer, known, layers = self._measurer, self._known, len(self._space.layers)
        owed, defaults = [c for c in self._owed if not known.tried[c]], {*self._space.defaults}
        thorough = [c for c in owed if c in defaults]
        # A few teach the palette. The rest wait for the finals, which a deadline may cut short.
        spread = thorough[:: -max(len(thorough) // EARLY_THOROUGH, 1)]
        self._thorough.update(
            (spread if self.stopping.limit_s == inf else thorough)[:EARLY_THOROUGH]
        )
        requests = [(measurer.thorough if c in self._thorough else measurer.full)(c) for c in owed]
        families, builders = len(self._space), measurer.runner.building().builders
        if measurer.build_s:
            affordable = OPENING_SHARE * self.stopping.limit_s / measurer.build_s
            families = int(min(max(layers, OPENING_FAMILIES, 3 * builders), affordable + 1))
        looks = max(FIRST_LOOKS // layers, min(2 * builders, families) * 2 // layers, 1)
        picks = self._opening_picks(owed, looks, families)[
            : max(self.stopping.left() - len(owed), 0)
        ]
        errands = [Errand(c, request, 0) for c, request in zip(owed, requests, strict=True)]
        self._agenda.replace(errands + self._first_looks(picks))
        self._time_every_layer(families)
        if not self.stopping.is_late():
            probes = self._probes(PROBES - known.disturbance.repeats)
            measurer.time([errand.request for errand in probes], self.stopping.deadline)

    def _time_every_layer(self, families: int) -> None:
        known, stopping, agenda = self._known, self.stopping, self._agenda
        last_chance = stopping.deadline + FIRST_TIME_S
        for count in OPENING_TRIES:
            while not known.has_a_time() and agenda.grant(last_chance, FIRST_LOOKS):
                pass
            ends = max(stopping.exploring_ends(), stopping.started + LEAST_OPENING_S)
            while not (self._overlaps and self._is_spread()) and agenda.grant(ends):
                pass
            if np.isfinite(known.best()).all() or (known.has_a_time() and stopping.is_late()):
                return
            counts = count * np.isinf(known.best())
            picks = self._explorer.scatter(self._is_open(), counts, families)
            agenda.replace(self._first_looks(picks[: stopping.left()]))

    def _opening_picks(self, owed: list[int], looks: int, families: int) -> Indices:
        """The guide's favourite for each layer. The rest are random, in case it misleads."""
        measurer, known = self._measurer, self._known
        is_open, is_looked_at = self._is_open(), known.tried.copy()
        is_open[owed], is_looked_at[[*measurer.old_winners]] = False, True
        counts, favourites = looks - known.count(is_looked_at), np.zeros(0, np.intp)
        if self.stopping.is_guided:
            is_built = measurer.is_built | (not self.stopping.is_priced)
            is_built[measurer.families[owed]] = True
            due = np.flatnonzero(counts > 0)
            favourites = self._explorer.favourites(is_open, due, is_built, families)
            is_open[favourites] = False
            counts[self._space.layer_of[favourites]] -= 1
            families = max(families - len({*measurer.families[favourites]}), 1)
        return np.append(favourites, self._explorer.scatter(is_open, counts, families))

    def _is_spread(self) -> bool:
        """Whether the model has enough to start on."""
        return bool(np.isfinite(self._known.best()).all() and self._known.tried.sum() > FIRST_LOOKS)

    def _explore(self) -> Stop:
        known, stopping, agenda, last_gain = self._known, self.stopping, self._agenda, inf
        with ThreadPoolExecutor(1) as thinker:
            while not (stop := self._reason_to_stop()):
                tried = int(known.readings.sum())
                thought = thinker.submit(self._timed, self._think(self._round_size()))
                while (
                    self._overlaps
                    and not thought.done()
                    and agenda.grant(stopping.exploring_ends())
                ):
                    pass
                picks, stopping.gains_left = thought.result()
                stopping.tell(gain := stopping.gain_left or 0.0, self._thinking_s)
                if self._budget == Budget() and stopping.is_settled(gain, last_gain):
                    return Stop.SETTLED
                last_gain = gain
                agenda.replace(self._due() + self._affordable(picks[~known.tried[picks]]))
                if not agenda.waiting:
                    return Stop.EXHAUSTED
                # The model thinks again once there is news; without overlap, when all is done.
                news = tried + self._least_round if self._overlaps else inf
                while known.readings.sum() < news and agenda.grant(stopping.exploring_ends()):
                    pass
                if known.readings.sum() == tried and agenda.waiting:  # only stalled builds
                    agenda.abandon()
        return stop

    def _note_thinking(self, seconds: float) -> None:
        self._thinking_s = seconds
        self._agenda.batch_s = seconds if self._overlaps else inf

    def _timed(self, thought: Callable[[], Proposal]) -> Proposal:
        started = time.monotonic()
        proposal = thought()
        self._note_thinking(time.monotonic() - started)
        return proposal

    def _reason_to_stop(self) -> Stop | None:
        if not self._known.has_a_time() or not self._is_open().any():
            return Stop.EXHAUSTED
        if not self.stopping.left():
            return Stop.SHARE
        return Stop.TIME if self.stopping.is_late() else None

    def _think(self, count: int) -> Callable[[], Proposal]:
        """Takes what is known now, for another thread to work on."""
        measurer, best, prices = self._measurer, self._known.best(), None
        if self.stopping.is_priced:
            prices = Prices(measurer.overhead_s, np.where(measurer.is_built, 0, measurer.build_s))
        weights = self.stopping.stakes.weights(best, self.stopping.gains_left)
        known = self._known.for_the_model(), best, self._is_open(), weights
        return partial(self._explorer.propose, *known, count, prices)

    def _affordable(self, picks: Indices) -> list[Errand]:
        """As many as keep the device and the builders busy until the model has thought again."""
        errands = self._first_looks(picks)
        if not self.stopping.is_priced:
            return errands
        measurer, building = self._measurer, self._measurer.runner.building()
        horizon_s = max(HORIZON * self._thinking_s, 2 * building.seconds)
        horizon_s = min(horizon_s, max(self.stopping.exploring_ends() - time.monotonic(), 0) / 2)
        least = self._least_round if not building.seconds else 1
        measurer.note_cached(picks.tolist())
        is_built, build_s, kept = measurer.is_built, measurer.build_s, list[Errand]()
        device_s = builders_s = 0.0
        for errand in errands:
            family = measurer.families[errand.candidate]
            has_room = device_s < horizon_s and (is_built[family] or builders_s < horizon_s)
            if has_room or len(kept) < least:
                kept.append(errand)
                device_s += errand.seconds
                builders_s += 0 if is_built[family] else build_s
                is_built[family] = True
        return kept

    def _due(self) -> list[Errand]:
        """What is known already, but not well enough."""
        measurer = self._measurer
        ahead = self._known.ahead(CLEAR_LEAD).tolist()
        due = [Errand(candidate, measurer.full(candidate), 0) for candidate in ahead]
        due += (Errand(each, measurer.repeat(each), 0) for each in self._doubted().tolist())
        return due + self._probes(PROBES_A_ROUND * (self._known.disturbance.readings > 1))

    def _doubted(self) -> Indices:
        doubted = self._known.doubted()
        return doubted if self._measurer.capabilities.repeats else doubted[:0]

    def _probes(self, count: int) -> list[Errand]:
        """Repeats of two middling layers' leaders. The quickest would show only launch jitter."""
        timed = self._known.fastest(self._known.full, 1)
        if not self._measurer.capabilities.repeats or not len(timed):
            return []
        usual = timed[np.argsort(self._known.full[timed])[(len(timed) - 1) // 2 :][:2]].tolist()
        return [Errand(c, self._measurer.repeat(c), 0) for c in islice(cycle(usual), max(count, 0))]

    def _first_looks(self, picks: Indices) -> list[Errand]:
        predicted = self._explorer.predicted[picks]
        best = self._known.best()[self._space.layer_of[picks]]
        guesses = np.where(np.isnan(predicted), best, predicted)
        requests = [*map(self._measurer.first_look, picks.tolist(), guesses.tolist())]
        seconds = self._measurer.timing_seconds(requests, guesses)
        return [*map(Errand, picks.tolist(), requests, seconds.tolist())]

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
            weights = self.stopping.stakes.shares(self._known.best()).max(axis=0)
            hold_finals(
                measurer, weights, self._thorough, self.stopping.left(), self.stopping.deadline
            )

    def _clear_doubts(self) -> None:
        for _ in range(self._known.disturbance.readings + 1):
            repeats = [*map(self._measurer.repeat, self._doubted().tolist())]
            self._measurer.measure(repeats, self.stopping.halfway())

    def _confirm(self, candidates: list[int]) -> None:
        known = self._known
        due = (
            c for c in self._heaviest_first(candidates) if not (c in known.pins or known.failed[c])
        )
        self._measurer.measure([*map(self._measurer.full, due)], self.stopping.halfway())

    def _heaviest_first(self, candidates: list[int]) -> list[int]:
        space = self._space
        return sorted(candidates, key=lambda each: -stake(space.layers[space.layer_of[each]]))

    def _round_size(self) -> int:
        growth = MOST_GROWTH if self.stopping.is_priced else GROWTH
        least = 8 * self._measurer.runner.building().builders * self.stopping.is_priced
        size = max(self._least_round, least, int(growth * self._known.tried.sum()))
        return min(size, self.stopping.left())

    def _is_open(self) -> Flags:
        """A copy launches the same kernel, so it is a repeat, which the finals do better."""
        is_copy = self._explorer.is_copy & self._measurer.capabilities.repeats
        return self._known.is_open() & ~is_copy & ~self._agenda.stalled
