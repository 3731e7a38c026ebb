"""Fits a tree whose splits minimise lost time."""

import numpy as np
from numpy.typing import NDArray

from gemm_tuner.acl.features import FEATURES, feature_matrix
from gemm_tuner.heuristic.boxes import cut_above
from gemm_tuner.heuristic.tree import Leaf, Split, Tree
from gemm_tuner.problem.experiment import Config

STEPS_AN_OCTAVE = 4
_OCTAVES = np.arange(-30, 60)[:, None]
# Sizes are cut just above 4, 5, 6, 7, 8, 10, 12..., since launches are rounded up to powers of two.
_STEPS = (2.0**_OCTAVES * (1 + np.arange(STEPS_AN_OCTAVE) / STEPS_AN_OCTAVE)).ravel()
_SIZE_CUTS = np.unique([cut_above(size) for size in _STEPS[_STEPS >= 1]])
# Ratios are cut a little off those round values, on which many real shapes lie.
_RATIO_CUTS = (_STEPS * 1.003).astype(np.float32).astype(float)
_CUTS = [_SIZE_CUTS] * 4 + [_RATIO_CUTS] * (len(FEATURES) - 4)

Rows = NDArray[np.intp]


def fit_tree(
    shapes: NDArray[np.int64], losses: NDArray[np.float32], configs: list[Config], least_gain: float
) -> Tree:
    """`losses` has a row for each shape and a column for each config.

    A split stays if, with those below it, it saves `least_gain` of summed loss for each split.
    """
    features = feature_matrix(shapes)
    bins = np.column_stack([np.searchsorted(cuts, features[:, i]) for i, cuts in enumerate(_CUTS)])
    losses = losses - losses.min(axis=1, keepdims=True)

    def expand(rows: Rows) -> Leaf | Split[Rows]:
        here = losses[rows]
        totals = here.sum(axis=0)
        leaf = Leaf(configs[int(totals.argmin())])
        if totals.min() <= least_gain:
            return leaf
        best = (totals.min() - least_gain, -1, 0)
        for feature in range(len(FEATURES)):
            order = np.argsort(bins[rows, feature], kind="stable")
            values = bins[rows[order], feature]
            starts = np.flatnonzero(np.diff(values, prepend=-1))
            if len(starts) > 1:
                below = np.add.reduceat(here[order], starts)[:-1].cumsum(axis=0)
                cost = below.min(axis=1) + (totals - below).min(axis=1)
                at = starts[cost.argmin() + 1]
                best = min(best, (cost.min(), feature, (values[at - 1] + values[at] - 1) // 2))
        _, feature, cut = best
        if feature < 0:
            return leaf
        is_below = bins[rows, feature] <= cut
        return FEATURES[feature], float(_CUTS[feature][cut]), rows[is_below], rows[~is_below]

    return Tree.grow(np.arange(len(shapes)), expand)
