"""What a measurement is expected to gain, in log time: 0.01 is about 1%."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from gemm_tuner.problem.features import Floats, Indices

DRAWS = 100
# Kernel times have cliffs, so now and then a prediction is wrong by far more than its spread.
SURPRISE, SURPRISE_CHANCE = 2.5, 0.1


def expected_gain(lead: Floats, spread: Floats) -> Floats:
    """`lead` is how far the predicted log time lies below the best one known."""
    spreads = np.maximum(spread, 1e-9) * [[1], [SURPRISE]]  # the model can be sure of a candidate
    score = lead / spreads
    gains = lead * ndtr(score) + spreads * np.exp(-(score**2) / 2) / np.sqrt(2 * np.pi)
    return np.asarray([1 - SURPRISE_CHANCE, SURPRISE_CHANCE] @ gains)


class Shortlist(NamedTuple):
    """Some layers' most promising candidates, layer by layer, and the joint belief about them."""

    candidates: Indices
    layers: Indices
    lead: Floats
    covariance: Floats

    def total_gains(self, rng: np.random.Generator) -> Floats:
        """Draws, a row each, of what measuring them all would gain on each layer."""
        gains = []
        for layer in dict.fromkeys(self.layers.tolist()):
            own = np.flatnonzero(self.layers == layer)
            variances, axes = np.linalg.eigh(self.covariance[np.ix_(own, own)])
            draws = rng.standard_normal((DRAWS, len(own))) * np.sqrt(np.abs(variances))
            draws[rng.permutation(DRAWS)[: int(SURPRISE_CHANCE * DRAWS)]] *= SURPRISE
            gains.append((self.lead[own] + draws @ axes.T).max(axis=1, initial=0))
        return np.transpose(gains)

    def in_turn(self, worth: Floats, count: int) -> tuple[Indices, Floats]:
        """The best few with their gains times `worth`, each as if those before were measured.

        Without that, a round would spend itself on near copies of one guess.
        """
        lead, variance, worth = self.lead.copy(), self.covariance.diagonal().copy(), worth.copy()
        count = min(count, len(lead))
        places, values = np.zeros(count, np.intp), np.zeros(count)
        explained = np.zeros((count, len(lead)))
        for turn in range(count):
            gain = expected_gain(lead, np.sqrt(np.maximum(variance, 1e-8)))
            value = (gain + 1e-12) * worth
            places[turn] = place = value.argmax()
            values[turn], worth[place] = value[place], -1
            column = self.covariance[place] - explained[:turn, place] @ explained[:turn]
            explained[turn] = column / np.sqrt(max(column[place], 1e-6))
            variance -= explained[turn] ** 2
            lead[self.layers == self.layers[place]] -= gain[place]
        return self.candidates[places], np.minimum.accumulate(values)
