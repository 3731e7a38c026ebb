"""Built programs on disk, by source, options, device and driver.

A program holds several kernels. It is named by its content, and each kernel has a small file that
points to it. So a file cut short by a power failure is never loaded.
"""

import os
from hashlib import sha256
from pathlib import Path

import msgspec
from platformdirs import user_cache_path

from gemm_tuner.problem.device import Device
from gemm_tuner.runners.opencl.source import digest


class Entry(msgspec.Struct):
    program: str
    registers: int | None = None


class BuildCache:
    def __init__(self, device: Device) -> None:
        # The build options follow from these fields.
        identity = (device.platform, device.name, device.driver, device.version, device.extensions)
        self.folder = user_cache_path("gemm-tuner") / digest(identity)

    def kernel_names(self) -> set[str]:
        return {path.stem for path in self.folder.glob("*.json")}

    def store(self, binary: bytes, registers: dict[str, int | None]) -> None:
        program = sha256(binary).hexdigest()
        self.folder.mkdir(parents=True, exist_ok=True)
        self._write(self.folder / f"{program}.bin", binary)
        for name, count in registers.items():
            self._write(self.folder / f"{name}.json", msgspec.json.encode(Entry(program, count)))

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

    @staticmethod
    def _write(path: Path, content: bytes) -> None:
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_bytes(content)
        draft.replace(path)
