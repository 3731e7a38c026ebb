"""Why a search ended."""

from enum import StrEnum


class Stop(StrEnum):
    SETTLED = "more measuring is unlikely to gain 1%"
    SHARE = "the budget's share of the experiments is measured"
    TIME = "the time is up"
    EXHAUSTED = "every candidate is measured"
    INTERRUPTED = "it was interrupted"
    LOST = "the board was lost"
