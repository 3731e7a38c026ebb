"""One device's search: spread out, follow the model, confirm the contenders, hold the finals."""

import logging
import time
from math import expm1, inf

import numpy as np

from gemm_tuner.problem.features import Flags, Floats, Indices
from gemm_tuner.problem.measurement import Request
from gemm_tuner.search.budget import Budget
from gemm_tuner.search.effort import Stop
from gemm_tuner.search.explorer import Explorer, Prices, Proposal
from gemm_tuner.search.finals import FINALISTS, finalists, hold_finals
from gemm_tuner.search.measurer import Measurer
from gemm_tuner.search.single import GUESSES, baseline_experiments, best_singles

log = logging.getLogger(__name__)

FIRST_LOOKS = 16  # random candidates in all, and at least one for each layer
OPENING_FAMILIES, OPENING_SHARE = 8, 0.2  # their least builds, and their most of a time budget
GROWTH, MOST_GROWTH = 0.1, 0.6  # a round's size, as a share of what has been measured
THINKING_TIMES = 4  # between those, a round measures so many times as long as its modelling took
SETTLED, NEARLY_SETTLED = 0.01, 0.015  # this round's estimate and, against a fluke, the last's
CLEAR_LEAD = 0.1  # mid-search, only such a lead earns a full measurement
BASELINE_NEEDS = 30  # a share budget with fewer experiments a layer spends none on the baseline
CLOSING_LAUNCHES, CLOSING_REQUESTS = 60, 12  # for each layer, roughly, after the exploring
CLOSING_SHARE = 0.4  # the most of a time budget that is kept for them
TELLING_S = 10.0


class Search:
    def __init__(self, measurer: Measurer, budget: Budget, seed: int, limit_s: float = inf) -> None:
        """`limit_s` ends a search that the budget would let run on."""
        self._measurer, self._known, self._space = (
            measurer,
            measurer.known,
            (space := measurer.space),
        )
        self._explorer = Explorer(
            space.features(), space.layer_of, measurer.families, space.weights, seed
        )
        self._budget, self._started = budget, time.monotonic()
        self._told = self._started
        self._limit_s = budget.seconds or limit_s
        self._deadline = self._started + self._limit_s
        allowed = len(space) if budget.share is None else int(budget.share * len(space) + 1e-9)
        self._has_baseline = budget.share is None or allowed >= BASELINE_NEEDS * len(space.layers)
        is_reserved = self._has_baseline and allowed < len(space)
        self._allowed = max(allowed - is_reserved * baseline_experiments(len(space.layers)), 1)
        self._allowed_in_all = max(allowed, 1)
        # Where experiments are counted, or cost no time, they all cost the same.
        self._is_time_short = measurer.capabilities.repeats and not budget.share
        self.gain_left: float | None = None  # the latest estimate, as a share of the time

    def run(self) -> Stop:
        self._confirm(self._space.defaults(), inf)
        self._spread()
        stop = self._explore()
        self._close()
        if stop is Stop.SHARE and self.gain_left is None and np.isfinite(self._best()).any():
            self._propose(1)  # only for its estimate
        return stop

    def _spread(self) -> None:
        """First a time for every layer, however short the time budget, so that there is a file."""
        known, layers = self._known, len(self._space.layers)
        # One build for each layer is little beside the whole search, unless time is short.
        families = len(self._space)
        if build_s := self._measurer.build_s:
            affordable = OPENING_SHARE * self._limit_s / build_s
            families = int(min(max(layers, OPENING_FAMILIES), affordable + 1))
        looks = np.full(layers, FIRST_LOOKS // layers)
        if self._limit_s < inf:
            begun = self._begin_as_acl_would()
            looks[begun] = np.maximum(looks[begun], 2)  # the model still needs a random one
        for count in (1, 4, 4, 4):  # again only where nothing has run
            self._scatter(count * np.isinf(self._best()), families, inf)
        self._scatter(looks - known.count(known.tried), families, self._exploring_ends())

    def _begin_as_acl_would(self) -> Indices:
        """A budget may leave a layer with its first candidate. Returns the layers that got one."""
        space, is_open = self._space, self._known.is_open()
        usual = (space.usual(space.layers[x]) for x in np.flatnonzero(np.isinf(self._best())))
        picks = np.array([c for c in usual if c is not None and is_open[c]], np.intp)
        self._look(picks := picks[: self._left()], inf)
        return np.asarray(space.layer_of[picks])

    def _scatter(self, counts: Indices, families: int, deadline: float) -> None:
        if counts.max() > 0:
            picks = self._explorer.scatter(self._is_open(), counts, families)
            self._look(picks[: self._left()], deadline)

    def _look(self, picks: Indices, deadline: float) -> None:
        guesses = self._best()[self._space.layer_of[picks]]
        self._measurer.measure(self._first_looks(picks, guesses), deadline)

    def _explore(self) -> Stop:
        last_gain = inf
        while True:
            if not self._is_open().any():
                return Stop.EXHAUSTED
            if not self._left():
                return Stop.SHARE
            if (started := time.monotonic()) >= self._exploring_ends():
                return Stop.TIME
            if np.isinf(self._best()).all():
                return Stop.EXHAUSTED
            least, most = (self._round_size(growth) for growth in (GROWTH, MOST_GROWTH))
            picks, gain_left = self._propose(most if self._is_time_short else least)
            thinking_s = time.monotonic() - started
            self._tell(thinking_s)
            if not len(picks):
                return Stop.EXHAUSTED
            # If an earlier run has finished, the journal alone must be enough to say so.
            is_steady = last_gain < NEARLY_SETTLED or not self._measurer.has_measured
            if self._budget == Budget() and gain_left < SETTLED and is_steady:
                return Stop.SETTLED
            last_gain = gain_left
            self._measure_round(picks, least, thinking_s)

    def _propose(self, count: int) -> Proposal:
        proposal = self._explorer.propose(
            self._known.lessons(), self._best(), self._is_open(), count, self._prices()
        )
        self.gain_left = -expm1(-proposal.gain_left)
        return proposal

    def _tell(self, thinking_s: float) -> None:
        text = f"{self._known.tried.sum():,} measured; about {self.gain_left:.1%} is left to gain"
        if log.isEnabledFor(logging.DEBUG):
            log.debug("%s, by %.2f s of modelling", text, thinking_s)
        elif time.monotonic() > self._told + TELLING_S:
            self._told = time.monotonic()
            log.info("%s", text)

    def _measure_round(self, picks: Indices, least: int, thinking_s: float) -> None:
        """Where measuring is quicker than thinking, rounds grow; near the deadline, they shrink."""
        measurer, ends = self._measurer, self._exploring_ends()
        guesses = self._explorer.predicted[picks]
        requests = self._first_looks(picks, guesses)
        if self._is_time_short:
            spent_s = measurer.seconds(requests, guesses).cumsum()
            size = max(least, int(spent_s.searchsorted(THINKING_TIMES * thinking_s)))
            in_time = int(spent_s.searchsorted((ends - time.monotonic()) / 2)) + 1
            requests = requests[: min(size, in_time)]
        measurer.measure(
            [*map(measurer.full, self._known.ahead(CLEAR_LEAD).tolist()), *requests], ends
        )

    def _close(self) -> None:
        self._confirm(self._known.contenders(1).tolist(), self._halfway())
        baseline = self._baseline()
        self._confirm(baseline, self._halfway())
        for most in (2, 4):
            self._confirm(self._known.contenders(most).tolist(), self._halfway())
        if not self._measurer.capabilities.repeats:
            return
        entrants = finalists(self._measurer)
        self._confirm(self._within_budget(entrants), self._deadline)
        hold_finals(self._measurer, [*entrants, *baseline], self._deadline)

    def _baseline(self) -> list[int]:
        """What the gain is stated against, which must be timed as well as the winners are."""
        known, defaults = self._known, self._space.defaults()
        if not known.failed[defaults].all() or not self._has_baseline:
            return defaults

        def forecast(candidates: Indices) -> Floats:
            return self._explorer.forecast(known.lessons(), candidates)

        def look(candidates: Indices, guesses: Floats) -> None:
            by_candidate = dict(zip(candidates.tolist(), guesses.tolist(), strict=True))
            new = (c for c in self._within_budget([*by_candidate]) if not known.tried[c])
            requests = [self._measurer.first_look(each, by_candidate[each]) for each in new]
            self._measurer.measure(requests, self._halfway())

        if time.monotonic() >= self._deadline:
            return []
        has_news = self._measurer.has_measured
        return self._within_budget(best_singles(self._space, known, forecast, look, has_news))

    def _confirm(self, candidates: list[int], deadline: float) -> None:
        known = self._known
        due = (c for c in dict.fromkeys(candidates) if not (c in known.pins or known.failed[c]))
        self._measurer.measure([*map(self._measurer.full, due)], deadline)

    def _first_looks(self, picks: Indices, guesses: Floats) -> list[Request]:
        return [*map(self._measurer.first_look, picks.tolist(), guesses.tolist())]

    def _prices(self) -> Prices | None:
        measurer = self._measurer
        if not self._is_time_short:
            return None
        return Prices(measurer.overhead_s, np.where(measurer.is_built(), 0.0, measurer.build_s))

    def _exploring_ends(self) -> float:
        best = self._best()
        launches_s = CLOSING_LAUNCHES * np.exp(best[np.isfinite(best)]).sum() / 1e6
        requests_s = CLOSING_REQUESTS * len(best) * self._measurer.overhead_s
        builds_s = (
            np.where(self._measurer.is_exact, GUESSES, FINALISTS).sum() * self._measurer.build_s
        )
        closing_s = float(launches_s + requests_s + builds_s)
        return self._deadline - min(closing_s, CLOSING_SHARE * self._limit_s)

    def _halfway(self) -> float:
        """To the deadline, so that later steps have time too."""
        return (time.monotonic() + self._deadline) / 2

    def _round_size(self, growth: float) -> int:
        size = max(len(self._space.layers) // 4, 4, int(growth * self._known.tried.sum()))
        return min(size, self._left())

    def _within_budget(self, candidates: list[int]) -> list[int]:
        is_new = ~self._known.tried[candidates]
        fits = is_new.cumsum() <= self._allowed_in_all - self._known.tried.sum()
        return [c for c, is_kept in zip(candidates, fits | ~is_new, strict=True) if is_kept]

    def _left(self) -> int:
        return max(self._allowed - int(self._known.tried.sum()), 0)

    def _best(self) -> Floats:
        return self._known.least(self._known.times())

    def _is_open(self) -> Flags:
        """A copy launches the same kernel, so it is a repeat, which the finals do better."""
        return self._known.is_open() & ~(
            self._explorer.is_copy & self._measurer.capabilities.repeats
        )
