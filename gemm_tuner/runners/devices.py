"""A machine's OpenCL devices: their limits, whether they work, and what ACL calls them."""

from contextlib import closing
from typing import NamedTuple

from gemm_tuner.acl.targets import acl_target, is_mali
from gemm_tuner.acl.versions import KNOWS_G1, AclVersion
from gemm_tuner.files.text_table import text_table
from gemm_tuner.problem.device import DOT_PRODUCTS, FP16, IMAGE_FROM_BUFFER, Device
from gemm_tuner.problem.memory import budget_bytes
from gemm_tuner.runners.boards.links import parse_link
from gemm_tuner.runners.choice import RunnerChoice
from gemm_tuner.runners.opencl.advice import mali_advice, no_device_advice
from gemm_tuner.runners.opencl.child import Child
from gemm_tuner.runners.opencl.context import Context
from gemm_tuner.runners.opencl.inventory import (
    list_devices,
    open_machine,
)
from gemm_tuner.runners.opencl.runner import OpenClRunner

# ACL changed how it names GPUs with each of these releases.
_NAMINGS = {
    "v23.02 to v23.11": AclVersion(23, 2),
    "v24.01 to v24.12": AclVersion(24, 1),
    "v25.01 to v52.4": AclVersion(25, 1),
    "later": KNOWS_G1,
}


class ListedDevice(NamedTuple):
    number: int  # for --device
    device: Device
    fault: str | None  # why it cannot be used

    @property
    def acl_names(self) -> dict[str, str]:
        return {label: acl_target(self.device.name, each) for label, each in _NAMINGS.items()}

    def __str__(self) -> str:
        device = self.device
        images = "no"
        if IMAGE_FROM_BUFFER in device.extensions and device.image_pitch_alignment:
            images = f"up to {device.image_max_width} × {device.image_max_height} pixels"
            images += f", rows aligned to {device.image_pitch_alignment}"
        sharing = ", shared with the host" if device.shares_host_memory else ""
        facts = {
            "state": f"unusable: {self.fault}" if self.fault else "works",
            "driver": f"{device.platform}, {device.driver}; {device.version}",
            "compute units": device.compute_units,
            "work-groups": f"up to {device.max_work_group_size} items, "
            f"{' × '.join(map(str, device.max_work_item_sizes))} by dimension; "
            + ("non-uniform too" if device.non_uniform_work_groups else "uniform only"),
            "memory": f"{device.memory_bytes >> 20} MiB{sharing}; "
            f"we use at most {budget_bytes(device) >> 20} MiB; "
            f"largest buffer {device.max_allocation_bytes >> 20} MiB",
            "timer": f"ticks in {device.timer_tick_ns} ns"
            + ("" if self.fault else "; agrees with the host's clock"),
            "f16": "yes" if FP16 in device.extensions else "no",
            "cl_image export": images,
            "dot product": ", ".join(x for x in DOT_PRODUCTS if x in device.extensions) or "no",
            "name in ACL": "; ".join(f"{name} ({label})" for label, name in self.acl_names.items()),
        }
        title = f"{self.number}: {device.name} ({'GPU' if device.is_gpu else 'CPU'})"
        return f"{title}\n{text_table([*facts.items()], margin=3)}"


class Inventory(NamedTuple):
    devices: list[ListedDevice]
    advice: list[str]  # what to install, or which permission is missing

    @property
    def any_works(self) -> bool:
        return any(each.fault is None for each in self.devices)


def devices(via: str | None = None) -> Inventory:
    """Tries to build and time a kernel on each device, here or on the board that `via` names."""
    link, listed = parse_link(via) if via is not None else None, list[ListedDevice]()
    with closing(Child(is_for_agent=bool(link))) as child, closing(open_machine(link)) as machine:
        listing = list_devices(child, machine)
        for chosen in listing.devices:
            context = Context(chosen, None if listed else child, machine.another())
            with closing(OpenClRunner(context, RunnerChoice())) as runner:
                listed.append(ListedDevice(chosen.number, chosen.device, runner.fault()))
    inventory = Inventory(listed, [])
    if any(is_mali(each.device) for each in listed):
        return inventory
    if not inventory.any_works:
        return inventory._replace(advice=no_device_advice(machine, listing))
    return inventory if link else inventory._replace(advice=mali_advice())
