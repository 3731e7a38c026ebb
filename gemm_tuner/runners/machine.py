"""The machine that a device is part of."""

import socket
import subprocess
import threading
from typing import NamedTuple

import psutil


class Route(NamedTuple):
    """How to start an agent that has been installed."""

    shell: tuple[str, ...]  # a command that starts `sh` on its machine
    program: str
    is_android: bool
    silence_s: float  # after which either end gives the other up
    round_trip_s: float = 0.0


class Machine:
    """This one. A board elsewhere overrides all of it, and may raise `RunnerLost`."""

    name = socket.gethostname()
    route: Route | None = None  # to its agent

    def another(self) -> "Machine":
        """The same machine, for a second runner to use and close."""
        return self

    def cores(self) -> int:
        from joblib import cpu_count  # it knows a container's limits

        return int(cpu_count())

    def free_bytes(self) -> int:
        return psutil.virtual_memory().available

    def output(self, command: str) -> str:
        return subprocess.getoutput(command)

    def require(self) -> None:
        """Returns if it is within reach."""

    def reconnect(self, stop: threading.Event) -> None:
        """Waits for it to come back."""

    def take_turn(self, number: int, stop: threading.Event) -> None:
        """Waits for other machines' runs to leave this device. `measure` sees to our own."""

    def end_turn(self) -> None: ...

    def close(self) -> None: ...


HERE = Machine()
