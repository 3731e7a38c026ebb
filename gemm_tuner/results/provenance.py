"""Which measurements may be compared."""

from typing import NamedTuple, Self

from gemm_tuner.problem.geometry import size_text
from gemm_tuner.problem.measurement import Setup, Timing


class Provenance(NamedTuple):
    """Leaves out the board, and limits such as memory, in which equal GPUs may differ."""

    runner: str
    device: str
    driver: str
    compute_units: int
    kernel_source: str
    mode: str
    iterations: int
    local_sizes: str

    @classmethod
    def of(cls, setup: Setup, timing: Timing) -> Self:
        device = setup.device
        driver = " ".join(filter(None, (device.driver, device.version)))
        sizes = ",".join(map(size_text, timing.local_sizes))
        what = setup.runner, device.name, driver, device.compute_units, setup.kernel_source
        return cls(*what, str(timing.mode), timing.iterations, sizes)

    def differences(self, other: Self) -> str:
        return "; ".join(
            f"{name.replace('_', ' ')} {ours!r} against {theirs!r}"
            for name, ours, theirs in zip(self._fields, self, other, strict=True)
            if ours != theirs
        )
