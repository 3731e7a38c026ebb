"""How much `tune` may measure."""

import re
import time
from typing import NamedTuple, Self

from gemm_tuner.problem.errors import InputError, expected

_NUMBER = r"([0-9]{1,9}(?:\.[0-9]*)?|\.[0-9]+)"
_TIME = re.compile(rf"(?:{_NUMBER}h)?(?:{_NUMBER}m(?:in)?)?(?:{_NUMBER}s)?")


class Budget(NamedTuple):
    """With neither field, the search stops once more measuring is unlikely to gain 1%."""

    seconds: float | None = None
    share: float | None = None  # of the candidates, from 0 to 1

    @classmethod
    def parse(cls, text: str | None) -> Self:
        if text is None:
            return cls()
        compact = str(text).replace(" ", "").lower()
        if match := re.fullmatch(rf"{_NUMBER}%", compact):
            if 0 < float(match[1]) <= 100:
                return cls(share=float(match[1]) / 100)
        elif match := _TIME.fullmatch(compact):
            hours, minutes, seconds = map(float, match.groups("0"))
            if total := 3600 * hours + 60 * minutes + seconds:
                return cls(seconds=total)
        allowed = "a time such as 90s, 10m or 1h30m, or a share up to 100% such as 5%"
        raise InputError(expected("--budget", allowed, repr(text)))

    def part(self, started: float, parts: int) -> Self:
        """An equal part of the time left since `started`. A slow start takes at most half."""
        if not self.seconds:
            return self
        left_s = max(started + self.seconds - time.monotonic(), self.seconds / 2 / parts)
        return type(self)(left_s / parts)
