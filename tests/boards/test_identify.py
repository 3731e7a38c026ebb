import pytest

from gemm_tuner.problem.device import FP16, IMAGE_FROM_BUFFER
from gemm_tuner.runners.binaries.identify import from_system
from gemm_tuner.runners.heat import parse_sensors
from tests.boards.rig import MALI_VERSION, write

CLINFO = f"""arm_release_ver: g13p0-01eac0, rk_so_ver: 10
  CL_PLATFORM_NAME                                ARM Platform
[POCL/0]    CL_DEVICE_NAME                                  pthread-cortex-a55
[POCL/0]    CL_DEVICE_VERSION                               OpenCL 3.0 PoCL
[ARM/*]    CL_PLATFORM_NAME                                ARM Platform
[ARM/0]    CL_DEVICE_NAME                                  Mali-G610 r0p0
[ARM/0]    CL_DEVICE_VERSION                               {MALI_VERSION}
[ARM/0]    CL_DRIVER_VERSION                               3.0
[ARM/0]    CL_DEVICE_TYPE                                  CL_DEVICE_TYPE_GPU
[ARM/0]    CL_DEVICE_MAX_COMPUTE_UNITS                     4
[ARM/0]    CL_DEVICE_IMAGE2D_MAX_WIDTH                     65536
[ARM/0]    CL_DEVICE_EXTENSIONS                            cl_khr_icd cl_khr_fp16
"""


def test_clinfo_describes_the_device_that_the_programs_use(open_board, tools):
    write(tools / "clinfo", f"#!/bin/sh\ncat <<'END'\n{CLINFO}END\n", 0o755)
    device = open_board().setup.device
    assert (device.name, device.compute_units, device.is_gpu) == ("Mali-G610 r0p0", 4, True)
    assert (device.extensions, device.image_max_width) == ((FP16,), 65536)


def test_a_phone_is_named_by_its_system_and_its_features_are_tried(open_board, phone):
    write(phone.root / "sys/class/misc/mali0/device/gpuinfo", "Mali-G78 20 cores r1p1 0x9202\n")
    device = open_board("adb").setup.device
    assert (device.name, device.compute_units) == ("Mali-G78", 20)
    assert device.extensions == (FP16, IMAGE_FROM_BUFFER)
    assert (device.image_max_width, device.image_max_height) == (16384, 16384)


@pytest.mark.parametrize(
    ("version", "kernel", "name", "cores"),
    [
        (MALI_VERSION, "Mali-G610 4 cores r0p0 0xA867", "Mali-G610", 4),
        ("OpenCL 2.1 v1.g6p0-01eac0.efb7", "Mali-G610 4 cores r0p0 0xA867", "Mali-LODX", 4),
        (MALI_VERSION, "(Unknown Mali GPU) 4 cores r0p0 0xA867", "unknown GPU of rk3588", 4),
        (MALI_VERSION, "", "unknown GPU of rk3588", 0),
        ("OpenCL 3.0 PoCL", "Mali-G610 4 cores r0p0 0xA867", "unknown GPU of rk3588", 0),
    ],
)
def test_the_kernel_driver_names_the_gpu_as_opencl_would(version, kernel, name, cores):
    device = from_system(version, kernel=kernel, android="", chip="rock-5b rk3588 ")
    assert (device.name, device.compute_units) == (name, cores)


@pytest.mark.parametrize(
    ("zones", "celsius"),
    [
        ({"soc-thermal": 70000, "gpu-thermal": 55500}, 55.5),
        ({"cpu_thermal": 61000, "gpu-thermal": -274000}, 61),
        ({"x86_pkg_temp": 90000}, None),
    ],
)
def test_the_gpus_own_sensor_is_preferred(zones, celsius):
    listing = "".join(
        f"/sys/class/thermal/thermal_zone{i}/type:{name}\n"
        f"/sys/class/thermal/thermal_zone{i}/temp:{reading}\n"
        for i, (name, reading) in enumerate(zones.items())
    )
    assert parse_sensors(listing)[0].temperature_c == celsius
