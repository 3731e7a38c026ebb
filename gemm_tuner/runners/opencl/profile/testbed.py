"""One problem on the device: its operands, its reference, and each kernel's turn."""

from statistics import median
from typing import NamedTuple

import numpy as np
import pyopencl as cl
from msgspec.structs import replace

from gemm_tuner.problem.geometry import Role, Size3
from gemm_tuner.problem.layout import output_bytes
from gemm_tuner.problem.measurement import Launch, Request
from gemm_tuner.problem.reference import Reference
from gemm_tuner.profile.buffers import (
    SPARSE_HEIGHTS,
    SPARSE_SPAN,
    case_buffers,
    lowered,
    sparse_storage,
)
from gemm_tuner.profile.case import Case, scales
from gemm_tuner.profile.operands import Array, elements, laid_out, make_operands
from gemm_tuner.profile.problems import Conv
from gemm_tuner.profile.reference import expected_output
from gemm_tuner.profile.verify import Checker
from gemm_tuner.runners.opencl.bench import Bench
from gemm_tuner.runners.opencl.profile import clblast
from gemm_tuner.runners.opencl.profile.launches import sample, search
from gemm_tuner.runners.opencl.profile.lowering import compress_step, lowering_steps
from gemm_tuner.runners.opencl.profile.specs import timed_specs
from gemm_tuner.runners.opencl.steps import NO_ADDEND, Step, Steps
from gemm_tuner.runners.opencl.workspace import Workspace

_UNWRITTEN = 0xFF  # NaN in either float type: a kernel that reads a gap spoils its own result
_SCRATCH = ("packed_lhs", "packed_rhs", "row_sums", "raw", "values", "masks", "dst")
_CLBLAST_SAMPLES = 16  # all are queued at once, each with its temporary buffers


class Unsupported(Exception):
    """The built kernel asks for more than the device has."""


class Run(NamedTuple):
    launches: tuple[Launch, ...]
    lowering: tuple[Launch, ...]
    memory: Array  # the output with its guard zones


class Testbed:
    """Buffers have their exact sizes, so that Oclgrind sees any access outside them."""

    def __init__(self, bench: Bench, case: Case) -> None:
        """Any case of the problem will do."""
        self._bench, self._first = bench, case
        self._problem, self._data_type = case.problem, case.settings.data_type
        self._workspace = Workspace(bench.queue, bench.programs, bench.device)
        self._storage = {"lhs": case.problem.lhs, "rhs": case.problem.rhs} | lowered(case.problem)
        self.operands = make_operands(case.problem, case.settings)
        self._expected = expected_output(case.problem, self.operands, case.settings)
        self._checkers: dict[int, Checker] = {}

    def checker(self, case: Case) -> Checker:
        """A problem has two if it is qasymm8, where the reshaped strategy ends with raw sums."""
        size, expected = output_bytes(case.experiment), self._expected
        if size not in self._checkers:
            values, element = expected.values, self.operands.lhs.dtype
            if expected.raw is not None and size != element.itemsize:
                values, element = expected.raw, expected.raw.dtype
            self._checkers[size] = Checker(self._problem.dst, values, expected.bound, element)
        return self._checkers[size]

    def load(self) -> tuple[Launch, ...]:
        """Writes the operands, and times their lowering."""
        problem, workspace, (lhs, rhs, addend) = self._problem, self._workspace, self.operands
        rearranged, sizes = lowered(problem), case_buffers(self._first, self._bench.device)
        for name, values, storage in (("lhs", lhs, problem.lhs), ("rhs", rhs, problem.rhs)):
            given = f"given_{name}" if name in rearranged else name
            self._write(given, laid_out(values, storage, _UNWRITTEN))
        for name in rearranged:
            self._allocate(name, sizes[name])
        self._allocate("bias", sizes["bias"])
        if addend is not None and self._data_type.is_float:
            margin_bytes = self.checker(self._first).start_bytes
            self._write("addend", laid_out(addend, problem.dst, _UNWRITTEN, margin_bytes))
        elif addend is not None:
            self._write("bias", addend)
            self._write("column_sums", rhs.sum(1, np.uint32))
        workspace.reference = Reference(lhs, rhs, lhs, lhs, stage=self._expected.stage)
        steps = lowering_steps(problem, self._data_type, workspace)
        return tuple(self._time(self._first.request, step, name) for name, step in steps.items())

    def run(self, case: Case) -> Run:
        buffers, checker = self._workspace.buffers, self.checker(case)
        sizes = case_buffers(case, self._bench.device)
        for name in _SCRATCH:
            buffers.pop(name, None)
        for name in sizes.keys() & _SCRATCH:
            self._allocate(name, sizes[name])
        launches, lowering = (self._sparse if case.kernel.is_sparse else self._dense)(case)
        memory = np.empty_like(checker.poisoned)
        cl.enqueue_copy(self._bench.queue, memory, buffers["dst"])
        return Run(launches, lowering, memory)

    def run_clblast(self) -> tuple[Array, float] | None:
        """Its output and its time. It multiplies a convolution's lowered input."""
        problem, data_type, library = self._problem, self._data_type, clblast.library()
        if library is None or not data_type.is_float:
            return None
        buffers, queue, addend = self._workspace.buffers, self._bench.queue, self.operands.addend
        start = np.zeros(problem.dst[:3], self.operands.lhs.dtype) if addend is None else addend
        memory = laid_out(start, problem.dst, 0)
        self._write("dst", memory)
        lhs, rhs = (
            clblast.Matrix(buffers.get(f"given_{name}", buffers[name]), storage)
            for name, storage in (("lhs", problem.lhs), ("rhs", problem.rhs))
        )
        if isinstance(problem, Conv):
            lhs = clblast.Matrix(buffers["lhs"], self._storage["lhs"])
        matrices = lhs, rhs, clblast.Matrix(buffers["dst"], problem.dst)
        factors = scales(problem) or (1.0, 0.0)
        gemm = clblast.Gemm(library, queue, data_type, problem.shape, factors, matrices)
        cl.enqueue_copy(queue, memory, buffers["dst"], wait_for=[gemm.enqueue()])
        count = min(max(self._first.settings.timing.iterations - 1, 1), _CLBLAST_SAMPLES)
        return elements(memory, problem.dst), median(gemm.samples_us(count))

    def _dense(self, case: Case) -> tuple[tuple[Launch, ...], tuple[Launch, ...]]:
        bench, request, element_bytes = self._bench, case.request, self._data_type.size_bytes
        layouts = {name: each.layout(element_bytes) for name, each in self._storage.items()}
        checker = self.checker(case)
        layouts["dst"] = self._problem.dst.layout(checker.expected.itemsize, checker.start_bytes)
        self._workspace.packed_rhs_holds = None
        binding = Steps(request.experiment, self._workspace, layouts, scales(self._problem))
        steps = binding.timed(timed_specs(case, bench.chooser))
        binding.reset_inputs()
        picks = [search(bench, request, step) for step in steps]
        binding.reset_inputs()
        self._poison(case)
        return tuple(sample(bench, request, *each) for each in zip(steps, picks, strict=True)), ()

    def _sparse(self, case: Case) -> tuple[tuple[Launch, ...], tuple[Launch, ...]]:
        bench, config, request = self._bench, case.kernel.config, case.request
        storage, rhs = sparse_storage(self._problem, config), self.operands.rhs
        padded = storage["packed_rhs"]
        gws = padded.columns // config.n0, storage["masks"].rows, padded.batches
        dst = self._problem.dst.layout(rhs.itemsize, self.checker(case).start_bytes)
        buffers = self._workspace.buffers
        output = buffers["dst"], *dst.arguments, *NO_ADDEND
        operands = (buffers[name] for name in ("values", "masks", "packed_rhs"))
        arguments = *operands, *self._problem.shape[:3], *output
        kernel = bench.programs.kernel(timed_specs(case, bench.chooser)[Role.GEMM])
        step = Step(Role.GEMM, kernel, gws, arguments)
        required = (SPARSE_SPAN, config.v0, 1) if config.v0 else None
        if required:
            self._require(step, required)
        gaps = [(0, whole - given) for whole, given in zip(padded[:3], rhs.shape, strict=True)]
        cl.enqueue_copy(bench.queue, buffers["packed_rhs"], np.pad(rhs, gaps))
        compression = self._time(request, compress_step(case, self._workspace), "compress_2_4")
        if not request.timing.local_sizes:  # ACL's candidates would split a warp between rows
            whole_spans = tuple((SPARSE_SPAN, height, 1) for height in SPARSE_HEIGHTS)
            request = replace(request, timing=replace(request.timing, local_sizes=whole_spans))
        pick = search(bench, request, step, required)
        self._poison(case)
        return (sample(bench, request, step, pick, str(case.kernel)),), (compression,)

    def _require(self, step: Step, lws: Size3) -> None:
        needed, most = (
            step.kernel.resources.local_bytes or 0,
            self._bench.queue.device.local_mem_size,
        )
        if needed > most:
            raise Unsupported(f"needs {needed:,} bytes of local memory; the device has {most:,}")
        if not step.kernel.limits.allow(lws, step.gws):
            raise Unsupported(f"needs work-groups of {lws[0]}x{lws[1]}, which the device refuses")

    def _time(self, request: Request, step: Step, name: str) -> Launch:
        return sample(self._bench, request, step, search(self._bench, request, step), name)

    def _poison(self, case: Case) -> None:
        poisoned = self.checker(case).poisoned
        cl.enqueue_copy(self._bench.queue, self._workspace.buffers["dst"], poisoned)

    def _allocate(self, name: str, size_bytes: int) -> None:
        buffer = cl.Buffer(self._bench.context, cl.mem_flags.READ_WRITE, size_bytes)
        self._workspace.buffers[name] = buffer
        cl.enqueue_fill_buffer(self._bench.queue, buffer, bytes([_UNWRITTEN]), 0, size_bytes)

    def _write(self, name: str, values: Array) -> None:
        buffer = cl.Buffer(self._bench.context, cl.mem_flags.READ_WRITE, values.nbytes)
        self._workspace.buffers[name] = buffer
        cl.enqueue_copy(self._bench.queue, buffer, np.ascontiguousarray(values))
