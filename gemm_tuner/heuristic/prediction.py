"""Predicts every candidate's loss on new shapes, from the measured shapes that are like them."""

import numpy as np
from numpy.typing import NDArray

from gemm_tuner.problem.features import Floats

TREES = 100
FOCUS = 3.0  # shapes are alike if their fast configs agree; how slow the slow ones are is no matter
SLANT = 0.5  # a tree cuts along one feature, so slanted ones let it follow oblique borders
NEARNESS = (0.3, 0.5, 1, 0.3, 2, 1, 0.5, 0.5, 0.5, 0.5)  # each feature's weight in a distance


def ask_forest(
    measured: NDArray[np.int64], losses: Floats, shapes: NDArray[np.int64]
) -> NDArray[np.float32]:
    from scipy.sparse import csr_array
    from sklearn.ensemble import ExtraTreesRegressor

    known = _describe(measured)
    speeds = np.exp(-FOCUS * losses)
    forest = ExtraTreesRegressor(TREES, random_state=0)
    forest.fit(known, speeds if losses.shape[1] > 1 else speeds.ravel())

    # The trees only say which shapes are alike. Their losses are averaged in full, so that a
    # config that is sometimes very slow is avoided.
    starts = np.cumsum([0, *(tree.tree_.node_count for tree in forest.estimators_)])

    def memberships(features: Floats) -> csr_array:
        leaves = (forest.apply(features) + starts[:-1]).ravel()
        ones, rows = np.ones(len(leaves), np.float32), np.arange(0, len(leaves) + 1, TREES)
        return csr_array((ones, leaves, rows), shape=(len(features), starts[-1]))

    members = memberships(known).T
    leaf_means = members @ losses / np.maximum(members.sum(axis=1), 1)[:, None]
    return np.asarray(memberships(_describe(shapes)) @ leaf_means.astype(np.float32) / TREES)


def ask_neighbours(
    measured: NDArray[np.int64], losses: Floats, shapes: NDArray[np.int64]
) -> NDArray[np.float32]:
    """A mean weighted by nearness, for when there is no time even to import scikit-learn."""
    known, asked = ((_describe(each) * NEARNESS).astype(np.float32) for each in (measured, shapes))
    squares = (asked**2).sum(axis=1)[:, None] - 2 * asked @ known.T + (known**2).sum(axis=1)
    weights = (squares + 1) ** -3
    return np.asarray(weights @ losses.astype(np.float32) / weights.sum(axis=1, keepdims=True))


def _describe(shapes: NDArray[np.int64]) -> Floats:
    """Above all, the best tile follows from how many work-items there are to keep the GPU busy."""
    m, n, k, b = np.log2(shapes).T
    outputs = m + n + b
    launched = np.ceil(m) + np.ceil(n) + b  # ACL rounds its launches up to powers of two
    slanted = [outputs + SLANT * size for size in (m, n, k, -k)]
    return np.column_stack([m, n, k, b, outputs, launched, *slanted])
