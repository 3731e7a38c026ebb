"""One shape's operands on the device, and the check of its output. Runs in the child process."""

from collections.abc import Callable
from functools import partial
from struct import pack, unpack
from typing import NamedTuple

from gemm_tuner.problem.experiment import Experiment, Shape
from gemm_tuner.problem.geometry import Size3, launch_shape, padded_range, rhs_batches
from gemm_tuner.problem.layout import GUARD_BYTES, Layout, dense, output_bytes
from gemm_tuner.problem.measurement import DRIVER_LWS
from gemm_tuner.problem.memory import budget_bytes
from gemm_tuner.problem.quantisation import Requantisation
from gemm_tuner.runners.opencl.driver import Argument, Buffer, Driver
from gemm_tuner.runners.opencl.kernels import utility_spec
from gemm_tuner.runners.opencl.patterns import Patterns
from gemm_tuner.runners.opencl.programs import Programs
from gemm_tuner.runners.opencl.source import KernelSpec


def uint4(*values: int) -> bytes:
    return pack("4I", *values)


class Check(NamedTuple):
    """A comparison of the output, queued behind the launches that write it."""

    buffer: Buffer  # to read back
    fault: Callable[[bytes], str | None]  # what its contents show to be wrong


def _fault(shape: Shape, own_ticket: int, counts: bytes) -> str | None:
    ticket, wrong, first, damaged = unpack("4I", counts)
    rows, columns, _, batches = shape
    if ticket != own_ticket:
        return "the device did not run the check"
    if wrong:
        place = f"batch {first // (columns * rows)}, row {first // columns % rows}"
        total = columns * rows * batches
        return f"{wrong} of {total} outputs are wrong, first at {place}, column {first % columns}"
    return f"{damaged} bytes outside the output were overwritten" if damaged else None


class Workspace:
    """Buffers outlive shapes, since allocating can cost a driver more than an experiment."""

    def __init__(self, driver: Driver, programs: Programs) -> None:
        self.driver = driver
        self.programs = programs
        self.device = driver.device
        self.buffers: dict[str, Buffer] = {}
        self.stage: Requantisation | None = None
        self.packed_rhs_holds: object = None
        self._patterns: Patterns
        self._counts = driver.allocate(16)
        self._tickets = 0
        self._checks: dict[str, Callable[..., object]] = {}  # the same for all of a shape's configs

    @property
    def held_bytes(self) -> int:
        return sum(buffer.size for buffer in self.buffers.values())

    def growth(self, sizes: dict[str, int]) -> int:
        """The bytes that `load` would add."""
        held = self.buffers
        return sum(max(x - held[name].size, 0) if name in held else x for name, x in sizes.items())

    def load(self, experiment: Experiment, patterns: Patterns, sizes: dict[str, int]) -> None:
        """Writes the operands. Nothing of the previous shape may still be waiting to launch."""
        self._patterns, self.stage = patterns, patterns.stage
        self._checks.clear()  # first, as they hold on to buffers
        self._reserve(sizes)
        m, n, k, b = experiment.shape
        weights = rhs_batches(experiment)
        bias_rows = patterns.places["bias"].period[1]
        operands = {"lhs": (k, m, b), "rhs": (n, k, weights), "bias": (n, bias_rows, 1)}
        if not experiment.data_type.is_float:
            operands["column_sums"] = (n, 1, weights)
        for name, size in operands.items():
            self._on_pattern("fill.cl", name, name, size, start=0)()
        # The local-size search runs before these are written, and leftovers could be denormals.
        for name in sizes.keys() & {"packed_lhs", "packed_rhs", "row_sums", "raw"}:
            self.clear(name, sizes[name])
        self.packed_rhs_holds = None

    def clear(self, name: str, size_bytes: int) -> None:
        self.driver.clear(self.buffers[name], size_bytes)

    def run_utility(self, spec: KernelSpec, size: Size3, *arguments: Argument) -> None:
        kernel = self.programs.kernel(spec)
        self.driver.launch(kernel.handle, arguments, padded_range(size), (DRIVER_LWS,))

    def poison(self, experiment: Experiment) -> None:
        self._check(experiment, ticket=0)

    def compare(self, experiment: Experiment) -> Check:
        self._tickets += 1
        self._check(experiment, self._tickets)
        return Check(self._counts, partial(_fault, experiment.shape, self._tickets))

    @staticmethod
    def output_layout(experiment: Experiment) -> Layout:
        m, n, _, _ = launch_shape(experiment)
        return dense(m, n, output_bytes(experiment), GUARD_BYTES)

    def _check(self, experiment: Experiment, ticket: int) -> None:
        is_raw = output_bytes(experiment) != experiment.data_type.size_bytes
        pattern = "raw" if is_raw else "expected"
        if pattern not in self._checks:
            m, n, _, b = experiment.shape
            self._checks[pattern] = self._on_pattern(
                "check.cl", pattern, "dst", (n, m, b), GUARD_BYTES
            )
        self._checks[pattern](self._counts, ticket)

    def _on_pattern(
        self, file: str, pattern: str, buffer: str, size: Size3, start: int
    ) -> Callable[..., object]:
        """Launches a kernel that walks the buffer beside the pattern, given its last arguments."""
        period, pattern_start, element_bytes = self._patterns.places[pattern]
        layout = dense(size[1], size[0], element_bytes, start)
        matrix: tuple[Argument, ...] = self.buffers[buffer], *layout.arguments, uint4(*size, 0)
        first = *matrix, self._patterns.buffer, uint4(*period, pattern_start)
        kernel, gws = self.programs.kernel(utility_spec(file, element_bytes)), padded_range(size)
        launch = self.driver.launch
        return lambda *last: launch(kernel.handle, first + last, gws, (DRIVER_LWS,))

    def _reserve(self, sizes: dict[str, int]) -> None:
        if self.held_bytes + self.growth(sizes) > budget_bytes(self.device):
            self.buffers.clear()
        for name, size in sizes.items():
            if name not in self.buffers or self.buffers[name].size < size:
                self.buffers.pop(name, None)  # frees it first
                self.buffers[name] = self.driver.allocate(size)
