"""Finds the OpenCL devices and describes them. Runs in the child process."""

import ctypes
import re

import pyopencl as cl

from gemm_tuner.problem.device import ARM_NON_UNIFORM, KHR_DOT, USED_EXTENSIONS, Device


def all_devices() -> list[cl.Device]:
    try:
        platforms = cl.get_platforms()
    except cl.Error:  # how the loader says that no driver is installed
        return []
    return [device for platform in platforms for device in _devices_of(platform)]


def _devices_of(platform: cl.Platform) -> list[cl.Device]:
    try:
        return list(platform.get_devices())
    except cl.Error:  # a driver without its hardware
        return []


def _major_version(device: cl.Device) -> int:
    match = re.match(r"OpenCL (\d+)", device.version)
    return int(match[1]) if match else 1


def _non_uniform_option(device: cl.Device) -> str | None:
    """The build option that allows local sizes which do not divide the global size."""
    major = _major_version(device)
    if major >= 3 and device.non_uniform_work_group_support:
        return "-cl-std=CL3.0"
    if major == 2:
        return "-cl-std=CL2.0"
    return "-cl-arm-non-uniform-work-group-size" if ARM_NON_UNIFORM in device.extensions else None


def build_options(device: cl.Device) -> list[str]:
    """As ACL's: no fast math."""
    options = [option] if (option := _non_uniform_option(device)) else []
    if not options and KHR_DOT in device.extensions and _major_version(device) >= 3:
        options.append("-cl-std=CL3.0")  # the integer dot() needs it
    if "cl_nv_compiler_options" in device.extensions:
        options.append("-cl-nv-verbose")  # puts the register counts in the log
    return [*options, "-w"]  # some compilers print their warnings on the user's terminal


def _pitch_alignment(device: cl.Device) -> int:
    """PyOpenCL names this query but refuses to make it, so ask the loader that it links to.

    The value stays 0 on a device that does not know the query.
    """
    pixels, size = ctypes.c_uint32(), ctypes.c_size_t(4)
    loader, handle = ctypes.CDLL(cl._cl.__file__), ctypes.c_void_p(device.int_ptr)
    query = cl.device_info.IMAGE_PITCH_ALIGNMENT
    loader.clGetDeviceInfo(handle, int(query), size, ctypes.byref(pixels), None)
    return pixels.value


def describe(device: cl.Device) -> Device:
    extensions = device.extensions.split()
    is_cpu = bool(device.type & cl.device_type.CPU)
    x, y, z = device.max_work_item_sizes[:3]
    return Device(
        name=device.name.strip(),
        driver=device.driver_version.strip(),
        version=device.version.strip(),
        platform=device.platform.name.strip(),
        is_gpu=not is_cpu,
        compute_units=device.max_compute_units,
        extensions=tuple(name for name in USED_EXTENSIONS if name in extensions),
        non_uniform_work_groups=_non_uniform_option(device) is not None,
        max_work_group_size=device.max_work_group_size,
        max_work_item_sizes=(x, y, z),
        image_max_width=device.image2d_max_width,
        image_max_height=device.image2d_max_height,
        image_pitch_alignment=_pitch_alignment(device),
        memory_bytes=device.global_mem_size,
        max_allocation_bytes=device.max_mem_alloc_size,
        shares_host_memory=is_cpu or bool(device.host_unified_memory),
        timer_tick_ns=device.profiling_timer_resolution,
    )
