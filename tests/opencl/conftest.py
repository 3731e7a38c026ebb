from tests.opencl.drivers import customise

__all__ = ["customise"]
