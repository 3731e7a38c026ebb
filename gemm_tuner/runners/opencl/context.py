"""A child process with an open context, started again whenever it has been lost."""

import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from gemm_tuner.problem.device import Device
from gemm_tuner.runners.base import RunnerCrashed
from gemm_tuner.runners.opencl.child import Child

HOST = "gemm_tuner.runners.opencl.host"
OPEN_LIMIT_S = 120.0


class ChosenDevice(NamedTuple):
    number: int  # the device's place in the list of all
    device: Device
    floors_multiply: bool


class Context:
    def __init__(self, chosen: ChosenDevice, child: Child | None = None) -> None:
        self.chosen = chosen
        self.child = child
        self.start_s = 0.0  # from starting the process to an open device
        self.is_stopped = False  # by `kill`, until the owner clears it
        self._is_open = False

    @property
    def is_open(self) -> bool:
        return self._is_open and self.child is not None and self.child.is_alive

    def open(self) -> Child:
        if self.child is None or not self.is_open:
            if self.child is None or self._is_open or not self.child.is_alive:
                self.close()
                self.child = Child()
            if self.is_stopped:
                self.close()
                raise RunnerCrashed("stopped")
            self.child.call(f"{HOST}:open_device", *self.chosen, limit_s=OPEN_LIMIT_S)
            self._is_open = True
            self.start_s = time.monotonic() - self.child.started_at
        return self.child

    def stream(
        self, function: str, *arguments: object, limit_s: float | None = None
    ) -> Iterator[Any]:
        if self.is_stopped:
            raise RunnerCrashed("stopped")
        return self.open().stream(function, *arguments, limit_s=limit_s)

    def kill(self) -> None:
        self.is_stopped = True
        if self.child:
            self.child.kill()

    def close(self) -> None:
        self._is_open = False
        if self.child:
            self.child.close()
