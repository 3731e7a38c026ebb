"""How far a search got, and why it ended."""

from dataclasses import dataclass
from enum import StrEnum

MUCH_LEFT = 0.05  # several times what a settled search leaves, and beyond the estimate's wandering
WILD_GUESS = 0.5  # a higher estimate tells only that the model knows next to nothing


class Stop(StrEnum):
    """From the best end to the worst."""

    EXHAUSTED = "every candidate is measured"
    SETTLED = "more measuring is unlikely to gain much"
    SHARE = "the budget's share of the experiments is measured"
    TIME = "the time is up"
    INTERRUPTED = "it was interrupted"
    LOST = "the board was lost"


@dataclass(frozen=True)
class Effort:
    candidates: int
    measured: int  # of those, earlier runs included
    seconds: float
    stop: Stop
    gain_left: float | None  # the share of the time that more measuring may save; None if unknown
    is_live: bool = True  # the times are fresh, and not a table's

    @property
    def is_too_little(self) -> bool:
        if self.stop in (Stop.SETTLED, Stop.EXHAUSTED):
            return False
        return self.gain_left is None or self.gain_left >= MUCH_LEFT

    @property
    def is_provisional(self) -> bool:
        """Before the finals, times may be single launches, or of builds other than ACL's."""
        return self.is_too_little or self.stop in (Stop.INTERRUPTED, Stop.LOST)

    def __str__(self) -> str:
        text = (
            f"Measured {self.measured:,} of {self.candidates:,} candidates "
            f"({self.measured / self.candidates:.1%}); "
            f"stopped after {self.seconds:.1f} s, as {self.stop}"
        )
        if not self.is_too_little:
            return text
        left = (
            " even to estimate what is left to gain"
            if self.gain_left is None or self.gain_left > WILD_GUESS
            else f": an estimated {self.gain_left:.0%} of the time is left to gain"
        )
        budget = " with a larger --budget, or none," * (self.stop in (Stop.TIME, Stop.SHARE))
        return (
            f"{text}\nToo little was measured{left}.\n"
            f"Layers in doubt are left to ACL. Run again into the same folder{budget} to gain more."
        )
