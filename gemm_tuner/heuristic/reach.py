"""Which shapes `--cover near` counts as near a measured one.

The best config follows mostly from the number of outputs, which sets how many work-items there
are. Within that, M and N matter less. K matters while a work-item's loop is so short that what
surrounds the loop counts too.
"""

import numpy as np
from numpy.typing import NDArray

from gemm_tuner.acl.features import FEATURES, feature_matrix
from gemm_tuner.heuristic.boxes import AXES, Box, cut_above, cut_below, workload
from gemm_tuner.problem.experiment import Shape

# Factors, in both directions.
M_REACH, N_REACH, B_REACH = 4, 2, 1.5
OUTPUTS_REACH = 1.76  # of M·N·B; just over 7/4, a ratio that real shapes often have
OVERHEAD_REACH = 1.25  # of 1 + SHORT_K / K
SHORT_K = 256
MOST_K_REACH = 8


def near_box(shape: Shape) -> Box:
    m, n, k, b = shape
    overhead = 1 + SHORT_K / k
    least_k = max(SHORT_K / (overhead * OVERHEAD_REACH - 1), k / MOST_K_REACH)
    most_k = SHORT_K / max(overhead / OVERHEAD_REACH - 1, SHORT_K / (k * MOST_K_REACH))
    low = map(cut_below, (m / M_REACH, n / N_REACH, least_k, b / B_REACH))
    high = map(cut_above, (m * M_REACH, n * N_REACH, most_k, b * B_REACH))
    factors = np.array([1 / OUTPUTS_REACH, OUTPUTS_REACH])
    least, most = (workload(*shape) * factors).astype(np.float32).tolist()
    return Box((*low, least), (*high, most))


def is_near(shapes: NDArray[np.int64], measured: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Whether each shape is near any of the measured ones."""
    low, high = np.array([near_box(Shape(*sizes)) for sizes in measured.tolist()]).swapaxes(0, 1)
    rows = feature_matrix(shapes)[:, [FEATURES.index(axis) for axis in AXES]]
    return np.array([((low < row) & (row <= high)).all(axis=1).any() for row in rows])
