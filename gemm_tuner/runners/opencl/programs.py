"""Builds kernels, or loads them from the cache. Runs in the child process."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pyopencl as cl

from gemm_tuner.problem.device import Device
from gemm_tuner.problem.local_sizes import LaunchLimits
from gemm_tuner.problem.measurement import Resources
from gemm_tuner.runners.opencl.cache import BuildCache
from gemm_tuner.runners.opencl.platforms import build_options
from gemm_tuner.runners.opencl.source import KernelSpec, function_name, program_source

Argument: TypeAlias = cl.MemoryObject | int | bytes | None  # an int is a uint; others come packed
_REGISTERS = re.compile(r"entry function '(\w+)'.*?Used (\d+) registers", re.DOTALL)
_LOG_CHARACTERS = 2000
# NVIDIA's resident threads on one compute unit, by compute capability, where it is not 2048.
_NVIDIA_THREADS = {(7, 5): 1024, (8, 6): 1536, (8, 7): 1536, (8, 9): 1536, (12, 0): 1536}


def _value_type(argument: Argument) -> np.dtype[np.generic] | None:
    if isinstance(argument, bytes):
        return np.dtype(f"V{len(argument)}")
    return np.dtype(np.uint32) if isinstance(argument, int) else None


class BuildFailed(Exception):
    """Carries the compiler's log."""


class Kernel:
    def __init__(
        self, handle: cl.Kernel, spec: KernelSpec, device: Device, registers: int | None
    ) -> None:
        self.handle = handle
        self.has_run = False
        self._spec = spec
        self._device = device
        self._registers = registers
        self._knows_types = False

    def bind(self, arguments: Sequence[Argument]) -> None:
        if not self._knows_types:  # or PyOpenCL would guess each type on every call
            self.handle.set_scalar_arg_dtypes([_value_type(argument) for argument in arguments])
            self._knows_types = True
        self.handle.set_args(*arguments)

    def _info(self, name: str) -> int:
        parameter = getattr(cl.kernel_work_group_info, name)
        return int(self.handle.get_work_group_info(parameter, self.handle.context.devices[0]))

    @cached_property
    def limits(self) -> LaunchLimits:
        sizes, non_uniform = self._device.max_work_item_sizes, self._device.non_uniform_work_groups
        return LaunchLimits(self._info("WORK_GROUP_SIZE"), sizes, non_uniform)

    @cached_property
    def resources(self) -> Resources:
        return Resources(
            self._info("PRIVATE_MEM_SIZE"),
            self._info("LOCAL_MEM_SIZE"),
            self._registers,
            self._occupancy(),
            dot_product=bool(dict(self._spec.defines).get("DOT")),
        )

    def _occupancy(self) -> float | None:
        """The share of a compute unit's threads that registers allow. Only NVIDIA tells."""
        if not self._registers:
            return None
        nvidia = self.handle.context.devices[0]
        capability = nvidia.compute_capability_major_nv, nvidia.compute_capability_minor_nv
        threads = nvidia.registers_per_block_nv // (-(-self._registers // 8) * 8) // 32 * 32
        return round(min(1.0, threads / _NVIDIA_THREADS.get(capability, 2048)), 2)


class Programs:
    def __init__(self, context: cl.Context, device: Device) -> None:
        self._context = context
        self._device = device
        self._target = context.devices[0]
        self.options = build_options(self._target)
        self._cache = BuildCache(device)
        self._loaded: dict[str, cl.Program | None] = {}
        self._kernels: dict[KernelSpec, Kernel] = {}

    def kernel(self, spec: KernelSpec) -> Kernel:
        if spec not in self._kernels and not self._load(spec):
            self.build([spec])
        return self._kernels[spec]

    def build(self, specs: Sequence[KernelSpec]) -> None:
        """Builds the kernels as one program, and stores it for other processes."""
        program = cl.Program(self._context, program_source(specs))
        try:
            program.build(self.options)
        except cl.Error as error:
            raise BuildFailed(" ".join(str(error).split())[:_LOG_CHARACTERS]) from None
        log = program.get_build_info(self._target, cl.program_build_info.LOG)
        counts = {name: int(count) for name, count in _REGISTERS.findall(log)}
        registers = {name: counts.get(name) for name in map(function_name, specs)}
        with suppress(OSError):  # without a cache we are slower, but not wrong
            self._cache.store(program.get_info(cl.program_info.BINARIES)[0], registers)
        for spec in specs:
            self._adopt(program, spec, registers[function_name(spec)])

    def _adopt(self, program: cl.Program, spec: KernelSpec, registers: int | None) -> None:
        handle = cl.Kernel(program, function_name(spec))
        self._kernels[spec] = Kernel(handle, spec, self._device, registers)

    def _load(self, spec: KernelSpec) -> bool:
        entry = self._cache.entry(function_name(spec))
        if entry is None:
            return False
        if entry.program not in self._loaded:
            self._loaded[entry.program] = self._from_binary(self._cache.binary(entry.program))
        if program := self._loaded[entry.program]:
            self._adopt(program, spec, entry.registers)
        return program is not None

    def _from_binary(self, binary: bytes | None) -> cl.Program | None:
        with suppress(cl.Error):
            if binary:
                return cl.Program(self._context, [self._target], [binary]).build(self.options)
        return None
