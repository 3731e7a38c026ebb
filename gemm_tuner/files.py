"""Writing output so that a failure never damages what was there."""

import os
import tempfile
from pathlib import Path

from gemm_tuner.problem.errors import InputError


def require_writable(folder: Path) -> None:
    """Creates the folder and proves that it takes files, before any long work starts."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(
            f"{folder}: expected a folder that can be written; {error.strerror}"
        ) from None


def replace_file(path: Path, content: str | bytes) -> None:
    """Readers see the old file or the whole new one, even after a power cut."""
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        with draft.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
