"""Compares an output, and the memory around it, with what is expected."""

from typing import Any, NamedTuple

import numpy as np

from gemm_tuner.profile.buffers import guard_bytes
from gemm_tuner.profile.operands import Array, elements, laid_out
from gemm_tuner.profile.storage import Storage

GUARD_VALUE = 0xA5
SHOWN_MISMATCHES = 5


def ulps(a: Any, b: Any) -> float:
    """How many values of their type lie from one to the other."""
    if a.dtype.kind != "f":
        return abs(int(a) - int(b))
    if np.isnan(a) or np.isnan(b):
        return np.inf
    ranks = [int(np.abs(x).view(f"u{x.itemsize}")) * (-1 if x < 0 else 1) for x in (a, b)]
    return abs(ranks[0] - ranks[1])


class Inspection(NamedTuple):
    output: Array
    error_share: float | None  # the worst error as a share of its bound
    reason: str = ""  # empty if all is well
    details: tuple[str, ...] = ()


class Checker:
    """Guard zones lie before and after the output, and in the gaps between its rows and batches."""

    def __init__(self, storage: Storage, values: Array, bound: Array | None, element: Any) -> None:
        self._storage, self._values, self.bound = storage, values, bound
        with np.errstate(over="ignore"):
            self.expected = values.astype(element)
        self.start_bytes = guard_bytes(storage, self.expected.itemsize)
        is_float = self.expected.dtype.kind == "f"
        wrong = np.full_like(self.expected, np.nan) if is_float else ~self.expected
        self.poisoned = laid_out(wrong, storage, GUARD_VALUE, self.start_bytes)

    def output(self, memory: Array) -> Array:
        return elements(memory, self._storage, self.start_bytes // memory.itemsize)

    def wrong(self, output: Array) -> Array:
        differs: Array = output != self.expected
        if self.bound is not None:
            differs &= ~(np.abs(output - self._values) <= self.bound)  # so that NaN is wrong
        return differs

    def agree(self, ours: Array, theirs: Array) -> bool:
        """Each may err by the bound, in opposite directions."""
        same = ours == theirs
        if self.bound is not None:
            with np.errstate(invalid="ignore"):
                same |= np.abs(ours.astype(np.float64) - theirs) <= 2 * self.bound
        return bool(same.all())

    def check(self, memory: Array) -> Inspection:
        output = self.output(memory)
        with np.errstate(invalid="ignore"):
            wrong = self.wrong(output)
        reasons, details = [], []
        if count := np.count_nonzero(wrong):
            reasons.append(f"{count:,} of {wrong.size:,} outputs are wrong")
            details += self._mismatches(output, np.flatnonzero(wrong))
        damaged = self._damaged_bytes(memory)
        if damaged.size:
            reasons.append(f"{damaged.size:,} bytes outside the output were overwritten")
            first, last = damaged[[0, -1]] - self.start_bytes
            details.append(
                f"overwritten: from byte {first} to {last}, counted from the output's start"
            )
        share = None if reasons else self._error_share(output)
        return Inspection(output, share, "; ".join(reasons), tuple(details))

    def _error_share(self, output: Array) -> float | None:
        if self.bound is None:
            return None
        counts = (self.bound > 0) & np.isfinite(output)
        shares = np.abs(output - self._values) / np.where(counts, self.bound, 1)
        return float(shares.max(initial=0, where=counts))

    def _damaged_bytes(self, memory: Array) -> Array:
        guards = memory.copy()
        self.output(guards)[...] = self.output(self.poisoned)
        return np.flatnonzero(guards.view(np.uint8) != self.poisoned.view(np.uint8))

    def _mismatches(self, output: Array, wrong: Array) -> list[str]:
        places = np.unravel_index(wrong, output.shape)
        errors = np.abs(output[places].astype(np.float64) - self._values[places])
        worst = wrong[np.argmax(errors)]  # NaN counts as the largest
        lines = [f"first: {self._describe(output, each)}" for each in wrong[:SHOWN_MISMATCHES]]
        return [*lines, f"worst: {self._describe(output, worst)}"]

    def _describe(self, output: Array, index: int) -> str:
        batch, row, column = place = np.unravel_index(index, output.shape)
        got, wanted = output[place], self.expected[place]
        allowed = "" if self.bound is None else f" ± {self.bound[place]:.3g}"
        return (
            f"batch {batch}, row {row}, column {column}: got {got!s}, expected {wanted!s}{allowed}"
            f" ({ulps(got, wanted):,} ULPs apart)"
        )
