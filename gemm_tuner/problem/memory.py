"""The device memory that an experiment needs, and how much we allow ourselves."""

from gemm_tuner.problem.device import Device
from gemm_tuner.problem.experiment import Experiment
from gemm_tuner.problem.families.record import OutputStage
from gemm_tuner.problem.geometry import launch_shape, rhs_batches
from gemm_tuner.problem.layout import GUARD_BYTES, lhs_packing, output_bytes, packs_rhs, rhs_packing

MAX_BUFFER_BYTES = 2**31 - 1  # like ACL's, our kernels address with 32 bits
_ANY_DEVICE = Device("")


def buffer_sizes(experiment: Experiment, device: Device = _ANY_DEVICE) -> dict[str, int]:
    m, n, k, b = launch_shape(experiment)
    family, element_bytes = experiment.config.family, experiment.data_type.size_bytes
    weights = rhs_batches(experiment)
    sizes = {
        "lhs": m * k * b * element_bytes,
        "rhs": k * n * weights * element_bytes,
        "dst": m * n * b * output_bytes(experiment) + 2 * GUARD_BYTES,
        "bias": n * (element_bytes if experiment.data_type.is_float else 4),
    }
    if packs_rhs(experiment):
        sizes["packed_rhs"] = rhs_packing(experiment, device).layout.batch_stride * weights
    if family.reshapes_lhs:
        sizes["packed_lhs"] = lhs_packing(experiment).batch_stride * b
    if not experiment.data_type.is_float:
        sizes |= {"column_sums": 4 * n * weights, "row_sums": 4 * m * b}
        if experiment.variant.per_channel:
            sizes["bias"] *= 3  # the multipliers and the shifts follow it
        if family.output_stage is OutputStage.SEPARATE:
            sizes["raw"] = 4 * m * n * b
    return sizes


def memory_bytes(experiment: Experiment, device: Device = _ANY_DEVICE) -> int:
    return sum(buffer_sizes(experiment, device).values())


def budget_bytes(device: Device) -> int:
    """A board reports all of its memory as the GPU's, but the system and we live there too."""
    return int(device.memory_bytes * (0.45 if device.shares_host_memory else 0.8))


def size_reason(sizes: dict[str, int], device: Device) -> str | None:
    """Why these buffers do not fit on the device."""
    largest = min(device.max_allocation_bytes or MAX_BUFFER_BYTES, MAX_BUFFER_BYTES)
    if (size := max(sizes.values())) > largest:
        return f"needs a buffer of {size >> 20} MiB; the largest possible is {largest >> 20} MiB"
    if (size := sum(sizes.values())) > (budget := budget_bytes(device)) > 0:
        return f"needs {size >> 20} MiB of memory; the budget here is {budget >> 20} MiB"
    return None


def memory_reason(experiment: Experiment, device: Device) -> str | None:
    return size_reason(buffer_sizes(experiment, device), device)
