"""Proposes the candidates to measure next. It sees only arrays, with one entry a candidate."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np
from joblib import cpu_count

from gemm_tuner.problem.features import Features, Flags, Floats, Floats32, Indices
from gemm_tuner.search.acquisition import DRAWS, Shortlist, expected_gain
from gemm_tuner.search.predictor import Predictor

# Each round predicts a layer's most promising candidates again, and its longest unvisited ones.
PROMISING, REVISITED = 32, 32
PREDICTIONS_A_ROUND = 6000  # a small job can afford to revisit more
SHORTLIST = 16
# With fewer measurements than this, the model has often not met the best kind of config, and does
# not know it. With many more, its allowance for surprises proves too high.
DOUBT, LEAST_CAUTION = 220, 0.6
ANOTHER_BUILD = 0.03  # is worth it for a first look that the guide expects to be so much faster
THREADS = 6  # more only wait for the interpreter


class Prices(NamedTuple):
    """What measuring costs beside the launch itself."""

    request_s: float
    build_s: Floats  # for each family; 0 once it is built


class Proposal(NamedTuple):
    candidates: Indices  # best first
    gains_left: Floats  # draws, a row each, of what all further measuring would gain on each layer


class Explorer:
    def __init__(
        self, features: Features, families: Indices, seed: int, guide: Floats32 | None = None
    ) -> None:
        self._layer_of = layer_of = features.layer_of
        self._families = families
        self._weights = np.ones(len(features.log_work))
        self._starts = np.searchsorted(layer_of, np.arange(len(self._weights) + 1))
        self._rng = np.random.default_rng(seed)
        self._model = Predictor(features, guide, self._rng)
        self._original = _first_equal_rows(features)
        self._gain = 1e-9 * np.exp(-self._model.expected)  # so that the first round looks there
        self._visited = self._rng.random(len(layer_of)) - 1  # the round of the last prediction
        self._round, self._threads = 0, min(THREADS, cpu_count())
        self._predicted = np.full(len(layer_of), np.nan)  # log times

    @property
    def is_copy(self) -> Flags:
        """Candidates that launch the same kernel as an earlier one, as any m0 does where M = 1."""
        return np.asarray(self._original != np.arange(len(self._original)))

    @property
    def predicted(self) -> Floats:
        """The latest predictions of log time; NaN where there has been none."""
        return np.asarray(self._predicted[self._original])

    def favourites(self, is_open: Flags, layers: Indices, is_built: Flags, builds: int) -> Indices:
        """The guide's first choice on these layers, which may take so many more builds."""
        is_new, is_built, picks = self._distinct(is_open), is_built.copy(), []
        for layer in layers:
            options = self._of_layer(layer, is_new)
            lacks_build = ~is_built[self._families[options]]
            behind = self._model.expected[options] + ANOTHER_BUILD * lacks_build
            if len(ranked := np.lexsort((behind, lacks_build & (builds <= 0)))):
                picks.append(pick := options[ranked[0]])
                builds -= lacks_build[ranked[0]]
                is_built[self._families[pick]] = True
        return np.array(picks, dtype=np.intp)

    def scatter(self, is_open: Flags, counts: Indices, most_families: int) -> Indices:
        """`counts[layer]` candidates for each layer, spread evenly over a few random families."""
        sizes = np.bincount(self._families)
        # Large families come first, since their builds serve the most candidates.
        rank = np.argsort(np.argsort(self._rng.exponential(1 / sizes**2.0)))
        turns = np.where(rank < most_families, 0, counts.sum()) + rank / len(rank)
        is_new = self._distinct(is_open)
        picks = []
        for turn in range(counts.max(initial=0)):
            for layer in self._rng.permutation(np.flatnonzero(counts > turn)):
                if len(options := self._rng.permutation(self._of_layer(layer, is_new))):
                    picks.append(pick := options[turns[self._families[options]].argmin()])
                    turns[self._families[pick]] += rank[self._families[pick]] < most_families
                    is_new[pick] = False
        return np.array(picks, dtype=np.intp)

    def propose(
        self,
        log_times: Floats,
        best: Floats,
        is_open: Flags,
        weights: Floats,
        count: int,
        prices: Prices | None,
    ) -> Proposal:
        """`log_times` is NaN where unknown, and `best` is infinite for a layer with no time."""
        known = np.flatnonzero(~np.isnan(log_times))
        self._round, self._weights = self._round + 1, weights
        is_open = is_open & np.isfinite(best)[self._layer_of]
        is_new = self._distinct(is_open)
        draws = np.zeros((DRAWS, len(best)))
        if not is_new.any():
            return Proposal(np.flatnonzero(is_new), draws)
        self._model.learn(known, log_times[known], best)
        self._gain[~is_new] = 0
        layers = np.unique(self._layer_of[is_new])
        survey = partial(self._survey, is_new, best, self._worth(best, prices))
        groups = self._model.groups(layers)
        with ThreadPoolExecutor(self._threads) as threads:
            lists = [*threads.map(survey, groups)]

        worth, depth = self._worth(best, prices), 2 * count / len(layers)
        turns = []
        for group, each in zip(groups, lists, strict=True):
            turns.append(each.in_turn(worth[each.candidates], min(ceil(depth * len(group)), count)))
            draws[:, group] = each.total_gains(self._rng)
        candidates, values = map(np.concatenate, zip(*turns, strict=True))
        order = np.argsort(-values, kind="stable")
        caution = max((DOUBT / len(known)) ** 2, LEAST_CAUTION)
        return Proposal(candidates[order[:count]], caution * draws)

    def _survey(self, is_new: Flags, best: Floats, worth: Floats, group: Indices) -> Shortlist:
        fit, points, trend = self._model.around(group), self._model.points, self._model.trend
        due = [self._due(self._of_layer(layer, is_new)) for layer in group]
        candidates = np.concatenate(due)
        mean, spread = fit.each(points.at(candidates))
        mean += trend[candidates]
        self._predicted[candidates], self._visited[candidates] = mean, self._round
        self._gain[candidates] = expected_gain(best[self._layer_of[candidates]] - mean, spread)
        short = np.concatenate([self._shortlist(each, worth) for each in due])
        (mean, covariance), layers = fit.jointly(points.at(short)), self._layer_of[short]
        return Shortlist(short, layers, best[layers] - trend[short] - mean, covariance)

    def _shortlist(self, options: Indices, worth: Floats) -> Indices:
        """The best value, and the most gain at any price, without which we would stop too soon."""
        gain = self._gain[options]
        ranks = (np.argsort(np.argsort(-each)) for each in (gain, gain * worth[options]))
        return np.asarray(options[np.argsort(np.minimum(*ranks), kind="stable")[:SHORTLIST]])

    def _due(self, options: Indices) -> Indices:
        options = options[np.argsort(-self._gain[options], kind="stable")]
        rest = options[PROMISING:]
        count = max(REVISITED, PREDICTIONS_A_ROUND // len(self._weights))
        stale = rest[np.argsort(self._visited[rest], kind="stable")[:count]]
        return np.concatenate([options[:PROMISING], stale])

    def _worth(self, best: Floats, prices: Prices | None) -> Floats:
        """What turns each candidate's expected gain into its priority."""
        worth: Floats = self._weights[self._layer_of]
        if prices is None:
            return worth
        gain = worth * self._gain + 1e-12
        usual = np.nan_to_num(best, posinf=0)[self._layer_of]
        guess = np.where(np.isnan(self._predicted), usual, self._predicted)
        run = prices.request_s + np.exp(guess) / 1e6
        # A large layer is dear to time, but also matters more to the network: meet halfway.
        run = np.sqrt(run * np.median(run))
        # A build serves its whole family, so each member pays by its share of the family's gain.
        share = gain / np.bincount(self._families, gain)[self._families]
        return np.asarray(worth / (run + prices.build_s[self._families] * share))

    def _distinct(self, is_open: Flags) -> Flags:
        """Open candidates, but only one at a time of those that launch the same kernel."""
        options = np.flatnonzero(is_open)
        first = np.full(len(is_open), len(is_open))
        np.minimum.at(first, self._original[options], options)
        return np.asarray(first[self._original] == np.arange(len(is_open)))

    def _of_layer(self, layer: int, among: Flags) -> Indices:
        start, end = self._starts[layer : layer + 2]
        return np.asarray(start + np.flatnonzero(among[start:end]))


def _first_equal_rows(features: Features) -> Indices:
    mix = np.random.default_rng(0).random(features.values.shape[1])
    keys = features.layer_of + 1j * (features.values * mix).sum(axis=1)
    _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return np.asarray(firsts[inverse])
