"""Which shapes `--cover near` counts as near a measured one.

The best config follows mostly from the number of outputs, which sets how many work-items there
are. Within that, M and N matter less. K matters while a work-item's loop is so short that what
surrounds the loop counts too.
"""

import numpy as np
from numpy.typing import NDArray

from gemm_tuner.acl.features import FEATURES, feature_matrix
from gemm_tuner.heuristic.boxes import AXES, Box, cut_above, cut_below, workload
from gemm_tuner.heuristic.grid import nearest_cut
from gemm_tuner.problem.experiment import Shape

# Factors, in both directions.
M_REACH, N_REACH = 4, 4  # of the size rounded up to a power of two, as ACL rounds its launches
B_REACH = 1.5
OUTPUTS_REACH = 1.5  # of M·N·B
OVERHEAD_REACH = 1.4  # of 1 + SHORT_K / K
SHORT_K = 256
MOST_K_REACH = 8


def near_box(shape: Shape) -> Box:
    outputs = workload(*shape)
    ranges = (
        _octaves(shape.m, M_REACH),
        _octaves(shape.n, N_REACH),
        _depths(shape.k),
        (cut_below(shape.b / B_REACH), cut_above(shape.b * B_REACH)),
        [nearest_cut("workload", outputs * x) for x in (1 / OUTPUTS_REACH, OUTPUTS_REACH)],
    )
    return Box(*zip(*ranges, strict=True))


def _octaves(size: int, reach: int) -> tuple[float, float]:
    rounded = 1 << (size - 1).bit_length()
    return cut_above(rounded / reach / 2), cut_above(rounded * reach)


def _depths(k: int) -> tuple[float, float]:
    overhead = 1 + SHORT_K / k
    least = max(SHORT_K / (overhead * OVERHEAD_REACH - 1), k / MOST_K_REACH)
    most = SHORT_K / max(overhead / OVERHEAD_REACH - 1, SHORT_K / (k * MOST_K_REACH))
    return min(nearest_cut("k", least), cut_below(k)), max(nearest_cut("k", most), cut_above(k))


def is_near(shapes: NDArray[np.int64], measured: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Whether each shape is near any of the measured ones."""
    low, high = np.array([near_box(Shape(*sizes)) for sizes in measured.tolist()]).swapaxes(0, 1)
    rows = feature_matrix(shapes)[:, [FEATURES.index(axis) for axis in AXES]]
    return np.array([((low < row) & (row <= high)).all(axis=1).any() for row in rows])
