"""One connection to a board: a shell that runs our commands, one after another."""

import os
import queue
import re
import secrets
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from typing import NamedTuple

from gemm_tuner.runners.base import RunnerLost
from gemm_tuner.runners.boards.links import Link
from gemm_tuner.runners.boards.script import PULSE, SCRIPT

PULSE_S = 2.0
# Either end gives the other up after this long without a pulse; the board within twice as long.
SILENCE_S = 20
_COMMAND_LIMIT_S = 120.0


class Reply(NamedTuple):
    status: int
    text: str  # standard output and standard error


class Shell:
    """Every call raises `RunnerLost` once the connection is gone or closed."""

    def __init__(self, link: Link, previous: "Shell | None" = None) -> None:
        """Also stops what `previous` may have left running on the board."""
        self.token = secrets.token_hex(8)
        self._name = link.name
        self._end = re.compile(rf"{self.token} (\d+)\n".encode())
        self._chunks: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._closed = threading.Event()
        self._writing = threading.Lock()
        self._heard = time.monotonic()
        with tempfile.TemporaryFile() as complaints:
            # In a session of its own, so that Ctrl-C reaches us alone and we end it in order.
            self._process = subprocess.Popen(
                link.shell_command(),
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=complaints,
                start_new_session=True,
            )
            threading.Thread(target=self._receive, daemon=True).start()
            stale = previous.token if previous else ""
            folders = f"{link.temporary} {link.cache}"
            self._send(f"{SCRIPT}serve {self.token} {folders} {SILENCE_S} {stale}")
            try:
                self._reply(_COMMAND_LIMIT_S)
            except RunnerLost as error:
                complaints.seek(0)
                said = complaints.read().decode(errors="replace").strip()
                raise RunnerLost(f"{link.name}: {said}" if said else str(error)) from None
        threading.Thread(target=self._pulse, daemon=True).start()

    @property
    def is_silent(self) -> bool:
        """Whether pulses go unanswered, which a hung kernel alone does not cause."""
        return time.monotonic() - self._heard > 3 * PULSE_S

    def run(self, command: str, limit_s: float = _COMMAND_LIMIT_S) -> Reply:
        """`command` is shell code: the caller quotes what goes into it."""
        # The board reads a line at a time, so it has to put a quoted line break back.
        self._send(command.replace("\n", "'\"$newline\"'"))
        return self._reply(limit_s)

    def output(self, command: str) -> str:
        return self.run(command).text

    def close(self) -> None:
        """Ends what runs on the board. Any thread may call this, more than once."""
        self._closed.set()
        self._chunks.put(b"")
        self._process.terminate()  # ssh and adb hang up, and the board sees its input end
        with self._writing:
            assert self._process.stdin
            self._process.stdin.close()
        try:
            self._process.wait(1)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def _send(self, line: str) -> None:
        assert self._process.stdin
        with self._writing, suppress(OSError, ValueError):  # `_reply` finds out what happened
            self._process.stdin.write(os.fsencode(line) + b"\n")

    def _pulse(self) -> None:
        while not self._closed.wait(PULSE_S):
            self._send("")

    def _receive(self) -> None:
        assert self._process.stdout
        with self._process.stdout as stream:
            while chunk := stream.read(1 << 16):
                self._heard = time.monotonic()
                self._chunks.put(chunk)
        self._chunks.put(b"")

    def _reply(self, limit_s: float) -> Reply:
        deadline = time.monotonic() + limit_s
        received = bytearray()
        with suppress(queue.Empty):
            while not self._closed.is_set() and time.monotonic() < deadline:
                if not (chunk := self._chunks.get(timeout=SILENCE_S)):
                    break
                received += chunk.replace(PULSE, b"")
                if end := self._end.search(received, max(0, len(received) - 64)):
                    return Reply(int(end[1]), received[: end.start()].decode(errors="replace"))
        self.close()
        raise RunnerLost(f"{self._name} stopped answering")
