"""One problem on the device: its operands, its reference, and each kernel's turn."""

from collections.abc import Callable
from functools import partial
from statistics import median

import numpy as np
from msgspec.structs import replace

from gemm_tuner.problem.geometry import Role
from gemm_tuner.problem.layout import Layout, output_bytes
from gemm_tuner.problem.measurement import Launch, LaunchSpan, Observation, Request
from gemm_tuner.profile.buffers import case_buffers, lowered
from gemm_tuner.profile.case import Case, CaseObservation, CaseRequest, scales
from gemm_tuner.profile.opencl import clblast
from gemm_tuner.profile.opencl.lowering import compress_step, lowering_steps
from gemm_tuner.profile.opencl.sparse import sparse_step, with_sparse_sizes
from gemm_tuner.profile.opencl.specs import timed_specs
from gemm_tuner.profile.operands import Array, elements, laid_out, make_operands
from gemm_tuner.profile.problems import Conv
from gemm_tuner.profile.reference import expected_output
from gemm_tuner.profile.verify import Checker
from gemm_tuner.runners.opencl.bench import Bench
from gemm_tuner.runners.opencl.local_driver import LocalDriver
from gemm_tuner.runners.opencl.steps import Steps
from gemm_tuner.runners.opencl.timer import Step
from gemm_tuner.runners.opencl.workspace import Workspace

_UNWRITTEN = 0xFF  # NaN in either float type: a kernel that reads a gap spoils its own result
_SCRATCH = ("packed_lhs", "packed_rhs", "row_sums", "raw", "values", "masks", "dst")
_CLBLAST_SAMPLES = 16  # all are queued at once, each with its temporary buffers


class _HostWritten(Workspace):
    """Never has the driver fill a buffer, after which Oclgrind takes it for uninitialised."""

    def write(self, name: str, values: Array) -> None:
        self.buffers[name] = self.driver.upload(values)

    def allocate(self, name: str, size_bytes: int) -> None:
        self.write(name, np.full(size_bytes, _UNWRITTEN, np.uint8))

    def clear(self, name: str, size_bytes: int) -> None:
        self.driver.write(self.buffers[name], np.zeros(size_bytes, np.uint8))


class Testbed:
    """Buffers have their exact sizes, so that Oclgrind sees any access outside them."""

    def __init__(self, bench: Bench, case: Case) -> None:
        """Any case of the problem will do."""
        self._bench, self._first = bench, case
        self.problem, self._data_type = case.problem, case.settings.data_type
        self._workspace = _HostWritten(bench.driver, bench.programs)
        self._storage = {"lhs": case.problem.lhs, "rhs": case.problem.rhs} | lowered(case.problem)
        self.operands = make_operands(case.problem, case.settings)
        self._expected = expected_output(case.problem, self.operands, case.settings)
        self._checkers: dict[int, Checker] = {}
        self._lowering: tuple[Launch, ...] = ()
        self._timeline: list[LaunchSpan] = []  # not yet in an observation
        self.clblast: tuple[Array, float] | None = None  # its output and its time

    def checker(self, case: Case) -> Checker:
        """A problem has two if it is qasymm8, where the reshaped strategy ends with raw sums."""
        size, expected = output_bytes(case.experiment), self._expected
        if size not in self._checkers:
            values, element = expected.values, self.operands.lhs.dtype
            if expected.raw is not None and size != element.itemsize:
                values, element = expected.raw, expected.raw.dtype
            self._checkers[size] = Checker(self.problem.dst, values, expected.bound, element)
        return self._checkers[size]

    def load(self, request: Request) -> None:
        """Writes the operands, and times their lowering."""
        problem, workspace, (lhs, rhs, addend) = self.problem, self._workspace, self.operands
        rearranged, sizes = lowered(problem), case_buffers(self._first, self._bench.device)
        for name, values, storage in (("lhs", lhs, problem.lhs), ("rhs", rhs, problem.rhs)):
            given = f"given_{name}" if name in rearranged else name
            workspace.write(given, laid_out(values, storage, _UNWRITTEN))
        for name in rearranged:
            workspace.allocate(name, sizes[name])
        workspace.allocate("bias", sizes["bias"])
        if addend is not None and self._data_type.is_float:
            margin_bytes = self.checker(self._first).start_bytes
            workspace.write("addend", laid_out(addend, problem.dst, _UNWRITTEN, margin_bytes))
        elif addend is not None:
            workspace.write("bias", addend)
            workspace.write("column_sums", rhs.sum(1, np.uint32))
        workspace.stage = self._expected.stage
        if steps := lowering_steps(problem, self._data_type, workspace):
            self._lowering = self._time(request, steps).launches

    def run(self, request: CaseRequest) -> tuple[CaseObservation, Array]:
        """The times, as yet unchecked, and the output with its guard zones."""
        case, workspace = request.case, self._workspace
        sizes, checker = case_buffers(case, self._bench.device), self.checker(case)
        for name in _SCRATCH:
            workspace.buffers.pop(name, None)
        for name in sizes.keys() & _SCRATCH:
            workspace.allocate(name, sizes[name])
        dst = self.problem.dst.layout(checker.expected.itemsize, checker.start_bytes)
        timed = (self._sparse if case.kernel.is_sparse else self._dense)(request, dst)
        timeline, self._timeline = tuple(self._timeline), []
        memory = workspace.driver.read(workspace.buffers["dst"], checker.poisoned.dtype)
        return replace(timed, lowering=self._lowering, timeline=timeline), memory

    def run_clblast(self) -> None:
        """It multiplies a convolution's lowered input."""
        problem, data_type = self.problem, self._data_type
        buffers, driver, addend = self._workspace.buffers, self._bench.driver, self.operands.addend
        assert isinstance(driver, LocalDriver)
        start = np.zeros(problem.dst[:3], self.operands.lhs.dtype) if addend is None else addend
        memory = laid_out(start, problem.dst, 0)
        self._workspace.write("dst", memory)
        lhs, rhs = (
            clblast.Matrix(buffers.get(f"given_{name}", buffers[name]), storage)
            for name, storage in (("lhs", problem.lhs), ("rhs", problem.rhs))
        )
        if isinstance(problem, Conv):
            lhs = clblast.Matrix(buffers["lhs"], self._storage["lhs"])
        matrices = lhs, rhs, clblast.Matrix(buffers["dst"], problem.dst)
        factors = scales(problem) or (1.0, 0.0)
        gemm = clblast.GemmCall(driver, data_type, problem.shape, factors, matrices)
        gemm.enqueue()
        memory = driver.read(buffers["dst"], memory.dtype)
        count = min(self._first.settings.timing.samples, _CLBLAST_SAMPLES)
        self.clblast = elements(memory, problem.dst), median(gemm.samples_us(count))

    def _dense(self, request: CaseRequest, dst: Layout) -> CaseObservation:
        case, element_bytes = request.case, self._data_type.size_bytes
        layouts = {name: each.layout(element_bytes) for name, each in self._storage.items()}
        self._workspace.packed_rhs_holds = None
        binding = Steps(
            case.experiment, self._workspace, layouts | {"dst": dst}, scales(case.problem)
        )

        def reset() -> None:
            binding.reset_inputs()
            self._poison(case)

        steps = binding.timed(timed_specs(case, self._bench.chooser))
        binding.reset_inputs()
        return CaseObservation.of(self._time(request, steps, reset))

    def _sparse(self, request: CaseRequest, dst: Layout) -> CaseObservation:
        case, bench, workspace = request.case, self._bench, self._workspace
        kernel = bench.programs.kernel(timed_specs(case, bench.chooser)[Role.GEMM])
        step = sparse_step(case, kernel, workspace, self.operands.rhs, dst)
        compression = self._time(request, [compress_step(case, workspace)]).launches
        request = with_sparse_sizes(request, step, bench.driver)
        timed = self._time(request, [step], partial(self._poison, case))
        return CaseObservation.of(timed, compression=compression)

    def _poison(self, case: Case) -> None:
        """After the search, since only what the timed launches write counts."""
        self._bench.driver.write(self._workspace.buffers["dst"], self.checker(case).poisoned)

    def _time(
        self, request: Request, steps: list[Step], reset: Callable[[], None] | None = None
    ) -> Observation:
        sampler = self._bench.sampler
        observation = sampler.timer.finish(sampler.time(request, steps, reset))
        self._timeline += observation.timeline
        return observation
