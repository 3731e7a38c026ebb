"""Built programs on disk, by source, options, device and driver.

A program holds several kernels. It is named by its content, and each kernel has a small file that
points to it. So a file cut short by a power failure is never loaded.
"""

import logging
import shutil
from functools import cache
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

import msgspec
from platformdirs import user_cache_path

from gemm_tuner.files.writing import replace_unsynced, require_writable
from gemm_tuner.problem.device import Device
from gemm_tuner.problem.errors import InputError, TunerError
from gemm_tuner.runners.opencl.source import digest

log = logging.getLogger(__name__)

FOLDER_NAME = "gemm-tuner"
_COMPILER_BYTES = 32 << 20


@cache
def _stand_in(complaint: str) -> TemporaryDirectory[str]:
    log.warning("%s. Built kernels will not be kept; set XDG_CACHE_HOME to keep them", complaint)
    return TemporaryDirectory(prefix=f"{FOLDER_NAME}-")


def cache_home() -> Path:
    """A folder that can be written. Builders hand their builds over in it, and PoCL needs one."""
    try:
        require_writable(user_cache_path(FOLDER_NAME))
    except InputError as error:
        return Path(_stand_in(str(error)).name)
    return user_cache_path()


def require_room() -> None:
    """Compilers write files, so a build that fails on a full disk says nothing of its kernel."""
    for folder in (cache_home(), gettempdir()):
        if shutil.disk_usage(folder).free < _COMPILER_BYTES:
            raise TunerError(
                f"{folder}: no room is left to build kernels. Free some, and the same command "
                "carries on"
            )


class Entry(msgspec.Struct):
    program: str
    registers: int | None = None


class BuildCache:
    def __init__(self, device: Device) -> None:
        # The build options follow from these fields.
        identity = (device.platform, device.name, device.driver, device.version, device.extensions)
        self.folder = cache_home() / FOLDER_NAME / digest(identity)

    def kernel_names(self) -> set[str]:
        return {path.stem for path in self.folder.glob("*.json")}

    def store(self, binary: bytes, registers: dict[str, int | None]) -> None:
        program = sha256(binary).hexdigest()
        self.folder.mkdir(parents=True, exist_ok=True)
        replace_unsynced(self.folder / f"{program}.bin", binary)
        for name, count in registers.items():
            replace_unsynced(
                self.folder / f"{name}.json", msgspec.json.encode(Entry(program, count))
            )

    def entry(self, name: str) -> Entry | None:
        try:
            return msgspec.json.decode((self.folder / f"{name}.json").read_bytes(), type=Entry)
        except (OSError, msgspec.DecodeError):
            return None

    def binary(self, program: str) -> bytes | None:
        try:
            binary = (self.folder / f"{program}.bin").read_bytes()
        except OSError:
            return None
        return binary if sha256(binary).hexdigest() == program else None
