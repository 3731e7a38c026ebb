"""Boxes of shapes: a range for each of m, n, k and b, in the terms of a tree's branches."""

import math
from typing import NamedTuple, Self

import numpy as np

from gemm_tuner.problem.experiment import Shape

HALVES_EXACT_BELOW = 1 << 23  # in float32

Sizes = tuple[float, ...]


def cut_above(size: float) -> float:
    """The threshold that parts this size from the next."""
    return math.floor(size) + 0.5 if size < HALVES_EXACT_BELOW else float(np.float32(size))


def cut_below(size: float) -> float:
    if size < HALVES_EXACT_BELOW:
        return math.ceil(size) - 0.5
    return float(np.nextafter(np.float32(size), np.float32(0)))


class Box(NamedTuple):
    """The shapes with `low < size <= high` on every axis."""

    low: Sizes = (0.5,) * 4
    high: Sizes = (math.inf,) * 4

    @classmethod
    def around(cls, shape: Shape, reach: Sizes = (1,) * 4) -> Self:
        """The shapes within a factor of `reach` of this one, in each size."""
        pairs = list(zip(shape, reach, strict=True))
        low = tuple(cut_below(size / factor) for size, factor in pairs)
        return cls(low, tuple(cut_above(size * factor) for size, factor in pairs))

    def cut(self, axis: int, threshold: float) -> tuple["Box", "Box"]:
        def moved(sizes: Sizes) -> Sizes:
            return (*sizes[:axis], threshold, *sizes[axis + 1 :])

        return Box(self.low, moved(self.high)), Box(moved(self.low), self.high)

    def faces_within(self, outer: "Box") -> list[tuple[int, float]]:
        """The axis and place of each of this box's faces that passes through the other box."""
        return [
            (axis, face)
            for axis in range(4)
            for face in (self.low[axis], self.high[axis])
            if outer.low[axis] < face < outer.high[axis]
        ]

    def range_of(self, feature: str) -> tuple[float, float]:
        """A feature lies above the first bound and at most at the second, but for rounding."""

        def bound(up: Sizes, down: Sizes) -> float:
            (m, n, k, b), (_, least_n, least_k, _) = up, down
            match feature:
                case "r_mn":
                    return m / least_n
                case "r_mk":
                    return m / least_k
                case "r_nk":
                    return n / least_k
                case "r_mnk":
                    return m * k / least_n
                case "workload":
                    return m * n * b / 20
            return up[Shape._fields.index(feature)]

        return bound(self.low, self.high), bound(self.high, self.low)
