"""Seeded inputs, as (batches, rows, columns) whatever their layout in memory."""

from itertools import combinations
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemm_tuner.problem.experiment import PLAIN, DataType
from gemm_tuner.problem.geometry import cdiv
from gemm_tuner.problem.reference import element_type
from gemm_tuner.profile.case import Inputs, Settings, scales
from gemm_tuner.profile.catalogue import SPARSE_GROUP
from gemm_tuner.profile.problems import Problem, SparseGemm
from gemm_tuner.profile.storage import Order, Storage

Array = NDArray[Any]
LHS_ZERO, RHS_ZERO = 131, 123  # qasymm8's zero points
# Half precision counts exactly to 2048. A sum of this many products of integers within ±2 has a
# standard deviation of 181, so longer sums are thinned out with zeros.
_EXACT_HALF_TERMS = 8192
_PATTERNS = np.array(
    [np.isin(range(SPARSE_GROUP), kept) for kept in combinations(range(SPARSE_GROUP), 2)]
)


class Operands(NamedTuple):
    lhs: Array
    rhs: Array
    addend: Array | None  # C; in qasymm8 a bias row instead


def _counting(size: tuple[int, ...], period: int) -> Array:
    """Centred on 0, so that long sums neither overflow nor stall."""
    return np.resize(np.arange(period, dtype=np.int8) - period // 2, prod(size)).reshape(size)


def _draw(rng: np.random.Generator, settings: Settings, storage: Storage, period: int) -> Array:
    size, data_type = storage[:3], settings.data_type
    match settings.inputs:
        case Inputs.INTEGERS:
            largest = 2 if data_type is DataType.F16 else 8
            return rng.integers(-largest, largest + 1, size, np.int8)
        case Inputs.UNIFORM:
            values = rng.random(size, np.float32) * 2 - 1
            return values if data_type.is_float else np.rint(values * 132)
        case Inputs.GAUSSIAN:
            values = rng.standard_normal(size, np.float32)
            return values if data_type.is_float else np.rint(values * 32)
    return _counting(size, period)


def make_operands(problem: Problem, settings: Settings) -> Operands:
    rng, k = np.random.default_rng(settings.seed), problem.shape.k
    lhs, rhs = _draw(rng, settings, problem.lhs, 17), _draw(rng, settings, problem.rhs, 13)
    if settings.inputs is Inputs.IDENTITY:
        rhs = np.broadcast_to(np.eye(*rhs.shape[1:], dtype=np.int8), rhs.shape)
    is_exact_half = (settings.inputs, settings.data_type) == (Inputs.INTEGERS, DataType.F16)
    if is_exact_half and k > _EXACT_HALF_TERMS:
        rhs = rhs * (rng.random(rhs.shape, np.float32) < _EXACT_HALF_TERMS / k)
    if isinstance(problem, SparseGemm):
        patterns = rng.integers(len(_PATTERNS), size=(*lhs.shape[:2], cdiv(k, SPARSE_GROUP)))
        lhs = np.where(_PATTERNS[patterns].reshape(*lhs.shape[:2], -1)[..., :k], lhs, 0)
    element = element_type(settings.data_type, PLAIN)
    if settings.data_type.is_float:
        addend = _draw(rng, settings, problem.dst, 11).astype(element) if scales(problem) else None
        return Operands(lhs.astype(element), rhs.astype(element), addend)
    lhs, rhs = (
        np.clip(values.astype(np.int16) + zero, 0, 255).astype(element)
        for values, zero in ((lhs, LHS_ZERO), (rhs, RHS_ZERO))
    )
    return Operands(lhs, rhs, rng.integers(-8, 9, (1, 1, problem.shape.n), np.int32))


def elements(memory: Array, storage: Storage, start: int = 0) -> Array:
    """A view of the matrices that lie in flat memory from element `start` on."""
    steps = (storage.leading, 1) if storage.order is Order.ROW else (1, storage.leading)
    strides = [step * memory.itemsize for step in (storage.batch_stride, *steps)]
    return np.ndarray(storage[:3], memory.dtype, memory, start * memory.itemsize, strides)


def laid_out(matrices: Array, storage: Storage, filler: int, margin_bytes: int = 0) -> Array:
    """Flat memory that holds the matrices. Every other byte is `filler`."""
    size_bytes = storage.span * matrices.itemsize + 2 * margin_bytes
    memory = np.full(size_bytes, filler, np.uint8).view(matrices.dtype)
    elements(memory, storage, margin_bytes // matrices.itemsize)[...] = matrices
    return memory
