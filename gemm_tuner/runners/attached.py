"""The runners that this machine drives itself: its own devices, and the boards that it reaches."""

from gemm_tuner.runners.base import Runner
from gemm_tuner.runners.choice import RunnerChoice


def open_attached(choice: RunnerChoice) -> list[Runner]:
    """The caller closes them."""
    if choice.binaries:
        from gemm_tuner.runners.binaries import open_boards

        return open_boards(choice)
    from gemm_tuner.runners.opencl.runner import open_devices

    return open_devices(choice)
