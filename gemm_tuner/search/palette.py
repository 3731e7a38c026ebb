"""The few local sizes that a candidate is tried at, learned from those that win.

The best local size can halve a kernel's time, so ranking configs at poor ones loses the winner.
ACL's `rapid` sizes are too few for that, and its `normal` ones too many to try on every candidate.
"""

from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from itertools import product
from math import prod
from random import Random

from gemm_tuner.problem.geometry import Size3
from gemm_tuner.problem.measurement import DRIVER_LWS, Timing

FAVOURITES, GUESSES = 4, 2
_POWERS = [1, 2, 4, 8, 16, 32, 64]
_PLAUSIBLE = [s for s in product(_POWERS, _POWERS[:-1], (1, 2, 4)) if 8 <= prod(s) <= 256]
_FIRST = (8, 2, 1), (16, 4, 1), (4, 8, 1), (16, 2, 1)  # a spread, until some have won


class Palette:
    def __init__(self, seed: int) -> None:
        self._wins = Counter(_FIRST)
        self._random = Random(seed)

    def start_with(self, old_wins: Iterable[Size3]) -> None:
        """They count for little, so that this device's own wins soon outweigh them."""
        usual = Counter(size for size in old_wins if size != DRIVER_LWS).most_common(FAVOURITES)
        self._wins.update({size: 2 for size, _ in usual})

    def note_win(self, size: Size3) -> None:
        if size != DRIVER_LWS:
            self._wins[size] += 1

    def timing(self, base: Timing, gws: Size3, leaders: Size3 | None) -> Timing:
        """The size of the layer's leader, the usual winners, and some guesses."""
        favourites = (size for size, _ in self._wins.most_common(FAVOURITES))
        guesses = self._random.sample(options := _plausible(gws), min(GUESSES, len(options)))
        sizes = (_within(x, gws) for x in (leaders or DRIVER_LWS, *favourites, *guesses))
        kept = tuple(dict.fromkeys(size for size in sizes if prod(size) > 1))
        return Timing(base.mode, base.iterations, kept)


@lru_cache(4096)
def _plausible(gws: Size3) -> list[Size3]:
    return sorted({_within(size, gws) for size in _PLAUSIBLE})


def _within(size: Size3, gws: Size3) -> Size3:
    return min(size[0], gws[0]), min(size[1], gws[1]), min(size[2], gws[2])
