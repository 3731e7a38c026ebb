"""All that the child process needs of an OpenCL device.

A driver may be at the far end of a slow link. So only building, the questions and `wait` need an
answer. The other calls join one queue, in order, and return a handle at once. Handles are opaque,
and dropping one frees it once the queue has no more use for it.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gemm_tuner.problem.errors import TunerError
from gemm_tuner.problem.experiment import DataType
from gemm_tuner.problem.geometry import Size3
from gemm_tuner.runners.opencl.description import DeviceInfo, build_options, describe

# Launches on the device, beyond the latest fence's. Mali's driver takes memory for each.
MOST_IN_FLIGHT = 128
# CL_OUT_OF_RESOURCES, CL_INVALID_WORK_GROUP_SIZE and CL_INVALID_WORK_ITEM_SIZE
SIZE_REFUSALS = -5, -54, -55


class DriverError(TunerError):
    """Raised by the call that failed, or at the latest by `wait` on the first fence after it."""


class BuildFailed(Exception):
    """Carries the compiler's log."""


class Buffer(Protocol):
    """Memory on the device, or an image of it."""

    @property
    def size(self) -> int:
        """In bytes."""


Handle: TypeAlias = Any  # means something only to the driver that gave it
Argument: TypeAlias = Buffer | int | bytes | None  # an int is a uint; other values come packed
# A launch's start and end in nanoseconds, by the device's clock. None for a refused local size.
Stamps: TypeAlias = tuple[int, int] | None


class KernelInfo(NamedTuple):
    work_group_size: int
    private_bytes: int
    local_bytes: int


class Readout(NamedTuple):
    """What a fence asked for."""

    stamps_ns: list[Stamps]
    contents: bytes


class Driver(ABC):
    """One open device."""

    round_trip_s = 0.0  # above 0 for a device of another machine

    def __init__(self, info: DeviceInfo) -> None:
        self.info = info
        self.device = describe(info)
        self.build_options = build_options(info)

    @abstractmethod
    def build(self, code: str | bytes) -> tuple[Handle, str]:
        """A program and the compiler's log, from source or from a binary. Or `BuildFailed`."""

    def load(self, binaries: Sequence[bytes]) -> list[Handle | None]:
        """A program for each binary that the driver takes."""
        programs = []
        for binary in binaries:
            try:
                programs.append(self.build(binary)[0])
            except BuildFailed:
                programs.append(None)
        return programs

    @abstractmethod
    def free_bytes(self) -> int | None:
        """In the memory of the device's machine, if that tells."""

    @abstractmethod
    def resident_bytes(self) -> int:
        """Of the process that holds the driver."""

    @abstractmethod
    def binary(self, program: Handle) -> bytes: ...

    @abstractmethod
    def kernel(self, program: Handle, name: str) -> Handle: ...

    @abstractmethod
    def kernel_info(self, kernel: Handle) -> KernelInfo:
        """Asked before a kernel is first timed, so a distant driver fetches it with `kernel`."""

    @abstractmethod
    def allocate(self, size_bytes: int) -> Buffer: ...

    @abstractmethod
    def image(
        self, buffer: Buffer, data_type: DataType, size: tuple[int, int], row_bytes: int
    ) -> Buffer:
        """A read-only view of the buffer, as pixels of four floats. `size` is width and height."""

    @abstractmethod
    def write(self, buffer: Buffer, values: NDArray[Any]) -> None:
        """Copies the values to the buffer's start. They may be changed as soon as this returns."""

    @abstractmethod
    def clear(self, buffer: Buffer, size_bytes: int) -> None:
        """Sets the first bytes to zero."""

    @abstractmethod
    def launch(
        self, kernel: Handle, arguments: Sequence[Argument], gws: Size3, sizes: Sequence[Size3]
    ) -> list[Handle]:
        """One launch at each local size. Only the next fence can ask for their times."""

    @abstractmethod
    def fence(self, launches: Sequence[Handle], read: Buffer | None = None) -> Handle:
        """Sends the queue off, and asks for these launches' times and all of a buffer's bytes.

        Several fences can be under way, which hides a link's delay as well as Python's.
        """

    @abstractmethod
    def wait(self, fence: Handle) -> Readout:
        """Called once for a fence, the oldest first."""

    def upload(self, values: NDArray[Any]) -> Buffer:
        buffer = self.allocate(values.nbytes)
        self.write(buffer, values)
        return buffer

    def read(self, buffer: Buffer, element: np.dtype[Any]) -> NDArray[Any]:
        return np.frombuffer(self.wait(self.fence((), buffer)).contents, element)
