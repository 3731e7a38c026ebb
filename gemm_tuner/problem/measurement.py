"""What is asked of a runner, and what it answers. The journal stores these records."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from numbers import Integral
from statistics import median
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import force_setattr

from gemm_tuner.problem.device import Device
from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.problem.experiment import Choice, Experiment
from gemm_tuner.problem.geometry import Role, Size3

DRIVER_LWS: Size3 = (0, 0, 0)  # the driver chooses; ACL's tuner CSV spells it the same way
# The reason of a screening that answers a full request.
HOPELESS = "hopeless: hundreds of times slower than the best, so not searched or repeated"


class Status(StrEnum):
    OK = "ok"
    UNSUPPORTED = "unsupported"
    BUILD_FAILED = "build_failed"
    RUN_FAILED = "run_failed"
    WRONG_RESULT = "wrong_result"
    TIMEOUT = "timeout"
    CRASHED = "crashed"


class Purpose(StrEnum):
    FULL = "full"  # the local-size search, then repeats
    SCREENING = "screening"  # a single launch
    FINAL = "final"  # a finalist again, interleaved with its rivals
    PROOF = "proof"  # a winner or ACL's choice once more, for the gain; it chooses nothing
    DRIFT = "drift"  # the reference kernel


class TunerMode(Choice):
    """The breadth of the local-size search, as in ACL's tuner."""

    OFF = "off"
    RAPID = "rapid"
    NORMAL = "normal"
    EXHAUSTIVE = "exhaustive"


class Build(Choice):
    """How much a kernel knows when it is compiled."""

    GENERIC = "generic"  # block sizes and flags, and h0 or v0 where they interleave
    EXACT = "exact"  # all that ACL's build knows, such as the edge remainders


def _local_size(given: Sequence[int]) -> Size3:
    sizes = list(given) if isinstance(given, Iterable) else []
    if len(sizes) not in (2, 3) or not all(isinstance(x, Integral) and x >= 0 for x in sizes):
        raise InputError(expected("local_sizes", "sizes such as (8, 2) or (32, 4, 1)", given))
    x, y, z, *_ = *map(int, sizes), 1
    return (x, y, z) if x and y and z else DRIVER_LWS


class Timing(Struct, frozen=True, omit_defaults=True):
    """As with Arm's script, iteration 1 is the local-size search and the others are samples."""

    mode: TunerMode = TunerMode.RAPID
    iterations: int = 5
    local_sizes: tuple[Size3, ...] = ()  # replaces the mode's candidates for the GEMM kernel

    def __post_init__(self) -> None:
        """Takes a mode's name, and sizes such as `[(8, 2)]`."""
        if not isinstance(self.iterations, Integral) or self.iterations < 1:
            raise InputError(expected("iterations", "a positive number", repr(self.iterations)))
        force_setattr(self, "mode", TunerMode(self.mode))
        force_setattr(self, "iterations", int(self.iterations))
        force_setattr(self, "local_sizes", tuple(map(_local_size, self.local_sizes)))

    @property
    def samples(self) -> int:
        """How often the winner of the search runs again."""
        return max(self.iterations - 1, 1)


class Request(Struct, frozen=True, omit_defaults=True, gc=False):
    experiment: Experiment
    purpose: Purpose = Purpose.FULL
    timing: Timing = Timing()
    build: Build = Build.GENERIC
    # Skips the search: every iteration is a sample, at these sizes. A kernel that is not named,
    # or whose size does not fit, gets its untuned size.
    pinned: tuple[tuple[Role, Size3], ...] | None = None
    traced: bool = False  # asks for the observation's timeline

    def __str__(self) -> str:
        return str(self.experiment)


class LaunchSpan(NamedTuple):
    """One launch, by the device's clock."""

    name: str
    lws: Size3
    start_ns: int
    end_ns: int


class Resources(Struct, frozen=True, omit_defaults=True, gc=False):
    """What the driver reveals of a built kernel."""

    private_bytes: int | None = None
    local_bytes: int | None = None
    registers: int | None = None
    occupancy: float | None = None  # 0 to 1
    dot_product: bool = False  # built with the device's dot-product instruction


class Launch(Struct, frozen=True, omit_defaults=True, gc=False):
    """One kernel of an experiment, at its best local size."""

    role: Role
    name: str  # ACL's name for this kernel
    gws: Size3
    lws: Size3
    samples_us: tuple[float, ...]
    untuned_us: float | None = None  # at ACL's untuned local size
    resources: Resources | None = None

    @property
    def median_us(self) -> float:
        return median(self.samples_us)


class Observation(Struct, frozen=True, omit_defaults=True, gc=False):
    """The answer to one request. Only `ok` has launches; every other status has a reason."""

    experiment: Experiment
    status: Status
    purpose: Purpose = Purpose.FULL
    launches: tuple[Launch, ...] = ()
    reason: str = ""
    build: Build = Build.GENERIC
    checked: bool = True  # the output was compared with a reference
    caveat: str = ""  # why ACL's operator would take another time; such rows are not exported
    device_us: float = 0.0  # all timed launches that this request ran, the search included
    timeline: tuple[LaunchSpan, ...] = ()  # of those launches, if asked for; the journal keeps none

    @classmethod
    def failed(cls, request: Request, status: Status, reason: str) -> "Observation":
        return cls(request.experiment, status, request.purpose, (), reason, request.build)

    @property
    def time_us(self) -> float:
        return sum(launch.median_us for launch in self.launches)


class Setup(Struct, frozen=True, omit_defaults=True):
    """What measured. Times compare only where all but `board` agree."""

    runner: str  # opencl, acl or replay
    device: Device
    kernel_source: str = ""  # a digest of the kernels, binaries or table
    board: str = ""  # tells equal devices apart: a host name or a serial, and the device's number


class Condition(Struct, frozen=True, omit_defaults=True):
    """A board's state, as far as it offers it."""

    temperature_c: float | None = None
    gpu_clock_mhz: float | None = None
