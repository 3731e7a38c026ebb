"""What follows from a driver's answers about a device, however they were fetched."""

import re
from typing import Any

from gemm_tuner.problem.device import ARM_NON_UNIFORM, KHR_DOT, USED_EXTENSIONS, Device

# The answers to PLATFORM_NAME and DEVICE_QUERIES, without those that the device does not know.
DeviceInfo = dict[str, Any]
DEVICE_QUERIES = {  # OpenCL's names, without CL_ or CL_DEVICE_
    **{"NAME": 0x102B, "TYPE": 0x1000, "VERSION": 0x102F, "DRIVER_VERSION": 0x102D},
    **{"EXTENSIONS": 0x1030, "PROFILING_TIMER_RESOLUTION": 0x1025, "MAX_COMPUTE_UNITS": 0x1002},
    **{"MAX_WORK_GROUP_SIZE": 0x1004, "MAX_WORK_ITEM_SIZES": 0x1005, "LOCAL_MEM_SIZE": 0x1023},
    **{"IMAGE2D_MAX_WIDTH": 0x1011, "IMAGE2D_MAX_HEIGHT": 0x1012, "IMAGE_PITCH_ALIGNMENT": 0x104A},
    **{"GLOBAL_MEM_SIZE": 0x101F, "MAX_MEM_ALLOC_SIZE": 0x1010, "HOST_UNIFIED_MEMORY": 0x1035},
    **{"NON_UNIFORM_WORK_GROUP_SUPPORT": 0x1065, "REGISTERS_PER_BLOCK_NV": 0x4002},
    **{"COMPUTE_CAPABILITY_MAJOR_NV": 0x4000, "COMPUTE_CAPABILITY_MINOR_NV": 0x4001},
}
MALI_LIBRARIES = "libGLES_mali.so", "libmali.so", "libmali.so.1"  # ACL looks for the first two
_TYPE_CPU = 2
# NVIDIA's resident threads on one compute unit, by compute capability, where it is not 2048.
_NVIDIA_THREADS = {(7, 5): 1024, (8, 6): 1536, (8, 7): 1536, (8, 9): 1536, (12, 0): 1536}


def _major_version(info: DeviceInfo) -> int:
    match = re.match(r"OpenCL (\d+)", info["VERSION"])
    return int(match[1]) if match else 1


def _non_uniform_option(info: DeviceInfo) -> str | None:
    """The build option that allows local sizes which do not divide the global size."""
    major = _major_version(info)
    if major >= 3 and info.get("NON_UNIFORM_WORK_GROUP_SUPPORT"):
        return "-cl-std=CL3.0"
    if major == 2:
        return "-cl-std=CL2.0"
    return "-cl-arm-non-uniform-work-group-size" if ARM_NON_UNIFORM in info["EXTENSIONS"] else None


def build_options(info: DeviceInfo) -> list[str]:
    """As ACL's: no fast math."""
    options = [option] if (option := _non_uniform_option(info)) else []
    if not options and KHR_DOT in info["EXTENSIONS"] and _major_version(info) >= 3:
        options.append("-cl-std=CL3.0")  # the integer dot() needs it
    if "cl_nv_compiler_options" in info["EXTENSIONS"]:
        options.append("-cl-nv-verbose")  # puts the register counts in the log
    return [*options, "-w"]  # some compilers print their warnings on the user's terminal


def describe(info: DeviceInfo) -> Device:
    extensions = info["EXTENSIONS"].split()
    is_cpu = bool(info["TYPE"] & _TYPE_CPU)
    x, y, z = info["MAX_WORK_ITEM_SIZES"][:3]
    return Device(
        name=info["NAME"].strip(),
        driver=info["DRIVER_VERSION"].strip(),
        version=info["VERSION"].strip(),
        platform=info["PLATFORM_NAME"].strip(),
        is_gpu=not is_cpu,
        compute_units=info["MAX_COMPUTE_UNITS"],
        extensions=tuple(name for name in USED_EXTENSIONS if name in extensions),
        non_uniform_work_groups=_non_uniform_option(info) is not None,
        max_work_group_size=info["MAX_WORK_GROUP_SIZE"],
        max_work_item_sizes=(x, y, z),
        image_max_width=info["IMAGE2D_MAX_WIDTH"],
        image_max_height=info["IMAGE2D_MAX_HEIGHT"],
        image_pitch_alignment=info.get("IMAGE_PITCH_ALIGNMENT", 0),
        memory_bytes=info["GLOBAL_MEM_SIZE"],
        max_allocation_bytes=info["MAX_MEM_ALLOC_SIZE"],
        shares_host_memory=is_cpu or bool(info.get("HOST_UNIFIED_MEMORY")),
        timer_tick_ns=info["PROFILING_TIMER_RESOLUTION"],
    )


def occupancy(info: DeviceInfo, registers: int | None) -> float | None:
    """The share of a compute unit's threads that registers allow. Only NVIDIA tells."""
    if not registers:
        return None
    capability = info["COMPUTE_CAPABILITY_MAJOR_NV"], info["COMPUTE_CAPABILITY_MINOR_NV"]
    threads: int = info["REGISTERS_PER_BLOCK_NV"] // (-(-registers // 8) * 8) // 32 * 32
    return round(min(1.0, threads / _NVIDIA_THREADS.get(capability, 2048)), 2)
