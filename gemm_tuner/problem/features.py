"""What is known of a candidate before it is measured, as numbers for a model of its time."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemm_tuner.problem.experiment import FAMILIES, Config, Layer, Strategy
from gemm_tuner.problem.geometry import launch_shape

Floats = NDArray[np.float64]
Floats32 = NDArray[np.float32]
Indices = NDArray[np.intp]
Flags = NDArray[np.bool_]

STRATEGIES = list(Strategy)
_USUAL = Strategy.RESHAPED_RHS_ONLY


class FeatureGroup(IntEnum):
    LAYER = 0
    CONFIG = 1
    JOINT = 2


# Scaling by less would make a job's nearly equal layers look far apart.
LEAST_SPREAD = {FeatureGroup.LAYER: 1.0, FeatureGroup.CONFIG: 0.25, FeatureGroup.JOINT: 0.25}


class Features(NamedTuple):
    """One row for each candidate. Candidates that launch the same kernel have equal rows."""

    values: Floats32  # standardised, without the columns that never vary
    kinds: Indices  # each column's FeatureGroup
    log_work: Floats  # multiply-adds, for each layer
    layer_of: Indices
    blocks: Indices  # equal for configs whose inner loops a compiler sees as the same


def describe(
    layers: Sequence[Layer],
    configs: Sequence[Config],
    layer_ids: Indices,
    config_ids: Indices,
    in_detail: bool = False,
) -> Features:
    """`in_detail` adds what trees find by themselves, but a smooth model must be told."""
    table = np.array([(STRATEGIES.index(c.strategy), *c[1:]) for c in configs], dtype=np.int32)
    strategy, m0, n0, k0, v0, h0, *flags = table[config_ids].T
    launched = [
        [launch_shape(layer.run_with(Config(each, 1, 1, 1))) for each in STRATEGIES]
        for layer in layers
    ]
    m, n, k, b = np.array(launched, dtype=float)[layer_ids, strategy].T
    traits = [(each.reshapes_lhs, each.reshapes_rhs) for each in FAMILIES.values()]
    reshapes_lhs, reshapes_rhs = np.array(traits)[strategy].T
    # One strategy needs no column of its own: it is none of the others.
    others = (strategy == STRATEGIES.index(each) for each in STRATEGIES if each is not _USUAL)
    m0 = np.where(reshapes_lhs, m0, np.minimum(m0, m))
    h0 = np.where(reshapes_rhs & (h0 == 0), n // n0, h0)
    down, across = np.ceil(m / m0), np.ceil(n / n0)
    tiles = down * across
    # The kernels that read the plain LHS finish K one element at a time.
    steps = np.where(reshapes_lhs, np.ceil(k / k0), k // k0 + k % k0)
    _, interleave_rhs, transpose_rhs, _ = flags
    load = np.where(transpose_rhs, k0, n0)

    sizes = (load, m0, n0, k0, np.maximum(v0, 1), np.maximum(h0, 1), m0 * n0, k0 * (m0 + n0))
    columns = {
        FeatureGroup.LAYER: [
            column[layer_ids] for column in np.array([*map(_layer_row, layers)]).T
        ],
        FeatureGroup.CONFIG: [*others, *flags, *map(np.log2, sizes)],
        FeatureGroup.JOINT: [*np.log2([tiles * b, tiles * m0 * n0 / (m * n), steps * k0 / k])],
    }
    if in_detail:
        stride = np.where(interleave_rhs, load, n0 * k0)  # between neighbours' loads of the RHS
        # Hardware has favourite sizes, so time is not smooth in them.
        special = m0 == 1, m0 == 4, n0 == 4, k0 == 8
        columns[FeatureGroup.CONFIG] += (np.log2(stride), *special)
        launch = np.ceil(np.log2(down)) + np.ceil(np.log2(across))  # ACL rounds both up
        columns[FeatureGroup.JOINT] += (launch + np.log2(b), launch - np.log2(tiles))
    varying = [
        (kind, ((column - column.mean()) / max(column.std(), LEAST_SPREAD[kind])).astype("f4"))
        for kind, group in columns.items()
        for column in group
        if column.min() < column.max()
    ] or [(FeatureGroup.CONFIG, np.zeros(len(layer_ids), "f4"))]
    block = np.array([strategy, m0, n0, k0, transpose_rhs], dtype=np.intp)
    return Features(
        np.stack([column for _, column in varying], axis=1),
        np.array([kind for kind, _ in varying]),
        np.log([layer.shape for layer in layers]).sum(axis=1),
        layer_ids,
        np.asarray(np.ravel_multi_index(block, block.max(axis=1) + 1)),
    )


def _layer_row(layer: Layer) -> Floats:
    m, n, k, b = layer.shape
    alignments = np.gcd([n, k], 16)
    # Data types have little to teach each other, so they are set far apart.
    apart = layer.data_type.size_bytes**4
    return np.log2([m, n, k, b, float(m * n * b), *alignments, apart, 1 + layer.variant.row_sums])
