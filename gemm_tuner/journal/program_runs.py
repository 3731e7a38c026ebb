"""What the journal keeps of the runs of a user's program."""

from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct

from gemm_tuner.acl.launches.times import Breakdown
from gemm_tuner.problem.experiment import Experiment
from gemm_tuner.problem.geometry import Role, Size3


class Finalist(Struct, frozen=True):
    experiment: Experiment  # clamped
    local_sizes: dict[Role, Size3]


Entry = tuple[Finalist, ...]  # what one leaf makes each layer of a shape run


class Raced(Finalist, frozen=True):
    """What the finals in the program chose for one layer. Times are of one launch there."""

    time_us: float
    baseline_us: float


class Uptake(StrEnum):
    """What ACL did with a .mlgo file."""

    TAKEN = "taken"
    IGNORED = "ignored"
    UNUSED = "unused"  # the file leaves every layer of this program to ACL
    UNKNOWN = "unknown"


class RunTimes(NamedTuple):
    time_us: float  # an inference, the whole command, or the number that the user's metric found
    kernels: Breakdown | None


class Pair(NamedTuple):
    """Two runs in a row."""

    before: RunTimes  # without our files
    after: RunTimes


class PairedRuns(Struct, frozen=True):
    command: str
    board: str
    metric: str | None
    pairs: tuple[Pair, ...]
    uptake: Uptake
    reason: str  # for the uptake
