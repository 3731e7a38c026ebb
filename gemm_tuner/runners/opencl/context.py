"""A child process with an open context, started again whenever it has been lost."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from gemm_tuner.problem.device import Device
from gemm_tuner.runners.base import RunnerCrashed
from gemm_tuner.runners.machine import HERE, Machine
from gemm_tuner.runners.opencl.child import Child

if TYPE_CHECKING:
    from gemm_tuner.runners.opencl.agent_library import Address

HOST = "gemm_tuner.runners.opencl.host"
OPEN_LIMIT_S = 120.0
LOOK_S = 5.0  # between two looks at the memory that a driver holds


class ChosenDevice(NamedTuple):
    number: int  # the device's place in the list of all
    device: Device
    floors_multiply: bool = True
    address: "Address | None" = None  # for a device that an agent drives


class Context:
    def __init__(
        self, chosen: ChosenDevice, child: Child | None = None, machine: Machine = HERE
    ) -> None:
        self.chosen, self.machine = chosen, machine
        self.child = child
        self.start_s = 0.0  # from starting the process to an open device
        self.is_stopped = False  # by `kill`, until the owner clears it
        self._is_open = False
        self._looked_at = time.monotonic()

    @property
    def is_open(self) -> bool:
        return self._is_open and self.child is not None and self.child.is_alive

    def open(self) -> Child:
        if self.child is None or not self.is_open:
            if self.child is None or self._is_open or not self.child.is_alive:
                self.close()
                self.child = Child(is_for_agent=bool(self.chosen.address))
            if self.is_stopped:
                self.close()
                raise RunnerCrashed("stopped")
            with self._noticing_losses():
                self.child.call(f"{HOST}:open_device", self.chosen, limit_s=OPEN_LIMIT_S)
            self._is_open = True
            self.start_s = time.monotonic() - self.child.started_at
        return self.child

    def stream(
        self, function: str, *arguments: object, limit_s: float | None = None
    ) -> Iterator[Any]:
        if self.is_stopped:
            raise RunnerCrashed("stopped")
        child = self.open()
        with self._noticing_losses():
            yield from child.stream(function, *arguments, limit_s=limit_s)

    def close_if_grown(self) -> None:
        """Mali's driver keeps memory for what it has built and run, until its process ends."""
        is_due = time.monotonic() > self._looked_at + LOOK_S
        if is_due and self.is_open and self.chosen.device.shares_host_memory:
            self._looked_at = time.monotonic()
            (has_grown,) = self.stream(f"{HOST}:has_grown", limit_s=OPEN_LIMIT_S)
            if has_grown:
                self.close()

    @contextmanager
    def _noticing_losses(self) -> Iterator[None]:
        """A pulled cable looks like a crash or a hang, until the machine itself is asked."""
        try:
            yield
        except RunnerCrashed:
            self.close()  # it may have outlived its agent
            self.machine.require()
            raise

    def kill(self) -> None:
        self.is_stopped = True
        if self.child:
            self.child.kill()

    def close(self) -> None:
        self._is_open = False
        if self.child:
            self.child.close()
