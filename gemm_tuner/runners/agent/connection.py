"""One running agent, at the far end of a process's standard input and output."""

import os
import select
import shlex
import signal
import subprocess
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import count
from typing import IO

from gemm_tuner.runners.agent import wire
from gemm_tuner.runners.agent.wire import Answer, Fault, address, call, room, sized_room, value
from gemm_tuner.runners.base import RunnerCrashed
from gemm_tuner.runners.machine import Route

START_LIMIT_S = 60.0
RTLD_LAZY = 1  # on every system that we have an agent for
_LIBC = (
    *("memcpy", "memset", "strncpy", "malloc", "free", "open", "flock", "gethostname"),
    *("fopen", "fclose", "popen", "pclose", "fread", "sched_getaffinity"),
)
_TEXT_BYTES = 1 << 16


class Connection:
    """For one thread at a time. Calls raise `RunnerCrashed` once the agent or the link is gone."""

    def __init__(
        self, route: Route, environment: Mapping[str, str] = {}, complaints: IO[bytes] | None = None
    ) -> None:
        """`environment` holds defaults. With `complaints`, Ctrl-C does not reach the link."""
        self.route = route
        self.limit_s: float | None = None  # the longest wait for a word from it
        self.names: dict[int, str] = {}  # of the functions, by slot
        self._ids, self._next_slot = count(1), wire.DLERROR + 1
        self._received = bytearray()
        self._answers: dict[int, bytes] = {}
        self._faults: dict[int, list[Fault]] = defaultdict(list)
        self._writing, self._closed = threading.Lock(), threading.Event()
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            route.shell, 0, None, pipe, pipe, complaints, start_new_session=bool(complaints)
        )
        assert self._process.stdin and self._process.stdout
        self._to, self._from = self._process.stdin, self._process.stdout
        settings = "".join(f'{name}="${{{name}:-{text}}}" ' for name, text in environment.items())
        # The shell stays, since ssh does not tell which signal ended a command.
        self.write(os.fsencode(f"{settings}{shlex.quote(route.program)}; exit\n"))
        self.word_bytes = self._await_greeting()
        self.scratch, self._file = self.new_slots(1), self.new_slots(1)
        self._text = self.new_slots(_TEXT_BYTES // self.word_bytes)
        self.tell(call(wire.DLOPEN, 0, RTLD_LAZY, into=self.scratch))
        self.libc = self.bind(_LIBC, wire.DLSYM, value(self.scratch))
        threading.Thread(target=self._pulse, daemon=True).start()

    def new_slots(self, number: int) -> int:
        """The first of so many in a row, which hold 0."""
        self._next_slot += number
        if self._next_slot > 1 << wire.SLOT_BITS:
            raise RunnerCrashed("the agent holds too many objects")
        return self._next_slot - number

    def bind(self, names: Iterable[str], finder: int, *arguments: wire.Argument) -> dict[str, int]:
        """The slots of functions, which `finder` gives for these arguments and a name."""
        slots = {name: self.new_slots(1) for name in names}
        self.names |= {slot: name for name, slot in slots.items()}
        self.tell(*(call(finder, *arguments, name, into=slot) for name, slot in slots.items()))
        return slots

    def new_id(self) -> int:
        return next(self._ids)

    def frame(self, requests: bytes, id: int = 0, answers: bool = False, load: int = 0) -> bytes:
        silence_ms = int(1000 * self.route.silence_s)
        return wire.FRAME.pack(len(requests) // 8, id, answers, load, silence_ms) + requests

    def write(self, frames: bytes) -> None:
        rest = memoryview(frames)
        with self._writing, suppress(OSError, ValueError):  # the next read finds out what happened
            while rest:
                rest = rest[self._to.write(rest) :]

    def tell(self, *requests: bytes) -> None:
        self.write(self.frame(b"".join(requests)))

    def post(self, *requests: bytes) -> int:
        """Gives the id for `answer`."""
        self.write(self.frame(b"".join(requests), id := self.new_id(), answers=True))
        return id

    def answer(self, id: int) -> Answer:
        while id not in self._answers:
            is_fault, other, size = wire.REPLY.unpack(self._take(wire.REPLY.size))
            contents = self._take(size)
            if not is_fault:
                self._answers[other] = contents
            elif other:
                self._faults[other].append(Fault._make(wire.FAULT.unpack(contents)))
        return Answer(self._answers.pop(id), self._faults.pop(id, []))

    def ask(self, *requests: bytes) -> Answer:
        return self.answer(self.post(*requests))

    def showing(self, slot: int) -> bytes:
        """A request that adds the slot to the answer, as a word."""
        return call(self.libc["memcpy"], room(8), address(slot), self.word_bytes)

    def file_text(self, path: str) -> str:
        """Its start; empty if it may not be read."""
        return self._stream_text("fopen", path, "fclose")

    def output(self, command: str) -> str:
        return self._stream_text("popen", f"exec </dev/null 2>&1; {command}", "pclose")

    def free_bytes(self) -> int | None:
        """The memory that its machine could give us."""
        return self._kibibytes("/proc/meminfo", "MemAvailable:")

    def resident_bytes(self) -> int | None:
        return self._kibibytes("/proc/self/status", "VmRSS:")

    def close(self) -> None:
        """Safe from any thread. The agent sees its input end."""
        self._closed.set()
        self._process.kill()
        self._process.wait()
        with self._writing:
            self._to.close()

    def _kibibytes(self, path: str, label: str) -> int | None:
        figures = self.file_text(path).partition(label)[2].split()
        return int(figures[0]) << 10 if figures else None

    def _stream_text(self, opener: str, name: str, closer: str) -> str:
        libc, file, size, text = self.libc, self._file, self.scratch, address(self._text)
        contents, _ = self.ask(
            call(libc[opener], name, "r", into=file),
            call(libc["fread"], text, 1, _TEXT_BYTES, value(file), into=size),
            call(libc[closer], value(file)),
            call(libc["memcpy"], sized_room(size), text, value(size)),
        )
        return contents.rstrip(b"\0").decode(errors="replace")

    def _pulse(self) -> None:
        """A pulled cable ends no input, so the agent ends when these stop."""
        while not self._closed.wait(self.route.silence_s / 10):
            self.tell()

    def _await_greeting(self) -> int:
        """A login script may print something first."""
        deadline = time.monotonic() + START_LIMIT_S
        while (start := self._received.find(wire.GREETING)) < 0:
            self._receive(max(deadline - time.monotonic(), 0))
        del self._received[: start + len(wire.GREETING)]
        return int(self._take(2))

    def _take(self, size: int) -> bytes:
        while len(self._received) < size:
            self._receive(self.limit_s)
        taken = bytes(self._received[:size])
        del self._received[:size]
        return taken

    def _receive(self, limit_s: float | None) -> None:
        if limit_s is not None and not _is_readable(self._from, limit_s):
            self.close()
            raise RunnerCrashed(f"the agent gave no answer within {limit_s:.0f} s")
        if not (chunk := self._from.read(1 << 16)):
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(1)
            self.close()
            raise RunnerCrashed(f"the agent {_fate(self._process.returncode)}")
        self._received += chunk


def _is_readable(file: IO[bytes], limit_s: float) -> bool:
    poll = select.poll()
    poll.register(file, select.POLLIN)
    return bool(poll.poll(1000 * limit_s))


def _fate(status: int) -> str:
    if 128 < status < 128 + signal.SIGRTMIN:
        return f"was ended by signal {status - 128} ({signal.strsignal(status - 128)})"
    return f"or its link ended with status {status}"
