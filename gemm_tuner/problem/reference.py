"""Operands whose product is exact in every data type, and that product, computed with NumPy.

Rows, columns and batches repeat with prime periods, so the host multiplies only one period however
large the shape is. No block size shares a factor with those primes: a kernel that reads or writes
a wrong place meets other values. Nothing repeats along K.
"""

from functools import partial
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemm_tuner.problem.experiment import DataType, Shape, Variant
from gemm_tuner.problem.quantisation import Requantisation, requantise, stage_for

ROW_PERIOD, COLUMN_PERIOD, BATCH_PERIOD = 31, 37, 5
# Within a run along K all products of an output share a sign, so that skipping a block always
# shows. The sign alternates from run to run, so that sums stay small. Every k0 divides the run.
RUN = 96
# Half precision counts exactly to 2048. A run adds at most 384, and what this many products leave
# over has a standard deviation near 200. Before them, runs cancel exactly, in pairs.
FREE_K = 32768


class Reference(NamedTuple):
    """One period of each matrix, as (batches, rows, columns)."""

    lhs: NDArray[Any]
    rhs: NDArray[Any]
    bias: NDArray[Any]  # per channel, a row of multipliers and one of shifts follow
    expected: NDArray[Any]
    column_sums: NDArray[Any] | None = None  # qasymm8 only, like the next two
    raw: NDArray[Any] | None = None  # the sums before offsets and bias
    stage: Requantisation | None = None


def element_type(data_type: DataType, variant: Variant) -> np.dtype[Any]:
    quantised = "int8" if variant.signed else "uint8"
    return np.dtype({"f32": "float32", "f16": "float16", "qasymm8": quantised}[data_type])


def _signs(rng: np.random.Generator, *size: int) -> NDArray[np.int8]:
    return rng.integers(0, 2, size, dtype=np.int8) * 2 - 1


def _vectors(
    rng: np.random.Generator, batches: int, count: int, k: int, largest: int
) -> NDArray[np.int8]:
    """Random magnitudes along K, with one sign for each vector."""
    values = rng.integers(1, largest + 1, (batches, count, k), dtype=np.int8)
    for start in range(0, k - FREE_K, 2 * RUN):
        values[..., start + RUN : start + 2 * RUN] = values[..., start : start + RUN]
    return values * _signs(rng, batches, count, 1)


def reference_bytes(shape: Shape) -> int:
    """The most host memory that making a reference and copying it to a device takes."""
    m, n, k, b = shape
    vectors = min(b, BATCH_PERIOD) * (min(m, ROW_PERIOD) + min(n, COLUMN_PERIOD))
    return k * (16 * vectors + 24)


def make_reference(
    shape: Shape, data_type: DataType, variant: Variant, floors_multiply: bool = True
) -> Reference:
    m, n, k, b = shape
    rng = np.random.default_rng(shape)
    largest = 2 if data_type is DataType.F16 else 8
    batches, columns = min(b, BATCH_PERIOD), min(n, COLUMN_PERIOD)
    shared_signs = _signs(rng, k)
    run_signs = (1 - np.arange(k) // RUN % 2 * 2).astype(np.int8)
    lhs = _vectors(rng, batches, min(m, ROW_PERIOD), k, largest) * shared_signs
    rhs = _vectors(rng, 1 if variant.shared_rhs else batches, columns, k, largest)
    rhs = (rhs * (shared_signs * run_signs)).transpose(0, 2, 1)
    product = (lhs.astype(np.float32) @ rhs.astype(np.float32)).astype(np.int64)
    if product[0, 0, 0] < 0:  # an activation must not turn the only output into 0
        lhs, product = -lhs, -product
    bias = rng.integers(1, 9, (1, 1, columns))
    if not data_type.is_float:
        return _quantised(lhs, rhs, bias, product, variant, floors_multiply)
    expected = product + bias if variant.bias else product
    if variant.activation:
        expected = np.maximum(expected, 0)
    element = element_type(data_type, variant)
    typed = partial(np.ascontiguousarray, dtype=element)
    return Reference(typed(lhs), typed(rhs), typed(bias), typed(expected))


def _quantised(
    lhs: NDArray[Any],
    rhs: NDArray[Any],
    bias: NDArray[Any],
    product: NDArray[np.int64],
    variant: Variant,
    floors_multiply: bool,
) -> Reference:
    element = element_type(DataType.QASYMM8, variant)
    bounds = np.iinfo(element)
    middle = bounds.min + 128
    lhs_zero, rhs_zero = middle + 3, middle - 5 if variant.row_sums else 0
    # With no zero point, unsigned weights cannot be negative.
    if rhs_zero == 0 and not variant.signed:
        rhs = np.abs(rhs)
        product = (lhs.astype(np.float64) @ rhs.astype(np.float64)).astype(np.int64)
    k = lhs.shape[2]
    row_sums, column_sums = lhs.sum(2, keepdims=True), rhs.sum(1, keepdims=True)
    raw = product + lhs_zero * column_sums + rhs_zero * row_sums + k * lhs_zero * rhs_zero
    bias = bias * 16
    x = product + bias
    lowest = middle + 2 if variant.activation else bounds.min
    fit = partial(stage_for, k=k, zero_points=(lhs_zero, rhs_zero, middle + 2))
    stage = fit(x, bounds=(lowest, bounds.max))
    expected = requantise(x, stage, floors_multiply)
    if variant.per_channel:
        stages = [fit(column, bounds=(lowest, bounds.max)) for column in x.T]
        expected = np.array(list(map(requantise, x.T, stages, repeat(floors_multiply)))).T
        scales = np.array([(each.multiplier, each.shift) for each in stages])
        bias = np.concatenate([bias, scales.T[None]], axis=1)
    return Reference(
        np.ascontiguousarray(lhs.astype(np.int16) + lhs_zero, element),
        np.ascontiguousarray(rhs.astype(np.int16) + rhs_zero, element),
        np.ascontiguousarray(bias, np.int32),
        np.ascontiguousarray(expected, element),
        (column_sums + k * rhs_zero).astype(np.int32),
        raw.astype(np.int32),
        stage,
    )
