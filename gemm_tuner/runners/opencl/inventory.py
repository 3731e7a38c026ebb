"""Which OpenCL devices there are, which to use, and what to do when there is none."""

import os
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from gemm_tuner.problem.device import FP16, Device
from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.problem.experiment import DataType
from gemm_tuner.runners.choice import RunnerChoice
from gemm_tuner.runners.opencl.child import Child
from gemm_tuner.runners.opencl.context import HOST, OPEN_LIMIT_S
from gemm_tuner.runners.opencl.kernels import timed_source_digest

_OPEN_SOURCE_DRIVERS = ("panfrost", "panthor", "lima")


def list_devices(child: Child | None = None) -> list[Device]:
    if child is None:
        with closing(Child()) as own:
            return list_devices(own)
    return list(child.call(f"{HOST}:list_devices", limit_s=OPEN_LIMIT_S))


def select_devices(devices: list[Device], choice: RunnerChoice) -> tuple[list[int], bool]:
    """Device numbers, best first; and whether each is wanted, or only the first that works."""
    needs_fp16 = DataType.F16 in choice.data_types
    ranked = sorted(
        range(len(devices)),
        key=lambda i: (not devices[i].is_gpu, needs_fp16 and FP16 not in devices[i].extensions),
    )
    wanted = (choice.device or "").strip().lower()
    if not wanted or not devices:
        return ranked, False
    if wanted == "all":
        gpus = [number for number in ranked if devices[number].is_gpu]
        return (gpus, True) if gpus else (ranked, False)
    words = [word.strip() for word in wanted.split(",")]
    if all(word.isdecimal() and int(word) < len(devices) for word in words):
        return list(dict.fromkeys(map(int, words))), True
    named = [i for i in ranked if wanted in f"{devices[i].platform} {devices[i].name}".lower()]
    if named and not (wanted.isdecimal() and len(wanted) < 3):  # 610 is a name, 6 a number
        return named, False
    listing = ", ".join(f"{number} ({device.name})" for number, device in enumerate(devices))
    allowed = f"'all', part of a name, or numbers among {listing}"
    raise InputError(expected("--device", allowed, repr(choice.device)))


def mali_advice(root: Path = Path("/")) -> list[str]:
    """For a machine that lists no Mali: what keeps a Mali that is present from working."""
    for node in sorted(root.glob("dev/mali*")):
        if not os.access(node, os.R_OK | os.W_OK):
            return [
                f"A Mali is present, but you may not open {node}. Join the group that owns it "
                f"(sudo usermod -aG {node.group()} $USER), and log in again."
            ]
        return [
            f"A Mali is present ({node}), but no OpenCL driver lists it. Install your board "
            "vendor's libmali, and write that library's path into /etc/OpenCL/vendors/mali.icd."
        ]
    for link in sorted(root.glob("sys/class/drm/renderD*/device/driver")):
        if (driver := link.resolve().name) in _OPEN_SOURCE_DRIVERS:
            return [
                f"A Mali is present, but it runs the {driver} kernel driver. Arm's OpenCL driver "
                "(libmali) needs your board vendor's kernel, which offers /dev/mali0."
            ]
    return []


def no_device_advice() -> list[str]:
    return mali_advice() or [
        "Install your GPU's OpenCL driver. To try the tuner on a CPU, install PoCL "
        "(Debian and Ubuntu: sudo apt-get install pocl-opencl-icd), or run ./setup.sh."
    ]


def version_lines() -> list[str]:
    drivers = [f"{d.name}: {d.platform}, {d.version}, driver {d.driver}" for d in list_devices()]
    product = [f"gemm-tuner {version('gemm-tuner')}", f"kernels {timed_source_digest()}"]
    return product + (drivers or ["no OpenCL driver"])
