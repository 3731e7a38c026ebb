"""Reading a user's file without trusting its size."""

from pathlib import Path
from typing import NamedTuple

import webencodings

from gemm_tuner.problem.errors import InputError, expected


class NamedText(NamedTuple):
    """Stands in for a file, so that a table in memory gets the same checks."""

    name: str
    text: str

    def __str__(self) -> str:
        return self.name


def read_limited(path: Path, max_bytes: int) -> bytes:
    try:
        if path.stat().st_size <= max_bytes:
            with path.open("rb") as file:
                content = file.read(max_bytes + 1)  # a pipe has no size
            if len(content) <= max_bytes:
                return content
    except OSError as error:
        raise InputError(expected(str(path), "a file to read", error.strerror)) from None
    raise InputError(expected(str(path), f"at most {max_bytes >> 20} MiB", "more"))


def decode(content: bytes) -> str:
    """UTF-8, unless a byte-order mark says otherwise."""
    text: str = webencodings.decode(content, "utf-8")[0]
    return text


def readable(name: str | Path) -> str:
    """Text that can be stored and shown, whatever the bytes of the paths in it and the locale."""
    return str(name).encode(errors="surrogateescape").decode(errors="backslashreplace")
