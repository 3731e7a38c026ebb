"""How alike two candidates' log times are, learned from the measurements so far."""

from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import lapack

from gemm_tuner.problem.features import FeatureGroup, Features, Floats, Floats32, Indices

# Where learning starts. The terms are a smooth trend in everything, what is peculiar to a block
# on similar layers, the level of similar layers, a layer's own level, and noise. The noise also
# holds whatever the features cannot explain.
START_VARIANCES = 0.05, 0.002, 0.05, 0.003, 1e-3
START_RELEVANCE = 0.14, 0.1, 0.35  # of each feature, in the first three terms
GUIDE_DOUBT = 0.5  # the standard deviation of a guide's weight
LEAST_NOISE = 5e-5  # with less, single precision is too coarse to factorise
SLOPE_UNIT = 0.1  # a slope acts on a feature's whole range, so it moves in smaller steps
PULL = 4.0  # towards the start, in log units; it decides only while there is little data
LEARNING_RATE = 0.25
AVERAGING = 0.05  # predictions use an average of the steps, as each sees only one sample


class Points(NamedTuple):
    """Some candidates."""

    values: Floats32  # the layer's features come first
    layers: Indices
    blocks: Indices
    bases: Floats32  # a constant, and any guide: only their weights are unknown

    @classmethod
    def of(cls, features: Features, guide: Floats32 | None = None) -> Self:
        bases = np.ones((len(features.values), 1), np.float32)
        if guide is not None:
            bases = np.column_stack([bases, GUIDE_DOUBT * guide])
        return cls(features.values, features.layer_of, features.blocks, bases)

    def at(self, places: Indices | slice) -> Self:
        values, layers, blocks, bases = self
        return type(self)(values[places], layers[places], blocks[places], bases[places])


def _matern(a: Floats32, b: Floats32) -> tuple[Floats32, Floats32]:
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
    """The points' bases, and the terms of `START_VARIANCES`.

    `logs` holds what is learned: the variances, the three terms' relevances, and the slopes by
    which each feature scales all but the noise.
    """

    def __init__(self, logs: Floats, features: int, layer_features: int) -> None:
        widths = len(START_VARIANCES), features, layer_features, layer_features
        variances, *relevances, slopes = np.split(logs.astype(np.float32), np.cumsum(widths))
        self.relevances, self._slopes = [*map(np.exp, relevances)], slopes
        self._variances, self.noise = np.exp(variances[:-1]), np.exp(variances[-1]) + LEAST_NOISE

    def _size(self, points: Points) -> Floats32:
        return np.asarray(np.exp(np.clip(points.values @ self._slopes, -2, 2)))

    def _scaled(self, points: Points) -> list[Floats32]:
        return [points.values[:, : len(each)] * each for each in self.relevances]

    def between(self, a: Points, b: Points) -> Floats32:
        # All but the first term depend on the layers alone, which are far fewer.
        layers, firsts, layer_of = np.unique(a.layers, return_index=True, return_inverse=True)
        own, *own_layers = self._scaled(a)
        other, *other_layers = self._scaled(b)
        block, level = (
            _matern(x[firsts], y)[0] for x, y in zip(own_layers, other_layers, strict=True)
        )
        smooth_size, block_size, level_size, own_size = self._variances
        level = level_size * level + own_size * (layers[:, None] == b.layers)
        total, _ = _matern(own, other)
        total *= smooth_size
        total += level[layer_of]
        rows, columns = np.divmod(np.flatnonzero(a.blocks[:, None] == b.blocks), len(b.blocks))
        total[rows, columns] += block_size * block[layer_of[rows], columns]
        total *= self._size(a)[:, None]
        total *= self._size(b)
        total += a.bases @ b.bases.T if a.bases.shape[1] > 1 else 1
        return total

    def within(self, points: Points) -> Floats:
        """Of measurements, so with their noise."""
        total = self.between(points, points).astype(float)
        np.fill_diagonal(total, self.variance(points))
        return total

    def variance(self, points: Points) -> Floats32:
        terms = self._variances.sum() * self._size(points) ** 2
        return np.asarray((points.bases**2).sum(axis=1) + terms + self.noise)

    def likelihood_gradient(self, points: Points, targets: Floats) -> Floats:
        """Of the log marginal likelihood, by `logs`.

        scikit-learn would build a matrix for each parameter, which is far slower.
        """
        scaled, sizes = self._scaled(points), np.outer(*[self._size(points)] * 2)
        terms, decays = map(list, zip(*(_matern(each, each) for each in scaled), strict=True))
        is_same_block = points.blocks[:, None] == points.blocks
        terms[1] *= is_same_block
        decays[1] *= is_same_block
        terms.append((points.layers[:, None] == points.layers).astype(np.float32))
        signal = sum(size * term for size, term in zip(self._variances, terms, strict=True))
        total = (sizes * signal).astype(float) + points.bases @ points.bases.T
        total[np.diag_indices_from(total)] += self.noise
        whitener = whitener_of(total)
        weights = whitener.T @ (whitener @ targets)
        surprise = (np.outer(weights, weights) - whitener.T @ whitener).astype(np.float32)
        by_noise = (self.noise - LEAST_NOISE) * surprise.trace() / 2
        surprise *= sizes
        parts = [self._variances * [np.vdot(surprise, term) / 2 for term in terms], [by_noise]]
        for variance, each, decay in zip(self._variances, scaled, decays, strict=False):
            pull = surprise * decay
            parts.append(
                variance * ((each * (pull @ each)).sum(axis=0) - pull.sum(axis=1) @ each**2)
            )
        return np.concatenate([*parts, (surprise * signal).sum(axis=1) @ points.values])


def whitener_of(covariance: Floats) -> Floats:
    """The inverse of Cholesky's factor."""
    while True:
        factor, fault = lapack.dpotrf(covariance.T, lower=True)
        if not fault:
            return np.asarray(lapack.dtrtri(factor, lower=True, overwrite_c=True)[0])
        covariance[np.diag_indices_from(covariance)] *= 1.001  # rounding outweighed the noise


class CovarianceLearner:
    """Adam on the marginal likelihood of small samples, so a step costs the same in any job."""

    def __init__(self, kinds: Indices) -> None:
        self._widths = every, of_layer = len(kinds), int((kinds == FeatureGroup.LAYER).sum())
        relevances = np.repeat(START_RELEVANCE, [every, of_layer, of_layer])
        self._start = np.append(np.log([*START_VARIANCES, *relevances]), np.zeros(every))
        self._units = np.ones_like(self._start)
        self._units[-every:] = SLOPE_UNIT
        self._offsets, self._average, self._momentum, self._power = np.zeros((4, len(self._start)))
        self.steps = 0

    @property
    def covariance(self) -> Covariance:
        return Covariance(self._start + self._units * self._average, *self._widths)

    def layer_positions(self, points: Points) -> Floats32:
        """Coordinates in which layers that are close rank their configs alike."""
        smooth, block, _ = self.covariance.relevances
        return np.asarray(points.values[:, : len(block)] * np.hypot(smooth[: len(block)], block))

    def step(self, points: Points, targets: Floats, share_of_data: float) -> None:
        latest = Covariance(self._start + self._units * self._offsets, *self._widths)
        gradient = self._units * latest.likelihood_gradient(points, targets)
        gradient -= PULL * share_of_data * self._offsets
        self.steps += 1
        self._momentum += 0.2 * (gradient - self._momentum)
        self._power += 0.05 * (gradient**2 - self._power)
        direction = self._momentum / (1 - 0.8**self.steps)
        size = np.sqrt(self._power / (1 - 0.95**self.steps)) + 1e-6
        self._offsets += LEARNING_RATE * direction / size
        self._average += max(AVERAGING, 3 / (self.steps + 2)) * (self._offsets - self._average)
