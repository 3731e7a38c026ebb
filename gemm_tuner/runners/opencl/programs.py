"""Builds kernels, or loads them from the cache. Runs in the child process."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from gemm_tuner.problem.geometry import Size3
from gemm_tuner.problem.local_sizes import LaunchLimits
from gemm_tuner.problem.measurement import Resources
from gemm_tuner.runners.opencl.cache import BuildCache
from gemm_tuner.runners.opencl.description import occupancy
from gemm_tuner.runners.opencl.driver import BuildFailed, Driver, DriverError, Handle, KernelInfo
from gemm_tuner.runners.opencl.source import KernelSpec, function_name, program_source

_REGISTERS = re.compile(r"entry function '(\w+)'.*?Used (\d+) registers", re.DOTALL)
_LOG_CHARACTERS = 2000


class Kernel:
    def __init__(
        self, driver: Driver, program: Handle, spec: KernelSpec, registers: int | None
    ) -> None:
        self.handle = driver.kernel(program, function_name(spec))
        self.has_run = False
        self.refused: set[tuple[Size3, Size3]] = set()  # local and global sizes
        self._driver, self._spec, self._registers = driver, spec, registers

    @cached_property
    def _info(self) -> KernelInfo:
        return self._driver.kernel_info(self.handle)

    @cached_property
    def limits(self) -> LaunchLimits:
        device = self._driver.device
        sizes, non_uniform = device.max_work_item_sizes, device.non_uniform_work_groups
        return LaunchLimits(self._info.work_group_size, sizes, non_uniform)

    def allows(self, lws: Size3, gws: Size3) -> bool:
        return self.limits.allow(lws, gws) and (lws, gws) not in self.refused

    @cached_property
    def resources(self) -> Resources:
        return Resources(
            self._info.private_bytes,
            self._info.local_bytes,
            self._registers,
            occupancy(self._driver.info, self._registers),
            dot_product=bool(dict(self._spec.defines).get("DOT")),
        )


class Programs:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._cache = BuildCache(driver.device)
        self._loaded: dict[str, Handle | None] = {}
        self._kernels: dict[KernelSpec, Kernel] = {}

    def kernel(self, spec: KernelSpec) -> Kernel:
        if spec not in self._kernels:
            self.load([spec])
            if spec not in self._kernels:
                self.build([spec])
        return self._kernels[spec]

    def build(self, specs: Sequence[KernelSpec]) -> None:
        """Builds the kernels as one program, and stores it for other processes."""
        try:
            program, log = self._driver.build(program_source(specs))
        except BuildFailed as error:
            raise BuildFailed(" ".join(str(error).split())[:_LOG_CHARACTERS]) from None
        counts = {name: int(count) for name, count in _REGISTERS.findall(log)}
        registers = {name: counts.get(name) for name in map(function_name, specs)}
        try:  # first, since some Mali drivers compile only when a kernel is made
            made = {x: Kernel(self._driver, program, x, registers[function_name(x)]) for x in specs}
            for kernel in made.values():
                self._driver.kernel_info(kernel.handle)
        except DriverError as error:
            raise BuildFailed(str(error)) from None
        self._kernels |= made
        with suppress(OSError, DriverError):  # without a cache we are slower, but not wrong
            self._cache.store(self._driver.binary(program), registers)

    def load(self, specs: Sequence[KernelSpec]) -> None:
        """Makes those kernels that the cache has. Together, they cost one round trip."""
        found = ((x, self._cache.entry(function_name(x))) for x in specs if x not in self._kernels)
        entries = {spec: entry for spec, entry in found if entry}
        names = {entry.program for entry in entries.values()} - self._loaded.keys()
        binaries = {name: binary for name in names if (binary := self._cache.binary(name))}
        self._loaded |= zip(binaries, self._driver.load([*binaries.values()]), strict=True)
        for spec, entry in entries.items():
            if (program := self._loaded.get(entry.program)) is not None:
                self._kernels[spec] = Kernel(self._driver, program, spec, entry.registers)
