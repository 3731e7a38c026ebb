"""What an operation should give, computed on the host in double precision.

It shares nothing with the device's route: convolutions are summed tap by tap, with no im2col, and
a sparse LHS is multiplied as it is.
"""

from itertools import product
from math import sqrt
from typing import NamedTuple

import numpy as np

from gemm_tuner.problem.experiment import DataType
from gemm_tuner.problem.quantisation import Requantisation, requantise, stage_for
from gemm_tuner.profile.case import Inputs, Settings, scales
from gemm_tuner.profile.operands import LHS_ZERO, RHS_ZERO, Array, Operands
from gemm_tuner.profile.problems import Conv, Gemm, Problem

_MARGIN = 4  # over the typical size of the rounding errors: about ten standard deviations


class Expected(NamedTuple):
    values: Array
    bound: Array | None = None  # on each element's error; None allows none
    raw: Array | None = None  # qasymm8 only, like the next: the sums before offsets and bias
    stage: Requantisation | None = None


def _convolve(conv: Conv, inputs: Array, weights: Array, pad_value: float) -> Array:
    axes = conv.axes
    volume = inputs.reshape(conv.batch, *conv.size, conv.channels)
    taps = weights.reshape(*(axis.window for axis in axes), conv.channels, conv.filters)
    sums = np.zeros((conv.batch, *(axis.outputs for axis in axes), conv.filters), inputs.dtype)
    for tap in product(*(range(axis.window) for axis in axes)):
        seen = volume
        for dimension, (axis, offset) in enumerate(zip(axes, tap, strict=True), 1):
            places = np.arange(axis.outputs) * axis.stride + offset * axis.dilation - axis.pads[0]
            seen = seen.take(places, dimension, mode="clip")
            np.moveaxis(seen, dimension, 0)[(places < 0) | (places >= axis.size)] = pad_value
        sums += np.tensordot(seen, taps[tap], 1)
    return sums.reshape(conv.batch, -1, conv.filters)


def _multiply(problem: Problem, lhs: Array, rhs: Array, pad_value: float = 0) -> Array:
    if isinstance(problem, Conv):
        return _convolve(problem, lhs, rhs, pad_value)
    return np.broadcast_to(lhs @ rhs, problem.dst[:3])


def _sums_are_exact(problem: Problem, settings: Settings) -> bool:
    """Sequential inputs cancel along a plain GEMM's K. Elsewhere their sums can outgrow f16."""
    if settings.inputs is Inputs.SEQUENTIAL:
        return settings.data_type is DataType.F32 or isinstance(problem, Gemm)
    return settings.inputs in (Inputs.INTEGERS, Inputs.IDENTITY)


def _float(problem: Problem, operands: Operands, settings: Settings) -> Expected:
    element = operands.lhs.dtype
    limits = np.finfo(element)
    unit, tiny = float(limits.eps) / 2, float(limits.tiny)  # devices may flush what is below tiny
    lhs, rhs = operands.lhs.astype(np.float64), operands.rhs.astype(np.float64)
    sums, bound = _multiply(problem, lhs, rhs), None
    if not _sums_are_exact(problem, settings):
        # Each of K additions errs by up to `unit` times a partial sum, and the errors add up like
        # a random walk. The worst case, K · unit · |A||B|, would let any f16 result pass.
        partial_sums = np.sqrt(_multiply(problem, lhs**2, rhs**2)) + np.abs(sums)
        bound = _MARGIN * sqrt(problem.shape.k + 2) * (unit * partial_sums + tiny)
    if not (factors := scales(problem)) or operands.addend is None:
        return Expected(sums, bound)
    alpha, beta = (float(element.type(np.float32(factor))) for factor in factors)
    scaled, added = alpha * sums, beta * operands.addend.astype(np.float64)
    values = scaled + added
    rounding = _MARGIN * (unit * (np.abs(scaled) + np.abs(added)) + tiny)
    if bound is not None:
        return Expected(values, abs(alpha) * bound + rounding)
    with np.errstate(over="ignore"):
        is_exact = np.all([each.astype(element) == each for each in (scaled, added, values)], 0)
    return Expected(values, None if is_exact.all() else np.where(is_exact, 0, rounding))


def _quantised(problem: Problem, operands: Operands, settings: Settings) -> Expected:
    lhs, rhs = operands.lhs.astype(np.float64), operands.rhs.astype(np.float64)
    raw = _multiply(problem, lhs, rhs, pad_value=LHS_ZERO).astype(np.int64)
    sums = (_multiply(problem, lhs - LHS_ZERO, rhs - RHS_ZERO) + operands.addend).astype(np.int64)
    stage = stage_for(sums, problem.shape.k, (LHS_ZERO, RHS_ZERO, 130), (0, 255))
    values = requantise(sums, stage, settings.version.floors_multiply).astype(np.uint8)
    return Expected(values, None, raw.astype(np.int32), stage)


def expected_output(problem: Problem, operands: Operands, settings: Settings) -> Expected:
    return (_float if settings.data_type.is_float else _quantised)(problem, operands, settings)
