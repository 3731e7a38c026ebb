"""Fits a tree to lost time."""

import numpy as np
from numpy.typing import NDArray

from gemm_tuner.acl.features import FEATURES, feature_matrix
from gemm_tuner.heuristic.grid import CUTS
from gemm_tuner.heuristic.model import MAX_TREE_DEPTH
from gemm_tuner.heuristic.tree import Leaf, Split, Tree
from gemm_tuner.problem.experiment import Config

TOLERANCE = 0.01  # a config that loses this much counts as a third of a winner
DIRECTIONS = 12  # configs rise and fall together, so a few mixtures of them tell shapes apart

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
    scores = scores @ np.linalg.eigh(scores.T @ scores)[1][:, -DIRECTIONS:]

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
    count = len(scores)
    order = np.argsort(bins, axis=1, kind="stable")
    values = np.sort(bins, axis=1, kind="stable")
    features, lasts = np.nonzero(np.diff(values, axis=1, append=np.int16(-1)))
    starts = np.append(0, features * count + lasts + 1)[:-1]  # of each run of equal values
    # Each feature's scores sum to nothing, so one running sum serves them all.
    centred = (scores - scores.mean(axis=0))[order.ravel()]
    below = np.add.reduceat(centred, starts).cumsum(axis=0)
    pairs = (lasts + 1) * (count - lasts - 1)
    gains = np.einsum("ij,ij->i", below, below) / np.where(pairs, pairs, np.inf)
    if not gains[best := gains.argmax()]:
        return None
    feature, last = int(features[best]), lasts[best]
    return feature, int(values[feature, last] + values[feature, last + 1] - 1) // 2
