from tests.opencl.drivers import customise
from tests.runtimes import own_device_lock

__all__ = ["customise", "own_device_lock"]
