"""Proposes the candidates to measure next. It sees only arrays, with one entry a candidate."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
from joblib import cpu_count

from gemm_tuner.problem.features import Features, Flags, Floats, Indices
from gemm_tuner.search.acquisition import Shortlist, expected_gain
from gemm_tuner.search.predictor import Predictor

# Each round predicts a layer's most promising candidates again, and its longest unvisited ones.
PROMISING, REVISITED = 32, 32
PREDICTIONS_A_ROUND = 6000  # a small job can afford to revisit more
SHORTLIST = 16
# The expected gain allows for surprises. It proves about right after this many measurements, in all
# and for each layer: too low before, and ever more too high after.
DOUBT, DOUBT_A_LAYER, LEAST_CAUTION = 200, 2.5, 0.15
THREADS = 6  # more only wait for the interpreter


class Prices(NamedTuple):
    """What measuring costs beside the launch itself."""

    request_s: float
    build_s: Floats  # for each family; 0 once it is built


class Proposal(NamedTuple):
    candidates: Indices  # best first
    gains_left: Floats  # for each layer, what all further measuring is expected to gain


class Explorer:
    def __init__(self, features: Features, layer_of: Indices, families: Indices, seed: int) -> None:
        self._layer_of, self._families = layer_of, families
        self._weights = np.ones(len(features.log_work))
        self._starts = np.searchsorted(layer_of, np.arange(len(self._weights) + 1))
        self._rng = np.random.default_rng(seed)
        self._model = Predictor(features, layer_of, self._rng)
        self._original = _first_equal_rows(features, layer_of)
        self._gain = np.zeros(len(layer_of))
        self._visited = self._rng.random(len(layer_of)) - 1  # the round of the last prediction
        self._round = 0
        self._predicted = np.full(len(layer_of), np.nan)  # log times

    @property
    def is_copy(self) -> Flags:
        """Candidates that launch the same kernel as an earlier one, as any m0 does where M = 1."""
        return np.asarray(self._original != np.arange(len(self._original)))

    @property
    def predicted(self) -> Floats:
        """The latest predictions of log time; NaN where there has been none."""
        return np.asarray(self._predicted[self._original])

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
        if not is_new.any():
            return Proposal(np.flatnonzero(is_new), np.zeros(len(best)))
        self._model.learn(known, log_times[known])
        self._gain[~is_new] = 0
        layers = np.unique(self._layer_of[is_new])
        survey = partial(self._survey, is_new, best, self._worth(best, prices))
        with ThreadPoolExecutor(min(THREADS, cpu_count())) as threads:
            lists = [x for group in threads.map(survey, self._model.groups(layers)) for x in group]

        worth = self._worth(best, prices)
        depth = -(-2 * count // len(lists))
        turns = [each.in_turn(worth[each.candidates], depth) for each in lists]
        candidates, values = map(np.concatenate, zip(*turns, strict=True))
        gains_left = np.zeros(len(best))
        for each in lists:
            gains_left[self._layer_of[each.candidates[0]]] = each.total_gain(self._rng)
        caution = max((DOUBT + DOUBT_A_LAYER * len(self._weights)) / len(known), LEAST_CAUTION)
        order = np.argsort(-values, kind="stable")
        return Proposal(candidates[order[:count]], caution * gains_left)

    def _survey(
        self, is_new: Flags, best: Floats, worth: Floats, group: Indices
    ) -> list[Shortlist]:
        model = self._model.around(group)
        due = [self._due(self._of_layer(layer, is_new)) for layer in group]
        candidates = np.concatenate(due)
        mean, spread = model.predict(candidates)
        self._predicted[candidates], self._visited[candidates] = mean, self._round
        self._gain[candidates] = expected_gain(best[self._layer_of[candidates]] - mean, spread)
        short = [self._shortlist(each, worth) for each in due]
        mean, covariance = model.predict(np.concatenate(short), jointly=True)
        ends = np.cumsum([len(each) for each in short])
        parts = [slice(end - len(each), end) for each, end in zip(short, ends, strict=True)]
        return [
            Shortlist(
                each, best[layer] - mean[part], covariance[part, part].copy(), model.noise(each)
            )
            for layer, each, part in zip(group, short, parts, strict=True)
        ]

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


def _first_equal_rows(features: Features, layer_of: Indices) -> Indices:
    mix = np.random.default_rng(0).random(features.values.shape[1])
    keys = layer_of + 1j * (features.values * mix).sum(axis=1)
    _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return np.asarray(firsts[inverse])
