"""An OpenCL device that an agent drives for us. Runs in the child process."""

from collections.abc import Sequence
from functools import cache, lru_cache
from struct import Struct, pack, unpack
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gemm_tuner.problem.experiment import DataType
from gemm_tuner.problem.geometry import Size3
from gemm_tuner.problem.measurement import DRIVER_LWS
from gemm_tuner.runners.agent import wire
from gemm_tuner.runners.agent.wire import STATUS_ADDRESS, address, call, needs, room, value, word
from gemm_tuner.runners.opencl.agent_library import Library, text_of
from gemm_tuner.runners.opencl.agent_queue import (
    PIECE_BYTES,
    PINNED_BYTES,
    Fence,
    Object,
    Queue,
    QueuedLaunch,
)
from gemm_tuner.runners.opencl.driver import (
    Argument,
    Buffer,
    BuildFailed,
    Driver,
    DriverError,
    KernelInfo,
    Readout,
)

# From cl.h.
_PROFILING = 2
_READ_WRITE, _READ_ONLY, _ALLOC_HOST_PTR, _COPY_HOST_PTR, _MAP_BOTH_WAYS = 1, 4, 16, 32, 3
_IMAGE2D, _RGBA, _HALF_FLOAT, _FLOAT = 0x10F1, 0x10B5, 0x10DD, 0x10DE
_BUILD_LOG, _BINARY_SIZES, _BINARIES = 0x1183, 0x1165, 0x1166
_KERNEL_QUERIES = 0x11B0, 0x11B4, 0x11B2  # in the order of `KernelInfo`
_FIVE_WORDS, _SIX_WORDS = Struct("<5Q"), Struct("<6Q")


class _Kernel:
    def __init__(self, slot: int, asked: int) -> None:
        self.value, self.word = value(slot), word(wire.VALUE, slot)
        self.info: int | wire.Answer = asked
        self.arguments: dict[int, object] = {}  # as the agent last set them


class AgentDriver(Driver):
    def __init__(self, library: Library, place: int) -> None:
        super().__init__(library.infos[place])
        self._agent = agent = library.connection
        self.round_trip_s = agent.route.round_trip_s
        self._library, self._call, self._functions = library, library.call, library.functions
        self._sizes = Struct("<3Q" if agent.word_bytes == 8 else "<3I")
        self._ending = cache(self._launch_end)
        self._device = library.devices[place]
        context, commands, pinned, mapped, self._array = (agent.new_slots(1) for _ in range(5))
        self._description = agent.new_slots(10)
        self._context, self._commands = value(context), value(commands)
        self._queue, size = Queue(library, commands, mapped), PINNED_BYTES
        device, end = address(self._device), STATUS_ADDRESS
        queue = self._context, value(self._device), (_PROFILING,), end
        whole = value(pinned), 1, (_MAP_BOTH_WAYS,), 0, size
        self._ask(
            self._call("CreateContext", 0, 1, device, 0, 0, end, into=context),
            self._call("CreateCommandQueue", *queue, into=commands),
            # Reading into ordinary memory would stall NVIDIA's queue, so use the driver's own.
            self._call(
                "CreateBuffer", self._context, (_ALLOC_HOST_PTR,), size, 0, end, into=pinned
            ),
            self._call("EnqueueMapBuffer", self._commands, *whole, 0, 0, 0, end, into=mapped),
        )

    def free_bytes(self) -> int | None:
        return self._agent.free_bytes()

    def resident_bytes(self) -> int:
        return self._agent.resident_bytes() or 0

    def build(self, code: str | bytes) -> tuple[Object, str]:
        return self._finish_build(*self._start_build(code))

    def load(self, binaries: Sequence[bytes]) -> list[Object | None]:
        started = [self._start_build(binary) for binary in binaries]
        return [None if self._agent.answer(id).faults else program for program, id in started]

    def _start_build(self, code: str | bytes) -> tuple[Object, int]:
        program, libc, array = Object(self._queue, "ReleaseProgram"), self._agent.libc, self._array
        content, device = code.encode() if isinstance(code, str) else code, address(self._device)
        length = len(content).to_bytes(self._agent.word_bytes, "little")
        making: tuple[Any, ...] = (
            "CreateProgramWithSource",
            self._context,
            1,
            address(array),
            length,
        )
        log = self._library.query(
            "GetProgramBuildInfo", value(program.slot), value(self._device), _BUILD_LOG
        )
        if isinstance(code, bytes):
            making = "CreateProgramWithBinary", self._context, 1, device, length, address(array), 0
            log = b""
        options = " ".join(self.build_options)
        return program, self._agent.post(
            # Copying no bytes gives the address of the content.
            call(libc["memcpy"], content + b"\0", address(array), 0, into=array),
            self._call(*making, STATUS_ADDRESS, into=program.slot),
            self._call("BuildProgram", value(program.slot), 1, device, options, 0, 0),
            log,
        )

    def _finish_build(self, program: Object, id: int) -> tuple[Object, str]:
        contents, faults = self._agent.answer(id)
        log = "".join(map(text_of, wire.sized_parts(contents)))
        for fault in faults:
            if fault.function != self._functions["GetProgramBuildInfo"]:
                raise BuildFailed(f"{self._queue.explain(fault)} {log}")
        return program, log

    def binary(self, program: Object) -> bytes:
        libc, size, array = self._agent.libc, self._agent.scratch, self._array
        asking, word_bytes = ("GetProgramInfo", value(program.slot)), self._agent.word_bytes
        answer = self._ask(
            self._call(*asking, _BINARY_SIZES, word_bytes, address(size), 0),
            call(libc["malloc"], value(size), into=array),
            self._call(*asking, _BINARIES, word_bytes, address(array), 0, needs(array)),
            self._agent.showing(size),
            call(libc["memcpy"], wire.sized_room(size), value(array), value(size)),
            call(libc["free"], value(array)),
        )
        return wire.sized_parts(answer)[0]

    def kernel(self, program: Object, name: str) -> _Kernel:
        slot = self._agent.new_slots(1)
        size_t, asking = self._agent.word_bytes, (value(slot), value(self._device))
        asked = self._agent.post(
            self._call("CreateKernel", value(program.slot), name, STATUS_ADDRESS, into=slot),
            *(
                self._call("GetKernelWorkGroupInfo", *asking, query, size, room(size), 0)
                for query, size in zip(_KERNEL_QUERIES, (size_t, 8, 8), strict=True)
            ),
        )
        return _Kernel(slot, asked)

    def kernel_info(self, kernel: _Kernel) -> KernelInfo:
        if isinstance(kernel.info, int):
            kernel.info = self._agent.answer(kernel.info)
        return KernelInfo(*unpack("<3Q", self._checked(kernel.info)))

    def allocate(self, size_bytes: int) -> Object:
        return self._buffer(_READ_WRITE, size_bytes, 0)

    def upload(self, values: NDArray[Any]) -> Buffer:
        """Writing would wait for the device."""
        if values.nbytes > PIECE_BYTES:
            return super().upload(values)
        return self._buffer(_READ_WRITE | _COPY_HOST_PTR, values.nbytes, values.tobytes())

    def _buffer(self, flags: int, size_bytes: int, content: bytes | int) -> Object:
        self._queue.release_dropped()
        buffer = Object(self._queue, "ReleaseMemObject", size_bytes)
        arguments = self._context, (flags,), size_bytes, content, STATUS_ADDRESS
        self._queue.requests.append(self._call("CreateBuffer", *arguments, into=buffer.slot))
        return buffer

    def image(
        self, buffer: Any, data_type: DataType, size: tuple[int, int], row_bytes: int
    ) -> Object:
        image = Object(self._queue, "ReleaseMemObject", buffer.size)
        word_bytes, slots = self._agent.word_bytes, self._description
        copy = self._agent.libc["memcpy"]
        layout = "<7Q2I" if word_bytes == 8 else "<9I"  # cl_image_desc, up to its buffer
        start = pack(layout, _IMAGE2D, *size, 1, 0, row_bytes, 0, 0, 0)
        pixel = pack("<2I", _RGBA, _HALF_FLOAT if data_type is DataType.F16 else _FLOAT)
        arguments = self._context, (_READ_ONLY,), pixel, address(slots), 0, STATUS_ADDRESS
        self._queue.requests += (
            call(copy, address(slots), start, len(start)),
            call(copy, address(slots + len(start) // word_bytes), address(buffer.slot), word_bytes),
            self._call("CreateImage", *arguments, buffer.needs, into=image.slot),
        )
        return image

    def write(self, buffer: Any, values: NDArray[Any]) -> None:
        flat = np.ascontiguousarray(values).reshape(-1).view(np.uint8)
        for start in range(0, len(flat), PIECE_BYTES):
            piece = flat[start : start + PIECE_BYTES].tobytes()
            self._queue.enqueue("EnqueueWriteBuffer", buffer, 1, start, len(piece), piece)

    def clear(self, buffer: Any, size_bytes: int) -> None:
        zero = bytes(4 if size_bytes % 4 == 0 else 1)
        self._queue.enqueue("EnqueueFillBuffer", buffer, zero, len(zero), 0, size_bytes)

    def launch(
        self, kernel: _Kernel, arguments: Sequence[Argument], gws: Size3, sizes: Sequence[Size3]
    ) -> list[QueuedLaunch]:
        buffers = self._set_arguments(kernel, arguments)
        head = wire.head(self._functions["EnqueueNDRangeKernel"], 9 + len(buffers), checks=True)
        start = (
            wire.WORD.pack(head),
            *buffers,
            self._commands,
            kernel.value,
            _range(self._sizes, gws),
        )
        joined, queue, launches = b"".join(start), self._queue.requests, []
        for lws in sizes:
            queue.append(joined + self._ending(lws))
            launches.append((len(queue) - 1, lws != DRIVER_LWS))
        self._queue.launches += len(sizes)
        return launches

    def _launch_end(self, lws: Size3) -> bytes:
        local = 0 if lws == DRIVER_LWS else self._sizes.pack(*lws)
        return b"".join(map(wire.encode, (local, 0, 0, 0)))

    def _set_arguments(self, kernel: _Kernel, arguments: Sequence[Argument]) -> list[bytes]:
        """Sends those that have changed. Gives the conditions that all its buffers were made."""
        function = self._functions["SetKernelArg"]
        queue, known = self._queue.requests, kernel.arguments
        head, buffers = wire.head(function, 4, checks=True), list[bytes]()
        for place, argument in enumerate(arguments):
            if isinstance(argument, Object):
                buffers.append(argument.needs)
                if known.get(place) is not argument.needs:  # a slot may have held another buffer
                    known[place] = argument.needs
                    given = self._agent.word_bytes, address(argument.slot), argument.needs
                    queue.append(call(function, kernel.value, place, *given, checks=True))
            elif known.get(place, kernel) != argument:
                known[place] = argument
                if isinstance(argument, int):
                    given_int = 4 << 3, word(wire.BYTES, 4), argument
                    queue.append(_SIX_WORDS.pack(head, kernel.word, place << 3, *given_int))
                elif isinstance(argument, bytes):
                    sizes = len(argument) << 3, word(wire.BYTES, len(argument))
                    first = _FIVE_WORDS.pack(head, kernel.word, place << 3, *sizes)
                    queue.append(first + wire.padded(argument))
                else:
                    null = self._agent.word_bytes << 3, 0
                    queue.append(_FIVE_WORDS.pack(head, kernel.word, place << 3, *null))
        return buffers

    def fence(self, launches: Sequence[QueuedLaunch], read: Any = None) -> Fence:
        return self._queue.fence(launches, read)

    def wait(self, fence: Fence) -> Readout:
        return self._queue.wait(fence)

    def _ask(self, *requests: bytes) -> bytes:
        return self._checked(self._agent.ask(*requests))

    def _checked(self, answer: wire.Answer) -> bytes:
        if answer.faults:
            raise DriverError(self._queue.explain(answer.faults[0]))
        return answer.contents


@lru_cache(maxsize=4096)
def _range(sizes: Struct, gws: Size3) -> bytes:
    """The arguments from the number of dimensions to the global size."""
    return wire.encode(3) + wire.encode(0) + wire.encode(sizes.pack(*gws))
