"""How far a search got, and why it ended."""

from enum import StrEnum

from msgspec import Struct

MUCH_LEFT = 0.05  # several times what a settled search leaves, and beyond the estimate's wandering


class Stop(StrEnum):
    """From the best end to the worst."""

    EXHAUSTED = "exhausted"  # no candidate is left that would launch another kernel
    SETTLED = "settled"  # more measuring is unlikely to gain much
    SHARE = "share"  # of the budget, like the next
    TIME = "time"
    INTERRUPTED = "interrupted"
    LOST = "lost"  # the board


class Effort(Struct, frozen=True):
    candidates: int
    measured: int  # of those, earlier runs included
    seconds: float
    stop: Stop
    gain_left: float | None  # the share of the time that more measuring may save; None if unknown
    is_live: bool = True  # the times are fresh, and not a table's

    @property
    def is_provisional(self) -> bool:
        """Before the finals, times may be single launches, or of builds other than ACL's."""
        if self.stop in (Stop.SHARE, Stop.TIME):
            return self.gain_left is None or self.gain_left >= MUCH_LEFT
        return self.stop in (Stop.INTERRUPTED, Stop.LOST)


NEVER_ENDED = Effort(0, 0, 0.0, Stop.INTERRUPTED, None)  # killed, or still under way
