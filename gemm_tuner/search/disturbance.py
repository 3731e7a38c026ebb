"""How far one reading can be trusted, learned from readings that repeat another."""

from collections.abc import Sequence
from functools import cached_property
from math import ceil, inf, log
from statistics import median

import numpy as np

from gemm_tuner.problem.features import Floats
from gemm_tuner.results.repeats import DISTURBED

BAD_LUCK = 0.01  # the accepted chance that all of a candidate's readings were disturbed
MOST_READINGS = 8
RARE = 0.03  # a smaller share of disturbed readings costs less than guarding against it
LEAST_MARGIN, MOST_MARGIN = log(0.7), log(2.0)


class Disturbance:
    """All figures are logs of ratios."""

    def __init__(self) -> None:
        self._excess: dict[int, list[float]] = {}  # each later reading, over the candidate's least
        self._firsts: dict[int, float] = {}

    def note(self, candidate: int, times_us: Sequence[float]) -> None:
        """Takes all the readings of one launch. The first may have been repeated for being slow."""
        if len(times_us) > 1:
            first, *self._excess[candidate] = (log(each / min(times_us)) for each in times_us)
            self._firsts[candidate] = first
            vars(self).pop("_repeats", None)

    @cached_property
    def _repeats(self) -> Floats:
        return np.array([excess for own in self._excess.values() for excess in own])

    @property
    def repeats(self) -> int:
        return len(self._repeats)

    @property
    def readings(self) -> int:
        """How many it takes to be sure of an undisturbed one."""
        share = (self._repeats > log(DISTURBED)).mean() if self.repeats else 0
        return 1 if share < RARE else min(ceil(log(BAD_LUCK) / log(min(share, 0.9))), MOST_READINGS)

    @property
    def disguise(self) -> tuple[float, float]:
        """The range, over the best time, in which a disturbed reading of a winner may lie."""
        sizes = self._repeats[self._repeats > log(DISTURBED)]
        if not len(sizes):
            return inf, inf
        least = max(float(np.quantile(sizes, 0.25)) + LEAST_MARGIN, log(DISTURBED))
        return least, float(sizes.max()) + MOST_MARGIN

    @property
    def scatter(self) -> float:
        """How far an undisturbed reading usually lies from its candidate's median."""
        steady = ([x for x in own if x <= log(DISTURBED)] for own in self._excess.values())
        apart = [abs(x - median(own)) for own in steady if len(own) > 2 for x in own]
        return median(apart or [0.0])

    @property
    def noise(self) -> float:
        """How far an undisturbed reading usually lies above the least."""
        sizes = np.array([*self._repeats, *self._firsts.values()])
        sizes = sizes[(sizes > 0) & (sizes <= log(DISTURBED))]
        return float(np.median(sizes)) if len(sizes) else 0.0
