"""Appending and reading lines, safely beside other processes, kills and power cuts."""

import fcntl
import os
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from gemm_tuner.journal.records import VERSION, Record
from gemm_tuner.problem.errors import InputError, TunerError, expected

JOURNAL_NAME = "journal.jsonl"
MAX_LINE_BYTES = 1 << 28
_BLOCK_BYTES = 1 << 18
_UNREADABLE = (ValueError, RecursionError, msgspec.DecodeError)
_decoder: msgspec.json.Decoder[Record] = msgspec.json.Decoder(Record)


def write_failure(path: Path, error: OSError) -> TunerError:
    return TunerError(
        f"{path}: {error.strerror}. What was measured is kept; "
        "the same command carries on once the file can be written"
    )


class JournalWriter:
    """Shared by threads. A line survives a kill once appended, and a power cut once synced."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = path.open("a+b", buffering=0)
        self._lock = threading.Lock()
        self._end = 0  # where our last line ended
        self._synced = True
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            with suppress(OSError):  # network file systems refuse this
                os.fsync(folder)  # or a power cut could lose the new file's name
        finally:
            os.close(folder)

    def append(self, record: Record) -> None:
        line = msgspec.json.encode(record) + b"\n"
        with self._lock:
            file = self._file.fileno()
            fcntl.flock(file, fcntl.LOCK_EX)
            try:
                end = os.lseek(file, 0, os.SEEK_END)
                if end and end != self._end and os.pread(file, 1, end - 1) != b"\n":
                    line = b"\n" + line  # a torn line must not swallow this one
                written = 0
                while written < len(line):
                    written += os.write(file, line[written:])
                self._end, self._synced = end + written, False
            except OSError as error:
                raise write_failure(self._path, error) from None
            finally:
                fcntl.flock(file, fcntl.LOCK_UN)

    def sync(self) -> None:
        if not self._synced:
            self._synced = True
            self.force_sync()

    def force_sync(self) -> None:
        """Returns only when every line is on disk, even if another thread has begun to sync."""
        try:
            os.fsync(self._file.fileno())
        except OSError as error:
            raise write_failure(self._path, error) from None

    def close(self) -> None:
        with self._lock, self._file:
            self.sync()


class DamagedLine(NamedTuple):
    number: int
    start: bytes  # as much as a `run` line holds


class _Versioned(msgspec.Struct):
    version: int


def _decode_line(line: bytes, place: str) -> Record | None:
    try:
        return _decoder.decode(line)
    except _UNREADABLE:
        try:
            version = msgspec.json.decode(line, type=_Versioned).version
        except _UNREADABLE:
            return None
    if version > VERSION:
        problem = expected(place, f"journal format version {VERSION}", f"version {version}")
        raise InputError(f"{problem}, which needs a newer gemm-tuner")
    return None


def read_records(path: Path) -> Iterator[list[Record] | DamagedLine]:
    """Yields records a block at a time, and each line that is torn or damaged."""
    lines_read = 0
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES) + file.readline(MAX_LINE_BYTES):
            if len(block) >= _BLOCK_BYTES + MAX_LINE_BYTES:
                raise InputError(expected(str(path), "lines under 256 MiB", "a longer one"))
            try:
                yield _decoder.decode_lines(block)
            except _UNREADABLE:
                for number, line in enumerate(block.split(b"\n"), lines_read + 1):
                    if line.strip():
                        record = _decode_line(line, f"{path}, line {number}")
                        yield DamagedLine(number, line[:2048]) if record is None else [record]
            lines_read += block.count(b"\n")
