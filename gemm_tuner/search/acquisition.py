"""What a measurement is expected to gain, in log time: 0.01 is about 1%."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from gemm_tuner.problem.features import Floats, Indices

DRAWS = 64
# Kernel times have cliffs, so now and then a prediction is wrong by far more than its spread.
SURPRISE, SURPRISE_CHANCE = 2.5, 0.1


def expected_gain(lead: Floats, spread: Floats) -> Floats:
    """`lead` is how far the predicted log time lies below the best one known."""
    usual, surprising = (_normal_gain(lead, spread * each) for each in (1, SURPRISE))
    return usual + SURPRISE_CHANCE * (surprising - usual)


def _normal_gain(lead: Floats, spread: Floats) -> Floats:
    spread = np.maximum(spread, 1e-9)  # the model can be sure of a candidate
    score = lead / spread
    return np.asarray(lead * ndtr(score) + spread * np.exp(-(score**2) / 2) / np.sqrt(2 * np.pi))


class Shortlist(NamedTuple):
    """One layer's most promising candidates, and the joint belief about them."""

    candidates: Indices
    lead: Floats
    covariance: Floats
    noise: Floats  # its part of the covariance's diagonal

    def total_gain(self, rng: np.random.Generator) -> float:
        """What measuring them all would gain. A lucky draw of the noise is no gain."""
        variances, axes = np.linalg.eigh(self.covariance - np.diag(self.noise))
        draws = rng.standard_normal((DRAWS, len(self.lead))) * np.sqrt(np.abs(variances))
        draws[: int(SURPRISE_CHANCE * DRAWS)] *= SURPRISE
        return float((self.lead + draws @ axes.T).max(axis=1, initial=0).mean())

    def in_turn(self, worth: Floats, count: int) -> tuple[Indices, Floats]:
        """The best few with their gains times `worth`, each as if those before were measured.

        Without that, a round would spend itself on near copies of one guess.
        """
        lead, covariance = self.lead.copy(), self.covariance.copy()
        places: list[int] = []
        values = []
        for _ in range(min(count, len(lead))):
            gain = expected_gain(lead, np.sqrt(np.maximum(covariance.diagonal(), 1e-8)))
            value = gain * worth
            value[places] = -1
            places.append(place := int(value.argmax()))
            values.append(value[place])
            column = covariance[place]
            covariance = covariance - np.outer(column, column) / max(column[place], 1e-8)
            lead -= gain[place]
        return self.candidates[places], np.minimum.accumulate(values)
