"""qasymm8's fixed-point output stage, as ACL computes it."""

from math import frexp
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Requantisation(NamedTuple):
    """In the order of the kernels' `stage` argument."""

    lhs_offset: int  # minus the zero point, like the next
    rhs_offset: int
    offsets_term: int  # K times both offsets, wrapped to 32 bits
    multiplier: int
    shift: int
    zero_point: int
    lowest: int
    highest: int


def fixed_point(scale: float) -> tuple[int, int]:
    """The multiplier Q and the right shift s for which scale = Q · 2^-31 · 2^-s."""
    fraction, exponent = frexp(float(np.float32(scale)))
    return round(fraction * 2**31), -exponent


def wrap_int32(value: int) -> int:
    return (value + 2**31) % 2**32 - 2**31


def stage_for(
    sums: NDArray[np.int64], k: int, zero_points: tuple[int, int, int], bounds: tuple[int, int]
) -> Requantisation:
    """Uses the whole range, unsaturated. The zero points are of the LHS, the RHS and the output."""
    lhs, rhs, output = zero_points
    scale = fixed_point(120 / max(np.abs(sums).max(), 1))
    return Requantisation(-lhs, -rhs, wrap_int32(k * lhs * rhs), *scale, output, *bounds)


def requantise(
    x: NDArray[np.int64], stage: Requantisation, floors_multiply: bool
) -> NDArray[np.int64]:
    """From sums with their offsets and bias to output values."""
    right = max(stage.shift, 0)
    half_step = (1 << right) >> 1
    product = (x << max(-stage.shift, 0)).astype(np.int32).astype(np.int64) * stage.multiplier
    if floors_multiply:
        scaled = ((product >> 31) + half_step) >> right
    else:
        high = (product + 2**30) >> 31
        scaled = np.sign(high) * ((np.abs(high) + half_step) >> right)
    return np.clip(scaled + stage.zero_point, stage.lowest, stage.highest)
