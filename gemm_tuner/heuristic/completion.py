"""Estimates the losses that were not measured. Unmeasured is not slow, but it is uncertain."""

import numpy as np

from gemm_tuner.heuristic.evidence import config_run
from gemm_tuner.heuristic.losses import UNUSABLE, Floats, Losses
from gemm_tuner.search.features import describe

TREES = 24
MAX_EXAMPLES = 20_000
CAUTION = 1.0  # in standard deviations of the estimate; the search measured what looked best


def complete(losses: Losses, caution: float = CAUTION) -> Floats:
    """Learns from all layers and configs at once, so that like configs inform each other."""
    is_missing = np.isnan(losses.values)
    is_known = losses.values < UNUSABLE
    if not is_missing.any() or not is_known.any():
        return np.nan_to_num(losses.values)
    from sklearn.ensemble import ExtraTreesRegressor

    layers, columns = np.nonzero(is_missing | is_known)
    configs = [*losses.configs]
    kinds = {layer.variant.constant_rhs: layer for layer in losses.layers}
    if False in kinds:  # these layers run other configs than their leaves
        configs += [config_run(config, kinds[False]) or config for config in losses.configs]
    changes = np.array([not layer.variant.constant_rhs for layer in losses.layers])
    described = describe(
        losses.layers, configs, layers, columns + changes[layers] * len(losses.configs)
    )
    # A single launch at one local size is slower than the config can be; ask for a full timing.
    features = np.column_stack([described.values, losses.is_screening[layers, columns]])
    known = np.flatnonzero(is_known[layers, columns])
    known = np.random.default_rng(0).permutation(known)[:MAX_EXAMPLES]
    forest = ExtraTreesRegressor(TREES, max_features=0.5, random_state=0)
    forest.fit(features[known], losses.values[layers[known], columns[known]])
    asked = features[is_missing[layers, columns]]
    answers = np.array([tree.predict(asked, check_input=False) for tree in forest.estimators_])
    values = losses.values.copy()
    values[is_missing] = answers.mean(axis=0) + caution * answers.std(axis=0)
    return values


def complete_quickly(losses: Losses) -> Floats:
    """A missing loss is halfway between what is usual for its layer and for its config."""
    is_known = losses.values < UNUSABLE
    known = np.where(is_known, losses.values, 0)
    overall = known.sum() / max(is_known.sum(), 1)
    by_config = (known.sum(axis=0) + overall) / (is_known.sum(axis=0) + 1)
    by_layer = (known.sum(axis=1) + overall) / (is_known.sum(axis=1) + 1)
    return np.where(np.isnan(losses.values), (by_layer[:, None] + by_config) / 2, losses.values)
