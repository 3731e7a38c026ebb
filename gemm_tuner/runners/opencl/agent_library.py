"""Finding an OpenCL library through an agent, as ACL does, and asking it for its devices."""

from collections.abc import Iterator
from struct import iter_unpack
from typing import Any, NamedTuple

from gemm_tuner.runners.agent import wire
from gemm_tuner.runners.agent.connection import RTLD_LAZY, Connection
from gemm_tuner.runners.agent.wire import Argument, address, call, room, sized_room, value
from gemm_tuner.runners.machine import Route
from gemm_tuner.runners.opencl.child import DRIVER_ENVIRONMENT
from gemm_tuner.runners.opencl.description import (
    DEVICE_QUERIES,
    MALI_LIBRARIES,
    DeviceInfo,
    describe,
)

_FUNCTIONS = (
    *("GetPlatformIDs", "GetPlatformInfo", "GetDeviceIDs", "GetDeviceInfo", "CreateContext"),
    *("CreateCommandQueue", "CreateBuffer", "CreateImage", "ReleaseMemObject", "ReleaseProgram"),
    *("CreateProgramWithSource", "CreateProgramWithBinary", "BuildProgram", "GetProgramInfo"),
    *("GetProgramBuildInfo", "CreateKernel", "GetKernelWorkGroupInfo", "SetKernelArg", "Flush"),
    *("EnqueueNDRangeKernel", "EnqueueFillBuffer", "EnqueueReadBuffer", "EnqueueWriteBuffer"),
    *("EnqueueMapBuffer", "WaitForEvents", "GetEventProfilingInfo", "ReleaseEvent"),
)
_WITH_LOADER = ("libOpenCL-pixel.so", "libOpenCL-car.so")  # they hand out their functions
_MOST = 16  # platforms, and devices of each
_PLATFORM_NAME, _ALL_TYPES = 0x0902, 0xFFFFFFFF
_TEXTS = ("PLATFORM_NAME", "NAME", "VERSION", "DRIVER_VERSION", "EXTENSIONS")
_ERROR_BYTES = 512


class Address(NamedTuple):
    """Where a device was found."""

    route: Route
    library: str
    place: int  # among the library's devices


class Library:
    """One that does not load has no devices, and a `complaint`."""

    def __init__(self, connection: Connection, name: str) -> None:
        self.connection, self.name = connection, name
        handle, error = connection.new_slots(1), connection.scratch
        loading = connection.post(
            call(wire.DLERROR),
            call(wire.DLOPEN, name, RTLD_LAZY, into=handle),
            call(wire.DLERROR, into=error),
            call(connection.libc["strncpy"], room(_ERROR_BYTES), value(error), _ERROR_BYTES),
        )
        finder: tuple[Any, ...] = wire.DLSYM, value(handle)
        if name in _WITH_LOADER:
            enable, load = connection.bind(("enableOpenCL", "loadOpenCLPointer"), *finder).values()
            connection.tell(call(enable))
            finder = (load,)
        slots = connection.bind((f"cl{each}" for each in _FUNCTIONS), *finder)
        self.functions = dict(zip(_FUNCTIONS, slots.values(), strict=True))
        pairs = self._list()
        self.devices = [device for _, device in pairs]  # their slots
        self.infos = [self._info(id) for id in [self._ask_info(*pair) for pair in pairs]]
        self.complaint = text_of(connection.answer(loading).contents) or "it lists no device"

    def call(self, name: str, *arguments: Argument | tuple[int], into: int = 0) -> bytes:
        """A tuple holds 64-bit flags. Without `into`, the result is checked as a status."""
        words: list[Argument] = []
        for argument in arguments:
            if not isinstance(argument, tuple):
                words.append(argument)
            elif self.connection.word_bytes == 8:
                words += argument
            else:  # 32-bit Arm passes them in an even pair of words
                words += [0] * (len(words) % 2) + [argument[0], 0]
        return call(self.functions[name], *words, into=into, checks=not into)

    def query(self, name: str, *arguments: Argument) -> bytes:
        """Requests that add a clGet…Info's result to the answer, for `sized_parts`."""
        connection, size = self.connection, self.connection.scratch
        return (
            call(connection.libc["memset"], address(size), 0, connection.word_bytes)
            + self.call(name, *arguments, 0, 0, address(size))
            + connection.showing(size)
            + self.call(name, *arguments, value(size), sized_room(size), 0)
        )

    def _list(self) -> list[tuple[int, int]]:
        """The slots of each device's platform, and its own. Calls on empty slots are not made."""
        platforms, devices = map(self.connection.new_slots, (_MOST, _MOST * _MOST))
        requests = [self.call("GetPlatformIDs", _MOST, address(platforms), 0)]
        for i in range(_MOST):
            found = _MOST, address(devices + i * _MOST), room(4)
            requests.append(self.call("GetDeviceIDs", value(platforms + i), (_ALL_TYPES,), *found))
        counts = iter_unpack("<I4x", self.connection.ask(*requests).contents)
        return [
            (platforms + i, devices + i * _MOST + j)
            for i, (count,) in enumerate(counts)
            for j in range(min(count, _MOST))
        ]

    def _ask_info(self, platform: int, device: int) -> int:
        return self.connection.post(
            self.query("GetPlatformInfo", value(platform), _PLATFORM_NAME),
            *(self.query("GetDeviceInfo", value(device), code) for code in DEVICE_QUERIES.values()),
        )

    def _info(self, id: int) -> DeviceInfo:
        parts = wire.sized_parts(self.connection.answer(id).contents)
        info: DeviceInfo = {}
        for name, part in zip(("PLATFORM_NAME", *DEVICE_QUERIES), parts, strict=True):
            if name in _TEXTS:
                info[name] = text_of(part)
            elif name == "MAX_WORK_ITEM_SIZES":
                size_t = "<Q" if self.connection.word_bytes == 8 else "<I"
                info[name] = [size for (size,) in iter_unpack(size_t, part)]
            else:
                info[name] = int.from_bytes(part, "little")
        return info


def connect(route: Route) -> Connection:
    """Our environment does not cross a link."""
    return Connection(route, DRIVER_ENVIRONMENT)


def text_of(content: bytes) -> str:
    return content.partition(b"\0")[0].decode(errors="replace")


def _names(connection: Connection) -> Iterator[str]:
    """ACL's own, in its order, and then those that it would need a search path for."""
    yield "libOpenCL.so"
    if not connection.route.is_android:
        yield from ("libOpenCL.so.1", *MALI_LIBRARIES)
        return
    yield from (*MALI_LIBRARIES[:2], *_WITH_LOADER)
    chip = connection.output("getprop ro.board.platform").strip()
    for root in ("/vendor", "/system/vendor", "/system"):
        folder = f"{root}/lib{'64' * (connection.word_bytes == 8)}"
        for file in ("libOpenCL.so", "egl/libGLES_mali.so", f"egl/{chip}/libGLES_mali.so"):
            yield f"{folder}/{file}"


def find_library(connection: Connection) -> tuple[Library | None, list[str]]:
    """The first with a GPU, or else the first with a device; and why the others would not do."""
    fallback, complaints = None, list[str]()
    for name in _names(connection):
        library = Library(connection, name)
        if any(describe(info).is_gpu for info in library.infos):
            return library, complaints
        if library.infos:
            fallback = fallback or library
        else:
            complaints.append(f"{name}: {library.complaint.removeprefix(f'{name}: ')}")
    return fallback, complaints
