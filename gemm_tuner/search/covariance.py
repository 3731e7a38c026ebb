"""How alike two candidates' log times are, learned from the measurements so far."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from gemm_tuner.problem.features import FeatureGroup, Floats, Indices

Points = NDArray[np.floating[Any]]

# Three Matérn terms start with different jobs, and learning moves them: a smooth trend in
# everything, what is peculiar to a config, and a layer's general level.
#                           layer config joint
START_RELEVANCE = np.array([[0.2, 0.2, 0.2], [0.1, 0.6, 0.1], [0.5, 0.03, 0.03]])
START_VARIANCES = np.array([0.1, 0.01, 0.1])
START_NOISE = 1e-3  # a variance; it also holds whatever the features cannot explain
NOISE_RANGE = 3e-5, 0.1
SLOPE_UNITS = 0.1, 0.4
PRIOR_PULL = 1.5  # towards the start, in log units; it decides only while there is little data
LEARNING_RATE = 0.25
AVERAGING = 0.05  # predictions use an average of the steps, as each sees only one block


def _matern(a: Points, b: Points) -> tuple[Points, Points]:
    """Matérn 3/2, and the exponential that its gradient needs. In place: this is the hot spot."""
    distance = a @ (-2 * b.T)
    distance += np.einsum("ij,ij->i", a, a)[:, None]
    distance += np.einsum("ij,ij->i", b, b)
    np.sqrt(np.abs(distance, out=distance), out=distance)
    decay = np.negative(distance)
    np.exp(decay, out=decay)
    distance += 1
    distance *= decay
    return distance, decay


class Covariance:
    """A constant, Matérn terms and noise. `logs` holds what is learned, as logarithms.

    Its rows are each term's relevance of each feature, then how the terms' size and the noise vary
    with each feature. Its last column is each term's variance, 0, and the noise's variance.
    """

    def __init__(self, logs: Floats) -> None:
        self.logs = logs

    @property
    def relevance(self) -> Floats:
        return np.exp(self.logs[:-2, :-1])

    @property
    def variances(self) -> Floats:
        return np.exp(self.logs[:-2, -1])

    def _size(self, points: Points) -> Points:
        return np.exp(np.clip(points @ self.logs[-2, :-1].astype(points.dtype), -2, 2))

    def noise(self, points: Points) -> Floats:
        noise: Floats = np.exp(points @ self.logs[-1, :-1] + self.logs[-1, -1])
        return noise.clip(*NOISE_RANGE)

    def within(self, points: Points) -> Floats:
        """Of measurements, so with their noise."""
        precise = points.astype(float)  # single precision is too coarse to factorise
        return np.asarray(self.between(precise, precise) + np.diag(self.noise(precise)))

    def between(self, a: Points, b: Points) -> Points:
        total = np.zeros((len(a), len(b)), a.dtype)
        terms = zip(self.relevance.astype(a.dtype), self.variances.tolist(), strict=True)
        for relevance, variance in terms:
            term, _ = _matern(a * relevance, b * relevance)
            term *= variance
            total += term
        total *= self._size(a)[:, None]
        total *= self._size(b)
        total += 1
        return total

    def variance(self, points: Points) -> Floats:
        return np.asarray(1 + self.variances.sum() * self._size(points) ** 2 + self.noise(points))

    def likelihood_gradient(self, points: Points, targets: Floats) -> Floats:
        """Of the log marginal likelihood, by `logs`.

        scikit-learn would build a matrix for each parameter, which is far slower.
        """
        points = points.astype(float)
        scaled = [points * relevance for relevance in self.relevance]
        terms = [_matern(each, each) for each in scaled]
        sizes, noise = np.outer(*[self._size(points)] * 2), self.noise(points)
        signal = sum(v * term for v, (term, _) in zip(self.variances, terms, strict=True))
        factor, _ = lapack.dpotrf(1 + sizes * signal + np.diag(noise), lower=True)
        lower, _ = lapack.dpotri(factor, lower=True)
        inverse = lower + np.tril(lower, -1).T
        weights = inverse @ targets
        surprise = np.outer(weights, weights) - inverse
        by_noise = noise * surprise.diagonal() / 2
        surprise *= sizes
        rows = []
        for variance, each, (term, decay) in zip(self.variances, scaled, terms, strict=True):
            pull = surprise * decay
            spread = (each * (pull @ each)).sum(axis=0) - pull.sum(axis=1) @ each**2
            rows.append(variance * np.append(spread, np.vdot(surprise, term) / 2))
        rows.append(np.append((surprise * signal).sum(axis=1) @ points, 0))
        return np.array([*rows, np.append(by_noise @ points, by_noise.sum())])


class CovarianceLearner:
    """Adam on the marginal likelihood of small blocks, so a step costs the same in any job."""

    def __init__(self, kinds: Indices) -> None:
        self._is_layer = kinds == FeatureGroup.LAYER
        self._start = np.zeros((len(START_VARIANCES) + 2, len(kinds) + 1))
        self._start[:-2] = np.log(np.column_stack([START_RELEVANCE[:, kinds], START_VARIANCES]))
        self._start[-1, -1] = np.log(START_NOISE)
        # A slope acts on every feature's whole range, so it moves in smaller units.
        self._units = np.ones_like(self._start)
        self._units[-2:, :-1] = np.array(SLOPE_UNITS)[:, None]
        self._offsets, self._average, self._momentum, self._power = np.zeros(
            (4, *self._start.shape)
        )
        self.steps = 0

    @property
    def covariance(self) -> Covariance:
        return Covariance(self._start + self._units * self._average)

    def layer_positions(self, points: Points) -> Floats:
        """Coordinates in which layers that are close rank their configs alike."""
        relevance = np.linalg.norm(self.covariance.relevance[:-1], axis=0)
        return np.asarray(points * relevance * self._is_layer)

    def step(self, points: Points, targets: Floats, share_of_data: float) -> None:
        latest = Covariance(self._start + self._units * self._offsets)
        gradient = self._units * latest.likelihood_gradient(points, targets)
        gradient -= PRIOR_PULL * share_of_data * self._offsets
        self.steps += 1
        self._momentum += 0.2 * (gradient - self._momentum)
        self._power += 0.05 * (gradient**2 - self._power)
        direction = self._momentum / (1 - 0.8**self.steps)
        size = np.sqrt(self._power / (1 - 0.95**self.steps)) + 1e-6
        self._offsets += LEARNING_RATE * direction / size
        self._average += max(AVERAGING, 3 / (self.steps + 2)) * (self._offsets - self._average)
