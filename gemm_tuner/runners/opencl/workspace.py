"""One shape's operands on the device, and the check of its output. Runs in the child process."""

from struct import pack
from typing import NamedTuple

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from gemm_tuner.problem.device import Device
from gemm_tuner.problem.experiment import Experiment
from gemm_tuner.problem.geometry import Size3, launch_shape, padded_range, rhs_batches
from gemm_tuner.problem.layout import GUARD_BYTES, Layout, dense, output_bytes
from gemm_tuner.problem.memory import budget_bytes
from gemm_tuner.problem.quantisation import OutputStage
from gemm_tuner.runners.opencl.kernels import utility_spec
from gemm_tuner.runners.opencl.patterns import Patterns
from gemm_tuner.runners.opencl.programs import Argument, Programs
from gemm_tuner.runners.opencl.source import KernelSpec

_VERDICT_SLOTS = 64  # more than are ever in flight


def uint4(*values: int) -> bytes:
    return pack("4I", *values)


class Verdict(NamedTuple):
    """A comparison under way. `counts` is valid once `event` is complete."""

    event: cl.Event
    counts: NDArray[np.uint32]
    ticket: int
    size: Size3

    def fault(self) -> str | None:
        ticket, wrong, first, damaged = self.counts.tolist()
        columns, rows, batches = self.size
        if ticket != self.ticket:
            return "the device did not run the check"
        if wrong:
            place = f"batch {first // (columns * rows)}, row {first // columns % rows}"
            total = columns * rows * batches
            return (
                f"{wrong} of {total} outputs are wrong, first at {place}, column {first % columns}"
            )
        return f"{damaged} bytes outside the output were overwritten" if damaged else None


class Workspace:
    """Buffers outlive shapes, since allocating can cost a driver more than an experiment."""

    def __init__(self, queue: cl.CommandQueue, programs: Programs, device: Device) -> None:
        self.queue = queue
        self.programs = programs
        self.device = device
        self.buffers: dict[str, cl.Buffer] = {}
        self.stage: OutputStage | None = None
        self.packed_rhs_holds: object = None
        self._patterns: Patterns
        self._verdict = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 16)
        self._tickets = 0
        # Reading into ordinary memory would stall NVIDIA's queue, so use the driver's own.
        self._pinned = cl.Buffer(queue.context, cl.mem_flags.ALLOC_HOST_PTR, 16 * _VERDICT_SLOTS)
        access = cl.map_flags.READ | cl.map_flags.WRITE
        slots = (_VERDICT_SLOTS, 4)
        self._counts, _ = cl.enqueue_map_buffer(queue, self._pinned, access, 0, slots, np.uint32)

    @property
    def held_bytes(self) -> int:
        return sum(buffer.size for buffer in self.buffers.values())

    def load(self, experiment: Experiment, patterns: Patterns, sizes: dict[str, int]) -> None:
        """Writes the operands. Nothing of the previous shape may still be waiting to launch."""
        self._patterns, self.stage = patterns, patterns.stage
        self._reserve(sizes)
        m, n, k, b = experiment.shape
        weights = rhs_batches(experiment)
        operands = {"lhs": (k, m, b), "rhs": (n, k, weights), "bias": (n, 1, 1)}
        if not experiment.data_type.is_float:
            operands["column_sums"] = (n, 1, weights)
        for name, size in operands.items():
            self._run_on_pattern("fill.cl", name, name, size, start=0)
        # The local-size search runs before these are written, and leftovers could be denormals.
        for name in sizes.keys() & {"packed_lhs", "packed_rhs", "row_sums", "raw"}:
            self.clear(name, sizes[name])
        self.packed_rhs_holds = None

    def clear(self, name: str, size_bytes: int) -> None:
        zero = np.zeros(1, np.uint32 if size_bytes % 4 == 0 else np.uint8)
        cl.enqueue_fill_buffer(self.queue, self.buffers[name], zero, 0, size_bytes)

    def run_utility(self, spec: KernelSpec, size: Size3, *arguments: Argument) -> None:
        kernel = self.programs.kernel(spec)
        kernel.bind(arguments)
        cl.enqueue_nd_range_kernel(self.queue, kernel.handle, padded_range(size), None)

    def poison(self, experiment: Experiment) -> None:
        self._check(experiment, ticket=0)

    def compare(self, experiment: Experiment) -> Verdict:
        self._tickets += 1
        self._check(experiment, self._tickets)
        counts = self._counts[self._tickets % _VERDICT_SLOTS]
        event = cl.enqueue_copy(self.queue, counts, self._verdict, is_blocking=False)
        m, n, _, b = experiment.shape
        return Verdict(event, counts, self._tickets, (n, m, b))

    @staticmethod
    def output_layout(experiment: Experiment) -> Layout:
        m, n, _, _ = launch_shape(experiment)
        return dense(m, n, output_bytes(experiment), GUARD_BYTES)

    def _check(self, experiment: Experiment, ticket: int) -> None:
        m, n, _, b = experiment.shape
        is_raw = output_bytes(experiment) != experiment.data_type.size_bytes
        pattern = "raw" if is_raw else "expected"
        self._run_on_pattern(
            "check.cl", pattern, "dst", (n, m, b), GUARD_BYTES, self._verdict, ticket
        )

    def _run_on_pattern(
        self, file: str, pattern: str, buffer: str, size: Size3, start: int, *rest: Argument
    ) -> None:
        period, pattern_start, element_bytes = self._patterns.places[pattern]
        layout = dense(size[1], size[0], element_bytes, start)
        self.run_utility(
            utility_spec(file, element_bytes),
            size,
            *(self.buffers[buffer], *layout.arguments, uint4(*size, 0)),
            *(self._patterns.buffer, uint4(*period, pattern_start), *rest),
        )

    def _reserve(self, sizes: dict[str, int]) -> None:
        held = {name: buffer.size for name, buffer in self.buffers.items()}
        grown = held | {name: max(size, held.get(name, 0)) for name, size in sizes.items()}
        if sum(grown.values()) > budget_bytes(self.device):
            self.buffers.clear()
        for name, size in sizes.items():
            if name not in self.buffers or self.buffers[name].size < size:
                self.buffers.pop(name, None)  # frees it first
                self.buffers[name] = cl.Buffer(self.queue.context, cl.mem_flags.READ_WRITE, size)
