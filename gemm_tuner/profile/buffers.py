"""The device memory of a case, and whether a device can run it."""

from gemm_tuner.problem.device import Device
from gemm_tuner.problem.experiment import Config
from gemm_tuner.problem.geometry import cdiv, round_up
from gemm_tuner.problem.layout import GUARD_BYTES, output_bytes
from gemm_tuner.problem.memory import buffer_sizes, size_reason
from gemm_tuner.problem.rules import unsupported_reason
from gemm_tuner.profile.case import Case, scales
from gemm_tuner.profile.catalogue import SPARSE_GROUP
from gemm_tuner.profile.problems import Conv, Problem
from gemm_tuner.profile.storage import Order, Storage

SPARSE_SPAN = 32  # work-items that share rows, and so take the same branches: a whole warp
SPARSE_HEIGHTS = (1, 2, 4, 8)  # of a work-group
_GUARD_ROWS, _MAX_GUARD_BYTES = 16, 1 << 20  # a tile that is stored too far down still lands in it


def guard_bytes(dst: Storage, element_bytes: int) -> int:
    """Before the output, and again after it."""
    return min(round_up(_GUARD_ROWS * dst.leading * element_bytes, GUARD_BYTES), _MAX_GUARD_BYTES)


def lowered(problem: Problem) -> dict[str, Storage]:
    """The operands that a kernel must rearrange first, as it leaves them."""
    m, n, k, _ = problem.shape
    operands = {}
    needs_im2col = isinstance(problem, Conv) and not problem.is_pointwise
    if needs_im2col or problem.lhs.order is Order.COLUMN:
        operands["lhs"] = Storage.of(problem.lhs.batches, m, k)
    if problem.rhs.order is Order.COLUMN:
        operands["rhs"] = Storage.of(problem.rhs.batches, k, n)
    return operands


def sparse_storage(problem: Problem, config: Config) -> dict[str, Storage]:
    """The compressed LHS has a row for each row of tiles. All is padded to whole work-groups."""
    m, n, k, b = problem.shape
    tile_rows = round_up(cdiv(m, config.m0), SPARSE_HEIGHTS[-1])
    groups = round_up(k, config.k0) // SPARSE_GROUP
    return {
        "values": Storage.of(b, tile_rows, groups * 2 * config.m0),
        "masks": Storage.of(b, tile_rows, groups),
        "packed_rhs": Storage.of(b, groups * SPARSE_GROUP, round_up(n, SPARSE_SPAN * config.n0)),
    }


def case_buffers(case: Case, device: Device) -> dict[str, int]:
    """In bytes. `given_lhs` and `given_rhs` are operands before their lowering."""
    problem, experiment = case.problem, case.experiment
    element_bytes, out_bytes = experiment.data_type.size_bytes, output_bytes(experiment)
    sizes = buffer_sizes(experiment, device)
    operands = {"lhs": problem.lhs, "rhs": problem.rhs}
    for name, storage in lowered(problem).items():
        operands |= {f"given_{name}": operands[name], name: storage}
    if case.kernel.is_sparse:
        operands |= sparse_storage(problem, case.kernel.config)
    for name, storage in operands.items():
        sizes[name] = storage.span * (4 if name == "masks" else element_bytes)
    sizes["dst"] = problem.dst.span * out_bytes + 2 * guard_bytes(problem.dst, out_bytes)
    if scales(problem):
        sizes["addend"] = sizes["dst"]
    return sizes


def host_bytes(problem: Problem) -> int:
    """For the reference, which holds a few copies of each matrix in double precision."""
    matrices = problem.lhs, problem.rhs, problem.dst, problem.dst
    elements = sum(each.batches * each.rows * each.columns for each in matrices)
    return 24 * elements + 4 * sum(each.span for each in matrices)


def refusal(case: Case, device: Device) -> str | None:
    return unsupported_reason(case.experiment, device) or size_reason(
        case_buffers(case, device), device
    )
