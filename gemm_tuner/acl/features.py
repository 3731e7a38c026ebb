"""The nine numbers that a .mlgo branch can test, rounded to float32 step by step as ACL does."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

FEATURES = ("m", "n", "k", "b", "r_mn", "r_mk", "r_nk", "r_mnk", "workload")


def feature_matrix(shapes: ArrayLike) -> NDArray[np.float32]:
    """One row of FEATURES for each row of m, n, k, b."""
    m, n, k, b = np.asarray(shapes).reshape(-1, 4).astype(np.float32).T
    return np.column_stack(
        [m, n, k, b, m / n, m / k, n / k, m / (n / k), m * n * b / np.float32(20)]
    )
