"""ACL's own benchmark programs, on this machine or on boards reached by ssh or adb."""

from gemm_tuner.runners.binaries.runner import open_boards

__all__ = ["open_boards"]
