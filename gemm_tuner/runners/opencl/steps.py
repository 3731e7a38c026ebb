"""The arguments of an experiment's kernels. Runs in the child process."""

from collections.abc import Mapping
from struct import pack

from gemm_tuner.acl.kernel_names import acl_kernel_name
from gemm_tuner.problem.experiment import Experiment
from gemm_tuner.problem.families.record import OutputStage
from gemm_tuner.problem.geometry import (
    Role,
    cdiv,
    global_size,
    launch_shape,
    output_stage,
    packed_rhs,
    rhs_batches,
)
from gemm_tuner.problem.layout import Layout, dense, lhs_packing, packs_rhs, rhs_packing
from gemm_tuner.runners.opencl.driver import Argument
from gemm_tuner.runners.opencl.kernels import utility_spec
from gemm_tuner.runners.opencl.source import KernelSpec
from gemm_tuner.runners.opencl.timer import Step
from gemm_tuner.runners.opencl.workspace import Workspace, uint4

Matrix = tuple[Argument, ...]  # a buffer or image, and its layout
NO_ADDEND: tuple[Argument, ...] = (None, *Layout(0, 0, 0).arguments, pack("2f", 1, 1))


class Steps:
    """Connects one experiment to the workspace.

    `layouts` names the buffers that are not laid out as the workspace does it. `scales` are alpha
    and beta, for a C in the buffer `addend` that is laid out like the output.
    """

    def __init__(
        self,
        experiment: Experiment,
        workspace: Workspace,
        layouts: Mapping[str, Layout] | None = None,
        scales: tuple[float, float] | None = None,
    ) -> None:
        self._layouts = layouts or {}
        self._scales = scales
        self._experiment = experiment
        self._workspace = workspace
        self._buffers = workspace.buffers
        self._shape = launch_shape(experiment)
        self._size = self._shape[:3]
        self._element_bytes = experiment.data_type.size_bytes
        self._plain_rhs = dense(self._shape.k, self._shape.n, self._element_bytes)
        self._packing = rhs_packing(experiment, workspace.device)
        self._packs_rhs = packs_rhs(experiment)
        self._reshapes_lhs = experiment.config.family.reshapes_lhs
        self._output_stage = output_stage(experiment)

    def timed(self, specs: dict[Role, KernelSpec]) -> list[Step]:
        kernel, experiment = self._workspace.programs.kernel, self._experiment
        return [
            Step(
                role,
                acl_kernel_name(experiment, role),
                kernel(spec),
                global_size(experiment, role),
                self._arguments(role),
            )
            for role, spec in specs.items()
        ]

    def reset(self) -> None:
        """Packs the RHS, and wipes what the timed kernels write, so that nothing stale passes."""
        self.reset_inputs()
        self._workspace.poison(self._experiment)

    def reset_inputs(self) -> None:
        """All of `reset` but the output."""
        m, n, k, b = self._shape
        workspace, experiment = self._workspace, self._experiment
        if self._packs_rhs and workspace.packed_rhs_holds != self._packing:
            workspace.packed_rhs_holds = layout, (n0, k0), steps = self._packing
            workspace.run_utility(
                utility_spec("reshape_rhs.cl", self._element_bytes),
                (cdiv(n, n0), cdiv(k, k0), rhs_batches(experiment)),
                *self._matrix("rhs", self._plain_rhs),
                *self._matrix("packed_rhs", layout),
                *(n, k, pack("2I", n0, k0), uint4(*steps)),
            )
        if self._reshapes_lhs:
            workspace.clear("packed_lhs", lhs_packing(experiment).batch_stride * b)
        if self._output_stage is not OutputStage.NONE:
            workspace.clear("row_sums", 4 * m * b)
            if self._output_stage is OutputStage.SEPARATE:
                workspace.clear("raw", 4 * m * n * b)

    def _matrix(self, name: str, layout: Layout) -> Matrix:
        return self._buffers[name], *self._layouts.get(name, layout).arguments

    def _arguments(self, role: Role) -> tuple[Argument, ...]:
        experiment, (m, n, k, _) = self._experiment, self._shape
        lhs = self._matrix("lhs", dense(m, k, self._element_bytes))
        if role is Role.ROW_SUMS:
            return *lhs, self._buffers["row_sums"], *self._size
        if self._reshapes_lhs:
            plain, lhs = lhs, self._matrix("packed_lhs", lhs_packing(experiment))
            if role is Role.RESHAPE_LHS:
                return *plain, *lhs, *self._size
        if self._output_stage is OutputStage.SEPARATE:
            raw = self._matrix("raw", dense(m, n, 4))
            if role is Role.OUTPUT_STAGE:
                return *raw, *self._size, *self._output()
            return *lhs, *self._rhs(), *self._size, *raw, *NO_ADDEND
        return *lhs, *self._rhs(), *self._size, *self._output()

    def _rhs(self) -> Matrix:
        experiment = self._experiment
        source = self._buffers["packed_rhs" if self._packs_rhs else "rhs"]
        layout = self._packing.layout
        if not self._packs_rhs:
            layout = self._layouts.get("rhs", layout)
        if experiment.config.export_image:
            width, height, _ = packed_rhs(experiment)
            size, driver = (width // 4, height * rhs_batches(experiment)), self._workspace.driver
            source = driver.image(source, experiment.data_type, size, layout.row_stride)
            layout = layout._replace(batch_stride=height)  # in rows of the image
        if experiment.variant.shared_rhs:
            layout = layout._replace(batch_stride=0)
        return source, *layout.arguments

    def _output(self) -> tuple[Argument, ...]:
        experiment, buffers = self._experiment, self._buffers
        dst = self._matrix("dst", self._workspace.output_layout(experiment))
        if self._scales:
            return *dst, buffers["addend"], *dst[1:], pack("2f", *self._scales)
        stage = self._workspace.stage
        if stage is None or self._output_stage is OutputStage.NONE:
            return *dst, buffers["bias"], *NO_ADDEND[1:]
        m, n, _, _ = self._shape
        sums = buffers["column_sums"], buffers["row_sums"]
        strides = pack("2I", 0 if experiment.variant.shared_rhs else 4 * n, 4 * m)
        return *dst, buffers["bias"], *sums, strides, pack("8i", *stage)
