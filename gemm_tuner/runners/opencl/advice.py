"""What to do when a machine has no usable OpenCL device, or hides its Mali."""

import os
from pathlib import Path

from gemm_tuner.runners.machine import Machine
from gemm_tuner.runners.opencl.inventory import Listing

_OPEN_SOURCE_DRIVERS = ("panfrost", "panthor", "lima")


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
            "vendor's libmali."
        ]
    for link in sorted(root.glob("sys/class/drm/renderD*/device/driver")):
        if (driver := link.resolve().name) in _OPEN_SOURCE_DRIVERS:
            return [
                f"A Mali is present, but it runs the {driver} kernel driver. Arm's OpenCL driver "
                "(libmali) needs your board vendor's kernel, which offers /dev/mali0."
            ]
    return []


def no_device_advice(machine: Machine, listing: Listing) -> list[str]:
    tried = "".join(f"\n  {complaint}" for complaint in listing.tried)
    said = [f"These libraries were tried on {machine.name}:{tried}"] if tried else []
    return said if machine.route else _local_advice() + said


def _local_advice() -> list[str]:
    return mali_advice() or [
        "Install your GPU's OpenCL driver. To try the tuner on a CPU, install PoCL "
        "(Debian and Ubuntu: sudo apt-get install pocl-opencl-icd), or run ./setup.sh."
    ]
