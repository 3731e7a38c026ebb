"""Predicts log times with Gaussian processes, each fitted around a few similar layers.

Local fits keep the cost in proportion to the number of layers, where one fit would be cubic.
"""

import numpy as np

from gemm_tuner.problem.features import Features, Floats, Floats32, Indices
from gemm_tuner.search.covariance import Covariance, CovarianceLearner, Points, whitener_of

NEIGHBOURS = 600  # measurements in one fit
GROUP_LAYERS = 28  # layers that share a fit, unless their own measurements would half fill it
LEARNING_SAMPLE, SAMPLED_FROM = 160, 600
FIRST_STEPS, STEPS_A_ROUND = 30, 8
SQUEEZE = 0.8
CHUNK = 256  # of predictions, so that their matrices stay in the processor's cache


def squeezed(behind: Floats) -> Floats:
    """Log times over the best, with the slow ones drawn together: how slow is no matter."""
    return np.asarray(-np.expm1(-SQUEEZE * behind) / SQUEEZE)


class LocalFit:
    """A Gaussian process's posterior. Single precision is enough for it, and twice as fast."""

    def __init__(self, covariance: Covariance, known: Points, targets: Floats) -> None:
        self.covariance, self._known = covariance, known
        whitener = whitener_of(covariance.within(known))
        self._weights = (whitener.T @ (whitener @ targets)).astype(np.float32)
        self._whitener = whitener.T.astype(np.float32)

    def means(self, points: Points) -> Floats:
        parts = (slice(start, start + CHUNK) for start in range(0, len(points.layers), CHUNK))
        across = (self.covariance.between(points.at(part), self._known) for part in parts)
        return np.concatenate([each @ self._weights for each in across])

    def each(self, points: Points) -> tuple[Floats, Floats]:
        """Means and standard deviations."""
        mean, variance = np.zeros(len(points.layers)), self.covariance.variance(points)
        half = len(self._weights) // 2
        for start in range(0, len(mean), CHUNK):
            part = slice(start, start + CHUNK)
            across = self.covariance.between(points.at(part), self._known)
            mean[part] = across @ self._weights
            # The whitener is triangular, so a quarter of it can be skipped.
            for explained in (
                across[:, :half] @ self._whitener[:half, :half],
                across @ self._whitener[:, half:],
            ):
                variance[part] -= np.einsum("ij,ij->i", explained, explained)
        return mean, np.sqrt(variance.clip(0), dtype=float)  # rounding can take it below zero

    def jointly(self, points: Points) -> tuple[Floats, Floats]:
        """Means, and their covariance."""
        across = self.covariance.between(points, self._known)
        explained = across @ self._whitener
        mean = (across @ self._weights).astype(float)
        return mean, self.covariance.within(points) - explained @ explained.T


class Predictor:
    def __init__(
        self, features: Features, guide: Floats32 | None, rng: np.random.Generator
    ) -> None:
        """`guide` is how far a prior expects each candidate to be behind its layer's best."""
        self.expected = np.zeros(len(features.values), np.float32) if guide is None else guide
        self.points, self._rng = Points.of(features, guide), rng
        self._log_work = features.log_work
        self._firsts = self.points.at(np.unique(features.layer_of, return_index=True)[1])
        self._learner = CovarianceLearner(features.kinds)

    def learn(self, candidates: Indices, log_times: Floats, best: Floats) -> None:
        """Takes all that is known, and carries on learning the covariance."""
        behind = log_times - best[self.points.layers[candidates]]
        order = np.argsort(behind)  # where a fit cannot take them all, the fast ones matter
        self._known = self.points.at(candidates[order])
        layers = self._known.layers
        log_times = best[layers] + squeezed(behind[order]) - self.expected[candidates[order]]
        work = self._log_work - self._log_work[layers].mean()
        slope = work[layers] @ log_times / (work[layers] @ work[layers] + 1)
        levels = log_times.mean() + slope * work
        self.trend = levels[self.points.layers] + self.expected  # the fits predict the rest
        self._targets = log_times - levels[layers]
        self._positions = self._learner.layer_positions(self._firsts)
        for _ in range(STEPS_A_ROUND if self._learner.steps else FIRST_STEPS):
            near = self._nearest(self._rng.choice(layers, 1), SAMPLED_FROM)
            sample = self._rng.permutation(near)[:LEARNING_SAMPLE]
            share = len(sample) / len(order)
            self._learner.step(self._known.at(sample), self._targets[sample], share)

    def groups(self, layers: Indices) -> list[Indices]:
        """Halves the layers along their widest direction until each part can share a fit."""
        counts = np.bincount(self._known.layers, minlength=len(self._positions))

        def split(part: Indices) -> list[Indices]:
            is_small = len(part) <= GROUP_LAYERS and counts[part].sum() <= NEIGHBOURS * 0.6
            if is_small or len(part) == 1:
                return [part]
            positions = self._positions[part]
            if positions.size:
                part = part[np.argsort(positions[:, positions.var(axis=0).argmax()], kind="stable")]
            return split(part[: len(part) // 2]) + split(part[len(part) // 2 :])

        return split(layers)

    def around(self, layers: Indices) -> LocalFit:
        near = self._nearest(layers, NEIGHBOURS)
        return LocalFit(self._learner.covariance, self._known.at(near), self._targets[near])

    def _nearest(self, layers: Indices, count: int) -> Indices:
        offsets = self._positions[layers, None] - self._positions
        distance = np.einsum("ijk,ijk->ij", offsets, offsets).min(axis=0)
        distance[layers] = -1
        return np.argsort(distance[self._known.layers], kind="stable")[:count]
