"""The OpenCL calls that wait to be sent to an agent, and the fences that send them.

Queued calls leave in one write, with their fence. The calls that collect the fence's results follow
in a frame that the agent puts off while more work arrives, so it keeps the device fed.
"""

from collections.abc import Sequence
from functools import cache
from itertools import cycle
from struct import iter_unpack
from typing import NamedTuple

from gemm_tuner.problem.opencl_errors import ERROR_NAMES
from gemm_tuner.runners.agent import wire
from gemm_tuner.runners.agent.wire import address, call, needs, room, value
from gemm_tuner.runners.opencl.agent_library import Library
from gemm_tuner.runners.opencl.driver import MOST_IN_FLIGHT, SIZE_REFUSALS, DriverError, Readout

PIECE_BYTES = 4 << 20  # the agent holds a whole frame in memory
_READ_BYTES = 16
PINNED_BYTES = 2 * wire.FULL_LOAD * _READ_BYTES  # for more small reads than the agent puts off
_START, _END = 0x1282, 0x1283  # from cl.h
# Once the call that makes an object has failed, these are not made.
_CONSEQUENCES = "clWaitForEvents", "clGetEventProfilingInfo", "clRelease"

QueuedLaunch = tuple[int, bool]  # its place in the queue, and whether it gives a local size


class Object:
    """A buffer, an image or a program."""

    def __init__(self, queue: "Queue", release: str, size: int = 0) -> None:
        self.slot, self.size = queue.take_slot(), size
        self.needs = needs(self.slot)
        self._dropped, self._release = queue.dropped, release

    def __del__(self) -> None:
        self._dropped.append((self._release, self.slot))


class Fence(NamedTuple):
    id: int
    events: list[int]  # the slots of the launches' events, and last that of a small read's
    sized: list[int]  # those of the launches that give a local size
    launches: int
    read_bytes: int


class _Event(NamedTuple):
    """What concerns an event's slot, encoded."""

    address: bytes
    waiting: bytes
    releasing: bytes
    collecting: bytes  # those two, and between them the requests for its times


class Queue:
    def __init__(self, library: Library, commands: int, pinned: int) -> None:
        """Takes the slots of the command queue, and of the address of `PINNED_BYTES`."""
        self.requests: list[bytes] = []
        self.launches = 0  # among them
        self.dropped: list[tuple[str, int]] = []  # a collection can add to this at any moment
        self.commands = value(commands)
        self._library, self._agent = library, library.connection
        self._free: list[int] = []  # slots
        self._released: list[int] = []  # free once the requests have left
        self._reads = cycle([value(pinned, x) for x in range(0, PINNED_BYTES, _READ_BYTES)])
        self._event = cache(self._encode_event)
        self._flushing = library.call("Flush", self.commands)
        self._last_failure = "the driver lacks a function"

    def take_slot(self) -> int:
        return self._free.pop() if self._free else self._agent.new_slots(1)

    def release_dropped(self) -> None:
        while self.dropped:
            name, slot = self.dropped.pop()
            self.requests.append(self._releasing(name, slot))
            self._released.append(slot)

    def enqueue(self, name: str, buffer: Object, *rest: wire.Argument, event: int = 0) -> None:
        start, end = (self.commands, value(buffer.slot)), (0, 0, event and address(event))
        self.requests.append(self._library.call(name, *start, *rest, *end))

    def fence(self, launches: Sequence[QueuedLaunch], read: Object | None) -> Fence:
        """Only now is it known which launches need an event, which is their last argument."""
        requests, events, sized = self.requests, list[int](), []
        for place, is_sized in launches:
            events.append(slot := self.take_slot())
            requests[place] = requests[place][:-8] + self._event(slot).address
            if is_sized:
                sized.append(slot)
        # The latest first, so that the agent sleeps only once.
        collecting = [self._event(slot).collecting for slot in reversed(events)]
        load = min(1 + self.launches * wire.FULL_LOAD // MOST_IN_FLIGHT, wire.FULL_LOAD)
        size = read.size if read else 0
        if read and size > _READ_BYTES:
            self.enqueue("EnqueueReadBuffer", read, 1, 0, size, room(size))
            collecting, load = [requests.pop(), *collecting], 0  # before it can be overwritten
        elif read:
            events.append(slot := self.take_slot())
            memory, event = next(self._reads), self._event(slot)
            self.enqueue("EnqueueReadBuffer", read, 0, 0, size, memory, event=slot)
            copying = call(self._agent.libc["memcpy"], room(size), memory, size)
            collecting = [event.waiting, copying, event.releasing, *collecting]
        return Fence(self._send(collecting, load), events, sized, len(launches), size)

    def wait(self, fence: Fence) -> Readout:
        contents, faults = self._agent.answer(fence.id)
        self._free += fence.events
        times = iter_unpack("<QQ", contents[len(contents) - 16 * fence.launches :])
        readout = Readout([*times], contents[: fence.read_bytes])
        readout.stamps_ns.reverse()
        for fault in faults:
            name = self._agent.names[fault.function]
            is_sized = name == "clEnqueueNDRangeKernel" and fault.last in fence.sized
            if is_sized and fault.status in SIZE_REFUSALS:
                readout.stamps_ns[fence.events.index(fault.last)] = None
            elif fault.status != wire.NULL_SLOT or not name.startswith(_CONSEQUENCES):
                raise DriverError(self.explain(fault))
        return readout

    def explain(self, fault: wire.Fault) -> str:
        name = self._agent.names[fault.function]
        if fault.status == wire.NULL_SLOT:
            return f"{name} was not called, as {self._last_failure}"
        self._last_failure = f"{name} failed: {ERROR_NAMES.get(fault.status, fault.status)}"
        return self._last_failure

    def _send(self, collecting: list[bytes], load: int) -> int:
        agent, id = self._agent, self._agent.new_id()
        self.release_dropped()
        requests, self.requests, self.launches = [*self.requests, self._flushing], [], 0
        if sum(map(len, requests)) > PIECE_BYTES:
            for request in requests:
                agent.write(agent.frame(request, id))
            requests = []
        last = agent.frame(b"".join(collecting), id, answers=True, load=load)
        agent.write(agent.frame(b"".join(requests), id) + last)
        self._free += self._released
        self._released.clear()
        return id

    def _encode_event(self, slot: int) -> _Event:
        waiting = self._library.call("WaitForEvents", 1, address(slot), needs(slot))
        times = (
            self._library.call("GetEventProfilingInfo", value(slot), query, 8, room(8), 0)
            for query in (_START, _END)
        )
        releasing = self._releasing("ReleaseEvent", slot)
        return _Event(address(slot), waiting, releasing, b"".join((waiting, *times, releasing)))

    def _releasing(self, name: str, slot: int) -> bytes:
        return call(self._library.functions[name], value(slot), into=slot, checks=True)
