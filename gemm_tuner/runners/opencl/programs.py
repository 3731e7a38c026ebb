"""Builds kernels, or loads them from the cache. Runs in the child process."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from gemm_tuner.problem.local_sizes import LaunchLimits
from gemm_tuner.problem.measurement import Resources
from gemm_tuner.runners.opencl.cache import BuildCache
from gemm_tuner.runners.opencl.description import occupancy
from gemm_tuner.runners.opencl.driver import BuildFailed, Driver, Handle, KernelInfo
from gemm_tuner.runners.opencl.source import KernelSpec, function_name, program_source

_REGISTERS = re.compile(r"entry function '(\w+)'.*?Used (\d+) registers", re.DOTALL)
_LOG_CHARACTERS = 2000


class Kernel:
    def __init__(
        self, driver: Driver, program: Handle, spec: KernelSpec, registers: int | None
    ) -> None:
        self.handle = driver.kernel(program, function_name(spec))
        self.has_run = False
        self._driver, self._spec, self._registers = driver, spec, registers

    @cached_property
    def _info(self) -> KernelInfo:
        return self._driver.kernel_info(self.handle)

    @cached_property
    def limits(self) -> LaunchLimits:
        device = self._driver.device
        sizes, non_uniform = device.max_work_item_sizes, device.non_uniform_work_groups
        return LaunchLimits(self._info.work_group_size, sizes, non_uniform)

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
        if spec not in self._kernels and not self._load(spec):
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
        for spec in specs:  # first, since some Mali drivers compile only when a kernel is made
            count = registers[function_name(spec)]
            self._kernels[spec] = Kernel(self._driver, program, spec, count)
        with suppress(OSError):  # without a cache we are slower, but not wrong
            self._cache.store(self._driver.binary(program), registers)

    def _load(self, spec: KernelSpec) -> bool:
        entry = self._cache.entry(function_name(spec))
        if entry is None:
            return False
        if entry.program not in self._loaded:
            self._loaded[entry.program] = self._from_binary(self._cache.binary(entry.program))
        if (program := self._loaded[entry.program]) is not None:
            self._kernels[spec] = Kernel(self._driver, program, spec, entry.registers)
        return program is not None

    def _from_binary(self, binary: bytes | None) -> Handle | None:
        with suppress(BuildFailed):
            if binary:
                return self._driver.build(binary)[0]
        return None
