"""Which OpenCL devices there are, and which to use."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from gemm_tuner.problem.device import FP16, Device
from gemm_tuner.problem.errors import InputError, TunerError, expected
from gemm_tuner.problem.experiment import DataType
from gemm_tuner.runners.choice import RunnerChoice
from gemm_tuner.runners.machine import HERE, Machine, Route
from gemm_tuner.runners.opencl.child import Child
from gemm_tuner.runners.opencl.context import HOST, OPEN_LIMIT_S, ChosenDevice
from gemm_tuner.runners.opencl.description import MALI_LIBRARIES

if TYPE_CHECKING:
    from gemm_tuner.runners.boards.links import Link

_LIBRARY_FOLDERS = "/usr/lib", "/usr/lib/aarch64-linux-gnu", "/usr/lib/arm-linux-gnueabihf"


class Listing(NamedTuple):
    devices: list[ChosenDevice]
    tried: list[str]  # the libraries that were of no use, and why


def open_machine(link: "Link | None") -> Machine:
    if link is None:
        return HERE
    from gemm_tuner.runners.agent.board import AgentBoard

    return AgentBoard(link)


def list_devices(child: Child, machine: Machine = HERE) -> Listing:
    """The child is then ready to open one of them."""
    if machine.route:
        return _list_through(child, machine.route)
    found = child.call(f"{HOST}:list_devices", limit_s=OPEN_LIMIT_S)
    listed = [ChosenDevice(number, device) for number, device in enumerate(found)]
    if any(device.is_gpu for device in found) or not _may_have_a_mali():
        return Listing(listed, [])
    # Some boards have Mali's library but no ICD file, so ACL sees what PyOpenCL does not.
    from gemm_tuner.runners.agent.install import install_agent
    from gemm_tuner.runners.boards.links import Local

    try:
        others, tried = _list_through(child, install_agent(Local()))
    except TunerError as error:
        return Listing(listed, [str(error)])
    gpus = (each for each in others if each.device.is_gpu)
    listed += (each._replace(number=number) for number, each in enumerate(gpus, len(found)))
    return Listing(listed, tried)


def _list_through(child: Child, route: Route) -> Listing:
    from gemm_tuner.runners.opencl.agent_library import Address

    library, found, tried = child.call(f"{HOST}:list_through", route, limit_s=OPEN_LIMIT_S)
    addresses = (Address(route, library, place) for place in range(len(found)))
    return Listing([ChosenDevice(x.place, found[x.place], address=x) for x in addresses], tried)


def _may_have_a_mali() -> bool:
    """Without loading a driver into this process."""
    folders = [*os.environ.get("LD_LIBRARY_PATH", "").split(":"), *_LIBRARY_FOLDERS]
    libraries = (Path(folder, name) for folder in folders for name in MALI_LIBRARIES)
    return any(map(os.path.exists, [Path("/dev/mali0"), *libraries]))


def select_devices(devices: list[Device], choice: RunnerChoice) -> tuple[list[int], bool]:
    """Device numbers, best first; and whether each is wanted, or only the first that works."""
    needs_fp16 = DataType.F16 in choice.data_types
    ranked = sorted(
        range(len(devices)),
        key=lambda i: (not devices[i].is_gpu, needs_fp16 and FP16 not in devices[i].extensions),
    )
    wanted = (choice.device or "").strip().lower()
    if not wanted or not devices:
        return ranked, False
    if wanted == "all":
        gpus = [number for number in ranked if devices[number].is_gpu]
        return (gpus, True) if gpus else (ranked, False)
    words = [word.strip() for word in wanted.split(",")]
    if all(word.isdecimal() and int(word) < len(devices) for word in words):
        return list(dict.fromkeys(map(int, words))), True
    named = [i for i in ranked if wanted in f"{devices[i].platform} {devices[i].name}".lower()]
    if named and not (wanted.isdecimal() and len(wanted) < 3):  # 610 is a name, 6 a number
        return named, False
    listing = ", ".join(f"{number} ({device.name})" for number, device in enumerate(devices))
    allowed = f"'all', part of a name, or numbers among {listing}"
    raise InputError(expected("--device", allowed, repr(choice.device)))
