"""Estimates the losses that were not measured. Unmeasured is not slow, but it is uncertain."""

import numpy as np

from gemm_tuner.heuristic.distance import distances, positions
from gemm_tuner.heuristic.losses import UNUSABLE, Losses
from gemm_tuner.problem.features import Flags, Floats, Floats32, Indices, describe
from gemm_tuner.results.evidence import config_run

MAX_EXAMPLES = 4_000
RIDGE = 10.0
PRODUCT_SCALE = 0.3  # so that the ridge holds products of features back more than the features
MOST_LOSS = 1.0  # beyond this a config is out of the running, however slow it is
NOISE = 0.1  # as a share of the variance
CAUTION = 0.3  # added where nothing like it was measured, since a search measures what looks best


def complete(losses: Losses, caution: float = CAUTION) -> Losses:
    """A trend lets like configs inform each other. Each config's own times then correct it."""
    is_missing = np.isnan(losses.values)
    is_known = ~is_missing & (losses.values != UNUSABLE)
    if not is_missing.any() or not is_known.any():
        return losses._replace(values=np.nan_to_num(losses.values))
    capped = losses._replace(values=np.minimum(losses.values, MOST_LOSS))
    expected = _expected(capped, is_missing | is_known).clip(-MOST_LOSS, MOST_LOSS)
    surprises = capped.values - expected
    places = positions(losses.shapes)
    likeness = np.exp(-distances(places, places))
    values = losses.values.copy()
    for column in np.flatnonzero(is_missing.any(axis=0)):
        seen, asked = np.flatnonzero(is_known[:, column]), np.flatnonzero(is_missing[:, column])
        rows = likeness[seen]
        weights = np.linalg.inv(rows[:, seen] + NOISE * np.eye(len(seen))) @ rows[:, asked]
        doubt = np.sqrt(1 - (weights * rows[:, asked]).sum(axis=0))
        estimate = expected[asked, column] + surprises[seen, column] @ weights
        values[asked, column] = estimate + caution * doubt
    return losses._replace(values=values)


def _expected(losses: Losses, can_run: Flags) -> Floats:
    """The trend, at each layer's own level."""
    layers, columns = np.nonzero(can_run)
    features, targets = _features(losses, layers, columns), losses.values[layers, columns]
    known = np.flatnonzero(~np.isnan(targets))
    examples = np.random.default_rng(0).permutation(known)[:MAX_EXAMPLES]
    trend = _trend(features, targets, layers, examples)
    levels = _layer_means((targets - trend)[known], layers[known], len(losses.layers))
    expected = np.zeros(can_run.shape)
    expected[can_run] = trend + levels[layers]
    return expected


def _features(losses: Losses, layers: Indices, columns: Indices) -> Floats32:
    configs = [*losses.configs]
    changing = [layer for layer in losses.layers if not layer.variant.constant_rhs]
    if changing:  # these layers run other configs than their leaves
        configs += [config_run(config, changing[0]) or config for config in losses.configs]
    shift = np.array([0 if x.variant.constant_rhs else len(losses.configs) for x in losses.layers])
    described = describe(losses.layers, configs, layers, columns + shift[layers])
    # A single launch at one local size is slower than its config can be. Missing cells have a 0.
    return np.column_stack([described.values, losses.is_screening[layers, columns]])


def _trend(features: Floats32, targets: Floats, layers: Indices, examples: Indices) -> Floats:
    """A quadratic, fitted only to differences within layers.

    Losses count from a layer's best measured time, which may be far from its best possible one.
    """
    known, count = features[examples].astype(float), features.shape[1]
    first, second = np.triu_indices(count)
    terms = np.hstack([known, PRODUCT_SCALE * known[:, first] * known[:, second]])
    terms -= _layer_means(terms, layers[examples], layers.max() + 1)[layers[examples]]
    gram = terms.T @ terms + RIDGE * np.eye(terms.shape[1])
    weights = np.linalg.solve(gram, terms.T @ targets[examples])
    products = np.zeros((count, count))
    products[first, second] = PRODUCT_SCALE * weights[count:]
    return np.asarray(np.einsum("ij,ij->i", features @ products + weights[:count], features))


def _layer_means(values: Floats, layers: Indices, count: int) -> Floats:
    sums = np.zeros((count, *values.shape[1:]))
    np.add.at(sums, layers, values)
    return np.asarray((sums.T / np.maximum(np.bincount(layers, minlength=count), 1)).T)
