"""The kernels that turn an operation's inputs into a GEMM's operands."""

from struct import pack

from gemm_tuner.problem.experiment import DataType
from gemm_tuner.problem.geometry import Role, Size3, cdiv, padded_range
from gemm_tuner.profile.buffers import lowered, sparse_storage
from gemm_tuner.profile.case import Case
from gemm_tuner.profile.opencl import specs
from gemm_tuner.profile.operands import LHS_ZERO
from gemm_tuner.profile.problems import Conv, Problem
from gemm_tuner.runners.opencl.driver import Argument
from gemm_tuner.runners.opencl.source import KernelSpec
from gemm_tuner.runners.opencl.timer import Step
from gemm_tuner.runners.opencl.workspace import Workspace, uint4


def _step(
    workspace: Workspace, name: str, spec: KernelSpec, size: Size3, *arguments: Argument
) -> Step:
    kernel = workspace.programs.kernel(spec)
    return Step(Role.RESHAPE_LHS, name, kernel, padded_range(size), arguments)


def _im2col(conv: Conv, data_type: DataType, workspace: Workspace) -> Step:
    per_unit = specs.im2col_unit_bytes(conv, data_type) // data_type.size_bytes
    axes = [(a.size, a.window, a.stride, a.dilation, a.pads[0], a.outputs) for a in conv.axes]
    width_height_depth = [*reversed(axes), (1, 1, 1, 1, 0, 1)][:3]
    m, _, k, b = conv.shape
    return _step(
        workspace,
        "im2col",
        specs.lowering_spec(conv, data_type),
        (k // per_unit, m, b),
        *(workspace.buffers[name] for name in ("given_lhs", "lhs")),
        conv.channels // per_unit,
        *(uint4(*values, 0) for values in zip(*width_height_depth, strict=True)),
        bytes([0 if data_type.is_float else LHS_ZERO] * 4),
    )


def _transpose(problem: Problem, name: str, data_type: DataType, workspace: Workspace) -> Step:
    given = problem.lhs if name == "lhs" else problem.rhs
    return _step(
        workspace,
        f"transpose_{name}",
        specs.lowering_spec(problem, data_type),
        (given.columns, cdiv(given.rows, specs.TRANSPOSED_RUN), given.batches),
        workspace.buffers[f"given_{name}"],
        *given.layout(data_type.size_bytes).arguments,
        workspace.buffers[name],
        pack("2I", given.columns, given.rows),
    )


def lowering_steps(problem: Problem, data_type: DataType, workspace: Workspace) -> list[Step]:
    names = lowered(problem)
    if isinstance(problem, Conv):
        return [_im2col(problem, data_type, workspace)] if names else []
    return [_transpose(problem, name, data_type, workspace) for name in names]


def compress_step(case: Case, workspace: Workspace) -> Step:
    m, _, k, b = case.problem.shape
    masks = sparse_storage(case.problem, case.kernel.config)["masks"]
    return _step(
        workspace,
        "compress_2_4",
        specs.compress_spec(case),
        (masks.columns, masks.rows, b),
        *(workspace.buffers[name] for name in ("lhs", "values", "masks")),
        uint4(m, k, masks.columns, masks.rows),
    )
