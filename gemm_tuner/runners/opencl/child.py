"""The parent's handle on a process that holds the driver, and that can be killed."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing import Pipe
from threading import Lock
from typing import Any

from gemm_tuner.runners.base import RunnerCrashed
from gemm_tuner.runners.opencl.cache import cache_home

_STANDARD_ERROR = 2
DRIVER_ENVIRONMENT = {
    "POCL_WORK_GROUP_SPECIALIZATION": "0",  # or PoCL compiles again for every local size
    "CUDA_DEVICE_MAX_CONNECTIONS": "1",  # we use one queue; NVIDIA opens contexts 3× as fast
}
_DEFAULT_ENVIRONMENT = DRIVER_ENVIRONMENT | {
    "PYOPENCL_NO_CACHE": "1",  # we keep our own
    "OPENBLAS_NUM_THREADS": "1",  # spinning BLAS threads would disturb a CPU device
    "OMP_NUM_THREADS": "1",
}


class ChildTimeout(RunnerCrashed):
    """The child gave no answer in time, and was killed."""


class Child:
    """Calls functions, named as `module:function`, that take the child's `Host` first."""

    def __init__(self, is_for_agent: bool = False) -> None:
        """The process imports its kind of driver at once, while the parent does other things."""
        driver = "agent_driver" if is_for_agent else "local_driver"
        self.started_at = time.monotonic()
        paths = {"PYTHONPATH": os.pathsep.join(sys.path), "XDG_CACHE_HOME": str(cache_home())}
        self._closing = Lock()
        self._pipe, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-m",
                    "gemm_tuner.runners.opencl.host",
                    str(theirs.fileno()),
                    f"gemm_tuner.runners.opencl.{driver}",
                ],
                stdin=subprocess.PIPE,  # never written: its end tells the child that we are gone
                stdout=_STANDARD_ERROR,  # some drivers print a banner
                pass_fds=[theirs.fileno()],
                env={**_DEFAULT_ENVIRONMENT, **os.environ, **paths},
                start_new_session=True,  # Ctrl-C is the parent's business
            )

    @property
    def is_alive(self) -> bool:
        return self.process.poll() is None

    def stream(
        self, function: str, *arguments: object, limit_s: float | None = None
    ) -> Iterator[Any]:
        """Yields what the function yields. `limit_s` is the longest wait for each item."""
        kind = "item"
        try:
            self._pipe.send((function, arguments))
            while True:
                if limit_s is not None and not self._pipe.poll(limit_s):
                    raise ChildTimeout(f"the driver gave no answer within {limit_s:.0f} s")
                kind, value = self._pipe.recv()
                if kind == "error":
                    raise value
                if kind == "end":
                    return
                yield value
        except (EOFError, OSError) as error:
            if kind == "error":
                raise
            self.close()
            raise RunnerCrashed(f"the driver's process {self._fate()}") from error
        finally:
            if kind == "item":  # its unread answers would be taken for the next call's
                self.close()

    def call(self, function: str, *arguments: object, limit_s: float | None = None) -> Any:
        (result,) = self.stream(function, *arguments, limit_s=limit_s)
        return result

    def kill(self) -> None:
        """Safe from any thread. Also the way to finish, since drivers can crash on clean-up."""
        if self.process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        with suppress(subprocess.TimeoutExpired):  # a process stuck inside the kernel's driver
            self.process.wait(timeout=1)
        with self._closing:
            self._pipe.close()
            if self.process.stdin:
                self.process.stdin.close()

    def _fate(self) -> str:
        code = self.process.returncode
        if code is not None and code < 0:
            return f"was ended by signal {-code} ({signal.strsignal(-code)})"
        return f"exited with status {code}"
