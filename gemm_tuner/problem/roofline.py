"""A GEMM's arithmetic and its least memory traffic, for one shape or for arrays of shapes."""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

Amount = Any  # a number, or an array with one for each shape


class Work(NamedTuple):
    operations: Amount
    moved_bytes: Amount  # each matrix once

    @classmethod
    def of(
        cls, shape: Sequence[Amount], element_bytes: Sequence[Amount], batches: Sequence[Amount]
    ) -> "Work":
        """`element_bytes` and `batches` are those of the LHS, the RHS and the output."""
        m, n, k, b = shape
        matrices = zip((m * k, k * n, m * n), element_bytes, batches, strict=True)
        return cls(2 * m * n * k * b, sum(map(prod, matrices)))

    @property
    def intensity(self) -> Amount:
        return self.operations / self.moved_bytes

    def gflops(self, time_us: Amount) -> Amount:
        return self.operations / time_us / 1e3

    def gb_s(self, time_us: Amount) -> Amount:
        return self.moved_bytes / time_us / 1e3
