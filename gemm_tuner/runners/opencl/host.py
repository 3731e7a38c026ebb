"""The child process: holds the driver, and answers its parent's calls."""

import fcntl
import gc
import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from multiprocessing.connection import Connection
from operator import attrgetter
from pkgutil import resolve_name
from typing import TYPE_CHECKING, TypeVar

from gemm_tuner.problem.device import Device
from gemm_tuner.problem.errors import TunerError
from gemm_tuner.problem.measurement import Observation, Request
from gemm_tuner.runners.machine import Route
from gemm_tuner.runners.opencl.bench import Bench
from gemm_tuner.runners.opencl.context import ChosenDevice
from gemm_tuner.runners.opencl.description import describe
from gemm_tuner.runners.opencl.driver import BuildFailed, Driver, DriverError
from gemm_tuner.runners.opencl.source import KernelSpec
from gemm_tuner.runners.opencl.timer_check import timer_fault

if TYPE_CHECKING:
    from gemm_tuner.runners.opencl.agent_library import Address, Library

T = TypeVar("T")
_identity = attrgetter("name", "driver", "version")
_LOADED_TOGETHER = 64


class Host:
    bench: Bench
    library: "Library | None" = None  # that an agent has found


def list_devices(_: Host) -> Iterator[list[Device]]:
    from gemm_tuner.runners.opencl.local_driver import all_devices, device_info

    yield [describe(device_info(device)) for device in all_devices()]


def list_through(host: Host, route: Route) -> Iterator[tuple[str, list[Device], list[str]]]:
    """Answers with a library, its devices, and what was wrong with the others."""
    from gemm_tuner.runners.opencl.agent_library import connect, find_library

    host.library, complaints = find_library(connect(route))
    name, infos = (host.library.name, host.library.infos) if host.library else ("", [])
    yield name, list(map(describe, infos)), complaints


def open_device(host: Host, chosen: ChosenDevice) -> Iterator[None]:
    driver = _through(host, chosen.address) if chosen.address else _local(chosen.number)
    if not driver or _identity(driver.device) != _identity(chosen.device):
        raise TunerError(
            f"{chosen.device.name} is no longer among the OpenCL devices, or has another driver"
        )
    host.bench = Bench(driver, chosen.floors_multiply)
    gc.freeze()  # a full collection would leave the device idle for some milliseconds
    yield None


def _local(number: int) -> Driver | None:
    from gemm_tuner.runners.opencl.local_driver import LocalDriver, all_devices

    found = all_devices()
    return LocalDriver(found[number]) if number < len(found) else None


def _through(host: Host, address: "Address") -> Driver | None:
    from gemm_tuner.runners.opencl.agent_driver import AgentDriver
    from gemm_tuner.runners.opencl.agent_library import Library, connect

    library = host.library or Library(connect(address.route), address.library)
    return AgentDriver(library, address.place) if address.place < len(library.infos) else None


def _complaint(build: Callable[[T], object], what: T) -> str | None:
    try:
        build(what)
    except BuildFailed as error:
        return str(error)
    return None


def build(host: Host, specs: Sequence[KernelSpec]) -> Iterator[str | None]:
    """Answers with the compiler's complaint, if it has one."""
    yield _complaint(host.bench.programs.build, specs)


def load(host: Host, specs: Sequence[KernelSpec]) -> Iterator[str | None]:
    """Like `build`, but for each kernel in turn, and from the cache where it can."""
    for start in range(0, len(specs), _LOADED_TOGETHER):
        host.bench.programs.load(some := specs[start : start + _LOADED_TOGETHER])
        yield from (_complaint(host.bench.programs.kernel, spec) for spec in some)


def has_grown(host: Host) -> Iterator[bool]:
    yield host.bench.has_grown()


def try_out(host: Host, fill: KernelSpec) -> Iterator[str | None]:
    """Answers with what makes the device useless, if anything does."""
    programs = host.bench.programs
    if complaint := _complaint(programs.kernel, fill):
        yield f"it cannot build a kernel: {complaint}"
    else:
        yield timer_fault(host.bench.driver, programs.kernel(fill).handle)


def measure(host: Host, requests: Sequence[Request]) -> Iterator[Observation]:
    return host.bench.measure(requests)


def _die_with_parent() -> None:
    """The kernel kills our process group when standard input closes, even in a hung driver call."""
    fcntl.fcntl(0, fcntl.F_SETOWN, -os.getpgrp())
    fcntl.fcntl(0, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(0, fcntl.F_SETFL, os.O_ASYNC)


def _serve(pipe: Connection) -> None:
    host = Host()
    while True:
        function, arguments = pipe.recv()
        try:
            for item in resolve_name(function)(host, *arguments):
                pipe.send(("item", item))
        except DriverError as error:
            pipe.send(("error", DriverError(f"OpenCL: {error}")))
        except TunerError as error:
            pipe.send(("error", error))
        except Exception:  # a bug of ours, which must not pass for a fault of the driver's
            pipe.send(("error", RuntimeError(traceback.format_exc())))
        else:
            pipe.send(("end", None))


if __name__ == "__main__":
    _die_with_parent()
    import_module(sys.argv[2])
    try:
        _serve(Connection(int(sys.argv[1])))
    finally:
        os._exit(0)  # the parent is gone; the driver's clean-up could only hang or crash
