"""How far apart shapes are, in what decides their fastest configs."""

import numpy as np
from numpy.typing import NDArray

from gemm_tuner.heuristic.reach import SHORT_K
from gemm_tuner.problem.features import Floats32

OUTPUTS, ALIGNMENT = 0, -1  # the first and last rows of `positions`


def positions(shapes: NDArray[np.int64]) -> Floats32:
    """A column for each shape. Above all, the best tile follows from the number of outputs."""
    m, n, k, b = np.log2(shapes).T
    outputs = m + n + b
    weighted = (
        0.2 * outputs,
        0.2 * (np.ceil(m) + np.ceil(n) + b),  # ACL rounds its launches up to powers of two
        0.15 * (outputs + n / 2),
        0.06 * (outputs + k / 2),
        0.12 * n,
        0.1 * b,
        0.4 * np.minimum(m, 3),  # a few rows cannot fill a tile
        0.2 * np.log2(1 + SHORT_K / 2**k),  # what surrounds a short loop counts too
        0.15 * np.log2(np.gcd(shapes[:, 2], 16)),  # an odd K must not mislead its neighbours
    )
    return np.array(weighted, dtype=np.float32)


def distances(rows: Floats32, columns: Floats32) -> Floats32:
    """Between positions. Summing along the axes suits times that change in steps."""
    total = np.zeros((rows.shape[1], columns.shape[1]), np.float32)
    for own, other in zip(rows, columns, strict=True):
        apart = own[:, None] - other
        total += np.abs(apart, out=apart)
    return total
