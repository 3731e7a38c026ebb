"""Measures the fastest arithmetic and the fastest copy that the device gives us."""

from collections.abc import Callable

from gemm_tuner.problem.experiment import DataType
from gemm_tuner.problem.geometry import Role
from gemm_tuner.problem.measurement import DRIVER_LWS
from gemm_tuner.problem.memory import budget_bytes
from gemm_tuner.profile.case import Peak
from gemm_tuner.profile.opencl.specs import COPY_SPECS, NOISE_SPEC, arithmetic_specs
from gemm_tuner.runners.opencl.bench import Bench
from gemm_tuner.runners.opencl.source import KernelSpec
from gemm_tuner.runners.opencl.timer import Step

_LONG_NS = 8e6  # hides the cost of a launch, and is far below any watchdog's limit
_REPEATS = 4
_ITEMS_PER_UNIT = 8192  # several times what a GPU's compute unit holds
_MAX_ROUNDS = 1 << 20
_MAX_COPY_BYTES = 1 << 29  # well past the largest caches


def _best_rate(bench: Bench, step_for: Callable[[int], Step], work: int, most: int) -> float:
    """Work in a nanosecond, once it has been doubled until a launch is long."""
    timer = bench.sampler.timer
    while True:
        step = step_for(work)
        (time_ns,) = timer.finish(timer.run_ns(step, [DRIVER_LWS]))
        if time_ns >= _LONG_NS or 2 * work > most:
            times_ns = timer.finish(timer.run_ns(step, [DRIVER_LWS] * _REPEATS))
            # A first launch can be long only because the driver was still compiling.
            if min(times_ns) >= _LONG_NS / 2 or 2 * work > most:
                return work / max(min(times_ns), 1)
        work *= 2


def _gflops(bench: Bench, spec: KernelSpec) -> float:
    kernel, defines = bench.programs.kernel(spec), dict(spec.defines)
    most_items = _ITEMS_PER_UNIT * bench.device.compute_units
    totals = bench.driver.allocate(4 * most_items)

    def step_for(work: int) -> Step:
        """Grows the range first, and then the loop."""
        items = min(work, most_items)
        return Step(Role.GEMM, spec.file, kernel, (items, 1, 1), (totals, work // items))

    products = int(defines["M0"]) * int(defines["N0"]) * int(defines["STEPS"])
    rate = _best_rate(bench, step_for, bench.device.compute_units, most_items * _MAX_ROUNDS)
    return 2 * products * (4 if defines["DOT"] else 1) * rate


def _gb_s(bench: Bench, spec: KernelSpec) -> float:
    device, (noise, kernel) = bench.device, map(bench.programs.kernel, (NOISE_SPEC, spec))
    item_bytes = 2 * 4 * int(dict(spec.defines)["WORDS"])  # read, and written

    def step_for(size_bytes: int) -> Step:
        buffer = bench.driver.allocate(size_bytes)
        filling = Step(Role.GEMM, NOISE_SPEC.file, noise, (size_bytes // 4, 1, 1), (buffer,))
        bench.sampler.timer.enqueue(filling, [DRIVER_LWS])
        return Step(Role.GEMM, spec.file, kernel, (size_bytes // item_bytes, 1, 1), (buffer,))

    most = min(_MAX_COPY_BYTES, device.max_allocation_bytes, budget_bytes(device) // 4)
    return _best_rate(bench, step_for, 1 << 15, most)


def measure_peak(bench: Bench, data_type: DataType) -> Peak:
    gb_s = max(_gb_s(bench, spec) for spec in COPY_SPECS)
    gflops = max(_gflops(bench, spec) for spec in arithmetic_specs(data_type, bench.chooser))
    return Peak(gflops, gb_s)


def warm_up(bench: Bench, data_type: DataType) -> None:
    """A GPU lowers its clock while the host computes a large reference."""
    _gflops(bench, arithmetic_specs(data_type, bench.chooser)[0])
