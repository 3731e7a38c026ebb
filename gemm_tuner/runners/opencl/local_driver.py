"""This machine's OpenCL devices, through PyOpenCL."""

import ctypes
import warnings
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import wraps
from itertools import cycle
from typing import Any, NamedTuple, ParamSpec, TypeVar

import numpy as np
import psutil
import pyopencl as cl
from numpy.typing import NDArray

from gemm_tuner.problem.experiment import DataType
from gemm_tuner.problem.geometry import Size3
from gemm_tuner.problem.measurement import DRIVER_LWS
from gemm_tuner.runners.opencl.description import DEVICE_QUERIES, DeviceInfo
from gemm_tuner.runners.opencl.driver import (
    MOST_IN_FLIGHT,
    SIZE_REFUSALS,
    Argument,
    Buffer,
    BuildFailed,
    Driver,
    DriverError,
    KernelInfo,
    Readout,
)

P = ParamSpec("P")
T = TypeVar("T")
_START, _END = cl.profiling_info.START, cl.profiling_info.END
_SLOTS, _SLOT_BYTES = 64, 16  # for small reads: more than are ever in flight


def _with_our_errors(call: Callable[P, T]) -> Callable[P, T]:
    @wraps(call)
    def translated(*arguments: P.args, **options: P.kwargs) -> T:
        try:
            return call(*arguments, **options)
        except cl.Error as error:
            raise DriverError(str(error)) from None

    return translated


def all_devices() -> list[cl.Device]:
    devices = []
    with suppress(cl.Error):  # how the loader says that no driver is installed
        for platform in cl.get_platforms():
            with suppress(cl.Error):  # a driver without its hardware
                devices += platform.get_devices()
    return devices


@_with_our_errors
def device_info(device: cl.Device) -> DeviceInfo:
    info = {"PLATFORM_NAME": device.platform.name}
    for name in DEVICE_QUERIES:
        with suppress(cl.Error):
            info[name] = device.get_info(getattr(cl.device_info, name))
    return info | {"IMAGE_PITCH_ALIGNMENT": _pitch_alignment(device)}


def _pitch_alignment(device: cl.Device) -> int:
    """PyOpenCL names this query but refuses to make it, so ask the loader that it links to.

    The value stays 0 on a device that does not know the query.
    """
    pixels, size = ctypes.c_uint32(), ctypes.c_size_t(4)
    loader, handle = ctypes.CDLL(cl._cl.__file__), ctypes.c_void_p(device.int_ptr)
    query = cl.device_info.IMAGE_PITCH_ALIGNMENT
    loader.clGetDeviceInfo(handle, int(query), size, ctypes.byref(pixels), None)
    return pixels.value


def _value_type(argument: Argument) -> np.dtype[np.generic] | None:
    if isinstance(argument, bytes):
        return np.dtype(f"V{len(argument)}")
    return np.dtype(np.uint32) if isinstance(argument, int) else None


@dataclass
class _KernelHandle:
    handle: cl.Kernel
    knows_types: bool = False


class _Fence(NamedTuple):
    last: cl.Event | None
    launches: Sequence[cl.Event | None]
    memory: NDArray[np.uint8] | None


class LocalDriver(Driver):
    @_with_our_errors
    def __init__(self, device: cl.Device) -> None:
        super().__init__(device_info(device))
        warnings.simplefilter("ignore", cl.CompilerWarning)
        self._device, self._context = device, cl.Context([device])
        profiling = cl.command_queue_properties.PROFILING_ENABLE
        self.queue = cl.CommandQueue(self._context, properties=profiling)
        # Reading into ordinary memory would stall NVIDIA's queue, so use the driver's own.
        self._pinned = cl.Buffer(self._context, cl.mem_flags.ALLOC_HOST_PTR, _SLOTS * _SLOT_BYTES)
        access, shape = cl.map_flags.READ | cl.map_flags.WRITE, (_SLOTS, _SLOT_BYTES)
        slots, _ = cl.enqueue_map_buffer(self.queue, self._pinned, access, 0, shape, np.uint8)
        self._slots = cycle(slots)
        self._launches = 0  # ever queued
        self._fences: deque[tuple[int, cl.Event]] = deque()  # each with the launches before it

    def free_bytes(self) -> int:
        return psutil.virtual_memory().available

    def resident_bytes(self) -> int:
        return psutil.Process().memory_info().rss

    def build(self, code: str | bytes) -> tuple[cl.Program, str]:
        given = (code,) if isinstance(code, str) else ([self._device], [code])
        try:
            program = cl.Program(self._context, *given).build(self.build_options)
            return program, program.get_build_info(self._device, cl.program_build_info.LOG)
        except cl.Error as error:
            raise BuildFailed(str(error)) from None

    @_with_our_errors
    def binary(self, program: cl.Program) -> bytes:
        return bytes(program.get_info(cl.program_info.BINARIES)[0])

    @_with_our_errors
    def kernel(self, program: cl.Program, name: str) -> _KernelHandle:
        return _KernelHandle(cl.Kernel(program, name))

    @_with_our_errors
    def kernel_info(self, kernel: _KernelHandle) -> KernelInfo:
        names = cl.kernel_work_group_info
        queries = names.WORK_GROUP_SIZE, names.PRIVATE_MEM_SIZE, names.LOCAL_MEM_SIZE
        return KernelInfo(*(kernel.handle.get_work_group_info(q, self._device) for q in queries))

    @_with_our_errors
    def allocate(self, size_bytes: int) -> cl.Buffer:
        return cl.Buffer(self._context, cl.mem_flags.READ_WRITE, size_bytes)

    @_with_our_errors
    def image(
        self, buffer: Buffer, data_type: DataType, size: tuple[int, int], row_bytes: int
    ) -> cl.Image:
        channel = cl.channel_type.HALF_FLOAT if data_type is DataType.F16 else cl.channel_type.FLOAT
        view = cl.ImageDescriptor()
        view.image_type = cl.mem_object_type.IMAGE2D
        view.shape, view.pitches, view.buffer = (*size, 1), (row_bytes, 0), buffer
        pixel = cl.ImageFormat(cl.channel_order.RGBA, channel)
        return cl.Image(self._context, cl.mem_flags.READ_ONLY, pixel, desc=view)

    @_with_our_errors
    def write(self, buffer: Buffer, values: NDArray[Any]) -> None:
        cl.enqueue_copy(self.queue, buffer, np.ascontiguousarray(values))

    @_with_our_errors
    def clear(self, buffer: Buffer, size_bytes: int) -> None:
        zero = np.zeros(1, np.uint32 if size_bytes % 4 == 0 else np.uint8)
        cl.enqueue_fill_buffer(self.queue, buffer, zero, 0, size_bytes)

    @_with_our_errors
    def launch(
        self,
        kernel: _KernelHandle,
        arguments: Sequence[Argument],
        gws: Size3,
        sizes: Sequence[Size3],
    ) -> list[cl.Event | None]:
        queue, handle = self.queue, kernel.handle
        if not kernel.knows_types:  # or PyOpenCL would guess each type on every call
            handle.set_scalar_arg_dtypes([_value_type(argument) for argument in arguments])
            kernel.knows_types = True
        handle.set_args(*arguments)
        self._launches += len(sizes)
        enqueue, launches = cl.enqueue_nd_range_kernel, []
        for lws in sizes:
            try:
                launches.append(enqueue(queue, handle, gws, None if lws == DRIVER_LWS else lws))
            except cl.Error as error:
                if lws == DRIVER_LWS or error.code not in SIZE_REFUSALS:
                    raise
                launches.append(None)
        return launches

    @_with_our_errors
    def fence(self, launches: Sequence[cl.Event | None], read: Buffer | None = None) -> _Fence:
        if read is None:
            last, memory = next(filter(None, reversed(launches)), None), None
        else:
            size = read.size
            memory = next(self._slots)[:size] if size <= _SLOT_BYTES else np.empty(size, np.uint8)
            last = cl.enqueue_copy(self.queue, memory, read, is_blocking=False)
        self.queue.flush()
        while self._fences and self._launches - self._fences[0][0] > MOST_IN_FLIGHT:
            with suppress(cl.Error):  # that fence's own wait reports it
                self._fences.popleft()[1].wait()
        if last:
            self._fences.append((self._launches, last))
        return _Fence(last, launches, memory)

    @_with_our_errors
    def wait(self, fence: _Fence) -> Readout:
        last, launches, memory = fence
        if last:
            last.wait()
        stamps = [
            each and (each.get_profiling_info(_START), each.get_profiling_info(_END))
            for each in launches
        ]
        return Readout(stamps, b"" if memory is None else memory.tobytes())
