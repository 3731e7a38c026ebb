"""How far a search has come, and when it should stop exploring."""

import logging
import time
from collections.abc import Sequence
from math import inf
from math import log as logarithm

import numpy as np

from gemm_tuner.journal.effort import Stop
from gemm_tuner.measure.outlook import OUTLOOK
from gemm_tuner.problem.experiment import Layer
from gemm_tuner.problem.features import Flags, Floats
from gemm_tuner.results.noise import noise_of_one_experiment
from gemm_tuner.search.budget import Budget
from gemm_tuner.search.finals import FINALISTS
from gemm_tuner.search.measurer import Measurer
from gemm_tuner.search.stakes import Stakes

log = logging.getLogger(__name__)

SETTLED, SETTLED_IF_DEAR = 0.01, 0.025  # of a network's time
FLUKE = 2  # the last round's estimate must not have been so many times as high
UNLUCKY = 0.9  # nor may this quantile of it be
LEAST_LOOKS, GUIDED_LOOKS = 8, 5  # for each layer; after fewer, the model is too sure of itself
AMPLE = 0.06  # of the candidates: enough, where layers have few
MUCH_LEFT_IN_A_LAYER, MUCH_LEFT_IN_LAYERS = 0.1, 0.03  # the second is their mean
CLOSING_LAUNCHES, CLOSING_REQUESTS = 250, 20  # for each layer, roughly, after the exploring
CLOSING_SHARE = 0.4  # the most of a time budget that is kept for them


class Stopping:
    def __init__(
        self, measurer: Measurer, listed: Sequence[Layer], budget: Budget, limit_s: float
    ) -> None:
        """`listed` are the networks' layers. `limit_s` is the time that the search may take."""
        self._measurer, self._known, self._space = measurer, measurer.known, measurer.space
        self._budget, self.limit_s, self.started = budget, limit_s, time.monotonic()
        self.deadline = self.started + limit_s
        self.stakes = Stakes(self._space.layers, listed)
        share = 1 if budget.share is None else budget.share
        self._allowed = max(int(share * len(self._space) + 1e-9), 1)
        # Where experiments are counted, or take no time, they all cost the same.
        self.is_priced = measurer.capabilities.takes_time and not budget.share
        self.is_guided = False
        self.gains_left: Floats | None = None  # as the model last proposed

    @property
    def gain_left(self) -> float | None:
        """The share of its time that the least settled network may yet save."""
        if self.gains_left is None:
            return None
        savings = -np.expm1(-self.gains_left) @ self.stakes.shares(self._known.best()).T
        # Where a few layers take a network's time, bad luck on one does not average out.
        unlucky = np.quantile(savings, UNLUCKY, axis=0) / FLUKE
        return float(np.maximum(savings.mean(axis=0), unlucky).max())

    def settled(self, stop: Stop) -> Flags:
        """For each layer, whether its best is unlikely to be far from the best there is."""
        if stop in (Stop.SETTLED, Stop.EXHAUSTED):
            return np.isfinite(self._known.best())
        if self.gains_left is None or stop not in (Stop.SHARE, Stop.TIME):
            return np.zeros(len(self._space.layers), dtype=bool)
        gains = self.gains_left.mean(axis=0)
        is_little_left = (gains < MUCH_LEFT_IN_A_LAYER) & (gains.mean() < MUCH_LEFT_IN_LAYERS)
        return np.asarray(np.isfinite(self._known.best()) & is_little_left)

    def is_settled(self, gain: float, last_gain: float) -> bool:
        enough, known = self._enough(), self._known
        if not self._measurer.has_measured:  # an earlier run ended here, by another random draw
            return gain < FLUKE * enough
        looks = GUIDED_LOOKS if self.is_guided else LEAST_LOOKS
        if known.tried.sum() < min(looks * len(self._space.layers), AMPLE * len(self._space)):
            return False
        return gain < enough and last_gain < FLUKE * enough

    def _enough(self) -> float:
        """Nothing is gained by chasing differences that a repeat would not confirm.

        Nor may the last percent take many times as long as the finals, which every run needs.
        """
        noise = noise_of_one_experiment(self._measurer.session.setup.device)
        spent = (time.monotonic() - self.started) / self._closing_s() if self.is_priced else 0
        dear = min(SETTLED * spent, SETTLED_IF_DEAR)
        return max(SETTLED, dear, self._known.disturbance.scatter, noise / 2)

    def tell(self, gain: float, thinking_s: float) -> None:
        tried, spent_s = int(self._known.tried.sum()), time.monotonic() - self.started
        log.debug(
            "%.2f s: %d measured; %.2f s of modelling expects that up to %.1f%% is left to gain",
            *(spent_s, tried, thinking_s, 100 * gain),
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

    def exploring_ends(self) -> float:
        if self.deadline == inf or not self._measurer.capabilities.repeats:
            return self.deadline
        return self.deadline - min(self._closing_s(), CLOSING_SHARE * self.limit_s)

    def _closing_s(self) -> float:
        best = self._known.best()
        launches_s = CLOSING_LAUNCHES * np.exp(best[np.isfinite(best)]).sum() / 1e6
        requests_s = CLOSING_REQUESTS * len(best) * self._measurer.overhead_s
        builds_s = (FINALISTS + 1) * (~self._measurer.is_exact).sum() * self._measurer.build_s
        return float(launches_s + requests_s + builds_s)

    def is_late(self) -> bool:
        return time.monotonic() >= self.exploring_ends()

    def halfway(self) -> float:
        """To the deadline, so that later steps have time too."""
        return (time.monotonic() + self.deadline) / 2

    def left(self) -> int:
        return max(self._allowed - int(self._known.tried.sum()), 0)
