"""What `--version` prints."""

from contextlib import closing
from importlib.metadata import version

from gemm_tuner.runners.opencl.child import Child
from gemm_tuner.runners.opencl.inventory import list_devices
from gemm_tuner.runners.opencl.kernels import timed_source_digest


def version_lines() -> list[str]:
    with closing(Child()) as child:
        found = [each.device for each in list_devices(child).devices]
    drivers = [f"{d.name}: {d.platform}, {d.version}, driver {d.driver}" for d in found]
    product = [f"gemm-tuner {version('gemm-tuner')}", f"kernels {timed_source_digest()}"]
    return product + (drivers or ["no OpenCL driver"])
