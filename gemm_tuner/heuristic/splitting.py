"""Fits a tree to lost time."""

import numpy as np
from numpy.typing import NDArray

from gemm_tuner.acl.features import FEATURES, feature_matrix
from gemm_tuner.heuristic.grid import CUTS
from gemm_tuner.heuristic.model import MAX_TREE_DEPTH
from gemm_tuner.heuristic.tree import Leaf, Split, Tree
from gemm_tuner.problem.experiment import Config

TOLERANCE = 0.03  # a config that loses this much counts as a third of a winner

Part = tuple[NDArray[np.intp], int]  # the rows that reach a node, and its depth


def closeness(losses: NDArray[np.floating]) -> NDArray[np.float32]:
    """1 for each row's best config, and soon 0 for the slower ones."""
    behind = losses - losses.min(axis=1, keepdims=True)
    return np.asarray(np.exp(-behind / TOLERANCE), dtype=np.float32)


def fit_tree(
    shapes: NDArray[np.int64], losses: NDArray[np.floating], configs: list[Config], accepted: float
) -> Tree:
    """`losses` has a row for each shape and a column for each config.

    A leaf takes the config that loses least, and is split while it loses more than `accepted` in
    sum. A split groups the shapes whose fast configs agree. Splitting by the time saved at once
    stalls wherever it takes two cuts to save any.
    """
    features = feature_matrix(shapes)
    bins = np.array(
        [np.searchsorted(CUTS[name], features[:, at]) for at, name in enumerate(FEATURES)],
        dtype=np.int16,
    )
    losses = losses - losses.min(axis=1, keepdims=True)
    scores = closeness(losses)
    scores[scores < 1e-6] = 0  # subnormal numbers are slow

    def expand(part: Part) -> Leaf | Split[Part]:
        rows, depth = part
        totals = losses[rows].sum(axis=0)
        goes_on = totals.min() > accepted and depth < MAX_TREE_DEPTH
        split = _best_split(bins[:, rows], scores[rows]) if goes_on else None
        if split is None:
            return Leaf(configs[int(totals.argmin())])
        feature, cut = split
        is_below = bins[feature, rows] <= cut
        below, above = (rows[is_below], depth + 1), (rows[~is_below], depth + 1)
        return FEATURES[feature], float(CUTS[FEATURES[feature]][cut]), below, above

    return Tree.grow((np.arange(len(shapes)), 0), expand)


def _best_split(bins: NDArray[np.int16], scores: NDArray[np.float32]) -> tuple[int, int] | None:
    """The feature and the cut that leave the least variance of the scores on both sides."""
    scores = scores - scores.mean(axis=0)
    best, best_gain = None, 0.0
    for feature, column in enumerate(bins):
        order = np.argsort(column, kind="stable")
        values = column[order]
        ends = np.flatnonzero(values[1:] != values[:-1]) + 1
        if len(ends):
            below = np.add.reduceat(scores[order], [0, *ends])[:-1].cumsum(axis=0)
            gains = np.einsum("ij,ij->i", below, below) / (ends * (len(values) - ends))
            if gains[at := gains.argmax()] > best_gain:
                middle = (values[ends[at] - 1] + values[ends[at]] - 1) // 2
                best, best_gain = (feature, int(middle)), gains[at]
    return best
