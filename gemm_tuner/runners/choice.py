"""Where to measure."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from msgspec import Struct
from msgspec.structs import force_setattr

from gemm_tuner.acl.targets import GpuChoice
from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.problem.experiment import Choice, DataType
from gemm_tuner.runners.base import Runner


class Parallel(Choice):
    AUTO = "auto"
    NEVER = "never"
    ALWAYS = "always"


class RunnerChoice(Struct, frozen=True, kw_only=True, dict=True):
    """The default is our own kernels, on the best local device."""

    device: str | None = None  # numbers from `devices`, part of a name, or "all" GPUs
    jobs: int | None = None  # builders; None measures what pays
    parallel: Parallel = Parallel.AUTO
    binaries: Path | None = None  # a folder with ACL's benchmark programs
    via: tuple[str, ...] = ()  # adb[:SERIAL] or ssh://[USER@]HOST[:PORT]
    scheduler: str | None = None  # a Dask scheduler's address
    replay: Path | None = None  # a recorded table
    runner: Runner | None = None  # the caller's own
    target: str | None = None  # the GPU's name in ACL, for boards that do not tell
    acl_version: str | None = None  # decides qasymm8's rounding; None is the newest
    data_types: tuple[DataType, ...] = ()  # a device that has these is preferred
    builds_early: bool = False  # many builds are coming, so builders start with the device

    def __post_init__(self) -> None:
        """Takes a device's number, one board, and plain strings for paths and `parallel`."""
        if self.jobs is not None and not (isinstance(self.jobs, int) and self.jobs > 0):
            raise InputError(expected("jobs", "None or a positive number", repr(self.jobs)))
        via: Iterable[str] = self.via
        force_setattr(self, "device", None if self.device is None else str(self.device))
        force_setattr(self, "parallel", Parallel(self.parallel))
        force_setattr(self, "via", (via,) if isinstance(via, str) else tuple(via))
        force_setattr(self, "binaries", self.binaries and Path(self.binaries))
        force_setattr(self, "replay", self.replay and Path(self.replay))
        elsewhere = self.binaries or self.via or self.scheduler or self.device
        if self.replay and elsewhere:
            raise InputError("--replay takes no --device, -e, --via or --scheduler")
        if self.runner and (elsewhere or self.replay):
            raise InputError("a runner of your own takes no other place to measure")
        _ = self.gpu  # a bad name or release is refused before anything starts

    @cached_property
    def gpu(self) -> GpuChoice:
        return GpuChoice.parse(self.target, self.acl_version)
