"""Estimates the losses that were not measured. Unmeasured is not slow, but it is uncertain."""

import numpy as np

from gemm_tuner.heuristic.losses import UNUSABLE, Losses
from gemm_tuner.problem.features import Floats, Floats32, Indices, describe
from gemm_tuner.results.evidence import config_run

TREES = 24
MAX_EXAMPLES = 8_000
CAUTION = 1.0  # in standard deviations of the estimate; a search has measured what looked best
RIDGE = 3.0
PRODUCT_SCALE = 0.3  # so that the ridge holds products of features back more than the features


def complete(losses: Losses, caution: float = CAUTION) -> Losses:
    """Learns from all layers and configs at once, so that like configs inform each other."""
    is_missing, is_known = np.isnan(losses.values), losses.values < UNUSABLE
    if not is_missing.any() or not is_known.any():
        return complete_quickly(losses)
    from sklearn.ensemble import ExtraTreesRegressor

    layers, columns = np.nonzero(is_missing | is_known)
    features, targets = _features(losses, layers, columns), losses.values[layers, columns]
    asked, known = np.isnan(targets), np.flatnonzero(~np.isnan(targets))
    examples = np.random.default_rng(0).permutation(known)[:MAX_EXAMPLES]
    trend = _trend(features, targets, layers, examples)
    trend += _layer_means((targets - trend)[known], layers[known], len(losses.layers))[layers]
    forest = ExtraTreesRegressor(TREES, max_features=0.5, random_state=0)
    forest.fit(features[examples], (targets - trend)[examples])
    questions = features[asked]
    answers = np.array([tree.predict(questions) for tree in forest.estimators_])
    values = losses.values.copy()
    values[is_missing] = trend[asked] + answers.mean(axis=0) + caution * answers.std(axis=0)
    return losses._replace(values=values)


def complete_quickly(losses: Losses) -> Losses:
    """A missing loss is halfway between what is usual for its layer and for its config."""
    is_known = losses.values < UNUSABLE
    known = np.where(is_known, losses.values, 0)
    overall = known.sum() / max(is_known.sum(), 1)
    by_config = (known.sum(axis=0) + overall) / (is_known.sum(axis=0) + 1)
    by_layer = (known.sum(axis=1) + overall) / (is_known.sum(axis=1) + 1)
    usual = (by_layer[:, None] + by_config) / 2
    return losses._replace(values=np.where(np.isnan(losses.values), usual, losses.values))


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
