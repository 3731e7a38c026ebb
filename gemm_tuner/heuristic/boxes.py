"""Boxes of shapes: a range for each size and for the workload, as branches cut them."""

import math
from operator import lt
from typing import NamedTuple

import numpy as np

from gemm_tuner.problem.experiment import Shape

AXES = (*Shape._fields, "workload")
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
    """The shapes with `low < feature <= high` on each of AXES."""

    low: Sizes = (0.5, 0.5, 0.5, 0.5, 0.0)
    high: Sizes = (math.inf,) * len(AXES)

    def cut(self, axis: int, threshold: float) -> tuple["Box", "Box"]:
        def moved(sizes: Sizes) -> Sizes:
            return (*sizes[:axis], threshold, *sizes[axis + 1 :])

        return Box(self.low, moved(self.high))._tight(), Box(moved(self.low), self.high)._tight()

    def meets(self, other: "Box") -> bool:
        return all(map(lt, self.low, other.high)) and all(map(lt, other.low, self.high))

    def faces_within(self, outer: "Box") -> list[tuple[int, float]]:
        """The axis and place of each of this box's faces that passes through the other box."""
        return [
            (axis, face)
            for axis in range(len(AXES))
            for face in (self.low[axis], self.high[axis])
            if outer.low[axis] < face < outer.high[axis]
        ]

    def range_of(self, feature: str) -> tuple[float, float]:
        """A feature lies above the first bound, and at most at the second."""

        def bound(up: Sizes, down: Sizes) -> float:
            (m, n, k, *_), (_, least_n, least_k, *_) = up, down
            match feature:
                case "r_mn":
                    return m / least_n
                case "r_mk":
                    return m / least_k
                case "r_nk":
                    return n / least_k
                case "r_mnk":
                    return m * k / least_n
            return up[AXES.index(feature)]

        return bound(self.low, self.high), bound(self.high, self.low)

    def _tight(self) -> "Box":
        """Narrows the workload to what the sizes allow, which spares cuts that part nothing."""
        low, high = (workload(*sizes[:4]) for sizes in self)
        return Box(
            (*self.low[:4], max(low, self.low[4])), (*self.high[:4], min(high, self.high[4]))
        )


def workload(m: float, n: float, _k: float, b: float) -> float:
    return m * n * b / 20
