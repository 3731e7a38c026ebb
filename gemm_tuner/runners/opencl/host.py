"""The child process: holds the driver, and answers its parent's calls."""

import fcntl
import gc
import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection
from pkgutil import resolve_name
from typing import TypeVar

from gemm_tuner.problem.device import Device
from gemm_tuner.problem.errors import TunerError
from gemm_tuner.problem.measurement import Observation, Request
from gemm_tuner.runners.opencl.bench import Bench
from gemm_tuner.runners.opencl.description import describe
from gemm_tuner.runners.opencl.driver import BuildFailed, DriverError
from gemm_tuner.runners.opencl.local_driver import LocalDriver, all_devices, device_info
from gemm_tuner.runners.opencl.source import KernelSpec
from gemm_tuner.runners.opencl.timer_check import timer_fault

T = TypeVar("T")


class Host:
    bench: Bench


def list_devices(_: Host) -> Iterator[list[Device]]:
    yield [describe(device_info(device)) for device in all_devices()]


def open_device(host: Host, number: int, device: Device, floors_multiply: bool) -> Iterator[None]:
    found = all_devices()
    if number >= len(found) or describe(device_info(found[number])).name != device.name:
        raise TunerError(f"{device.name} is no longer among the OpenCL devices")
    host.bench = Bench(LocalDriver(found[number]), floors_multiply)
    gc.freeze()  # a full collection would leave the device idle for some milliseconds
    yield None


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
    return (_complaint(host.bench.programs.kernel, spec) for spec in specs)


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
    try:
        _serve(Connection(int(sys.argv[1])))
    finally:
        os._exit(0)  # the parent is gone; the driver's clean-up could only hang or crash
