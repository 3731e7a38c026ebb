"""Writing output so that a failure never damages what was there."""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from gemm_tuner.files.text_files import readable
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
    """Readers see the old file or the whole new one, even after a power cut.

    A link stays a link, and the file keeps its permissions.
    """
    data = readable(content).encode() if isinstance(content, str) else content
    if path.exists() and not path.is_file():  # renaming over /dev/stdout would remove it
        path.write_bytes(data)
        return
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        with suppress(OSError):  # there is no old file, or the file system has no permissions
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None  # not the draft's name
    finally:
        with suppress(OSError):
            draft.unlink()


def replace_unsynced(path: Path, content: bytes) -> None:
    """Whole or absent after a kill, and quick. For files that can be made again."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")  # processes may share the folder
    try:
        draft.write_bytes(content)
        draft.replace(path)
    except OSError:
        draft.unlink(missing_ok=True)
        raise
