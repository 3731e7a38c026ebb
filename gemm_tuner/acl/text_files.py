"""Reading a file of ACL's without trusting its size."""

from pathlib import Path

from gemm_tuner.problem.errors import InputError, expected


def read_limited(path: Path, max_bytes: int) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(expected(str(path), "a file to read", error.strerror)) from None
    if len(content) > max_bytes:
        raise InputError(expected(str(path), f"at most {max_bytes >> 20} MiB", "more"))
    return content
