"""Predicts log times with Gaussian processes, each fitted around a few similar layers.

Local fits keep the cost in proportion to the number of layers, where one fit would be cubic.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular
from scipy.spatial.distance import cdist

from gemm_tuner.problem.features import Features, Floats, Floats32, Indices
from gemm_tuner.search.covariance import Covariance, CovarianceLearner

NEIGHBOURS = 600  # measurements in one fit
GROUP_LAYERS = 28  # layers that share a fit, unless their own measurements would half fill it
LEARNING_BLOCK = 200
FIRST_STEPS, STEPS_A_ROUND = 40, 10


class LocalFit(NamedTuple):
    """A Gaussian process's posterior. Single precision is enough for it, and twice as fast."""

    covariance: Covariance
    known: Floats32  # the measured points
    factor: Floats32  # Cholesky's, of their covariance
    weights: Floats
    points: Floats32
    trend: Floats  # for each layer
    layer_of: Indices

    def predict(self, candidates: Indices, *, jointly: bool = False) -> tuple[Floats, Floats]:
        """Means, with standard deviations or, `jointly`, with the covariance matrix."""
        points = self.points[candidates]
        across = self.covariance.between(points, self.known)
        mean = across @ self.weights + self.trend[self.layer_of[candidates]]
        explained = solve_triangular(self.factor, across.T, lower=True, check_finite=False)
        if jointly:
            return mean, self.covariance.within(points) - explained.T @ explained
        variance = self.covariance.variance(points) - np.einsum("ij,ij->j", explained, explained)
        return mean, np.sqrt(variance.clip(0))  # rounding can take a tiny one below zero

    def noise(self, candidates: Indices) -> Floats:
        """The part of each prediction's variance that no other measurement explains."""
        return self.covariance.noise(self.points[candidates])


class Predictor:
    def __init__(self, features: Features, layer_of: Indices, rng: np.random.Generator) -> None:
        self._points, self._layer_of, self._rng = features.values, layer_of, rng
        self._log_work = features.log_work
        self._firsts = np.unique(layer_of, return_index=True)[1]
        self._learner = CovarianceLearner(features.kinds)

    def learn(self, candidates: Indices, log_times: Floats) -> None:
        """Takes all that is known, and carries on learning the covariance."""
        order = np.argsort(log_times)  # where a fit cannot take them all, the fast ones matter
        self._known, log_times = candidates[order], log_times[order]
        self._known_layers = self._layer_of[self._known]
        work = self._log_work - self._log_work[self._known_layers].mean()
        known_work = work[self._known_layers]
        slope = known_work @ log_times / (known_work @ known_work + 1)
        self._trend = log_times.mean() + slope * work
        self._targets = log_times - self._trend[self._known_layers]
        self._positions = self._learner.layer_positions(self._points[self._firsts])
        for _ in range(STEPS_A_ROUND if self._learner.steps else FIRST_STEPS):
            block = self._nearest(self._rng.choice(self._known_layers, 1), LEARNING_BLOCK)
            points = self._points[self._known[block]]
            self._learner.step(points, self._targets[block], len(block) / len(order))

    def groups(self, layers: Indices) -> list[Indices]:
        """Halves the layers along their widest direction until each part can share a fit."""
        counts = np.bincount(self._known_layers, minlength=len(self._firsts))

        def split(part: Indices) -> list[Indices]:
            is_small = len(part) <= GROUP_LAYERS and counts[part].sum() <= NEIGHBOURS * 0.6
            if is_small or len(part) == 1:
                return [part]
            positions = self._positions[part]
            part = part[np.argsort(positions[:, positions.var(axis=0).argmax()], kind="stable")]
            return split(part[: len(part) // 2]) + split(part[len(part) // 2 :])

        return split(layers)

    def around(self, layers: Indices) -> LocalFit:
        block = self._nearest(layers, NEIGHBOURS)
        covariance, known = self._learner.covariance, self._points[self._known[block]]
        factor = cholesky(covariance.within(known), lower=True, check_finite=False)
        weights = cho_solve((factor, True), self._targets[block], check_finite=False)
        fitted = covariance, known, factor.astype(np.float32), weights
        return LocalFit(*fitted, self._points, self._trend, self._layer_of)

    def _nearest(self, layers: Indices, count: int) -> Indices:
        distance = cdist(self._positions[layers], self._positions, "sqeuclidean").min(axis=0)
        distance[layers] = -1
        return np.argsort(distance[self._known_layers], kind="stable")[:count]
