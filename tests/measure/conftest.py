from tests.runtimes import own_device_lock

__all__ = ["own_device_lock"]
