"""Kernel Tuner's half of `benchmarks.peer`, in a process of its own.

It gets our kernel source and its best settings. `defines={}` keeps the source the same from shape
to shape, so that the driver's cache answers. The time to make its operands is printed, and is not
counted against it.
"""

import sys
import time

import kernel_tuner
import numpy as np
import pyopencl as cl
from kernel_tuner.accuracy import Tunable

from gemm_tuner.inputs.configs import read_any_configs
from gemm_tuner.inputs.layers import read_layers
from gemm_tuner.problem.experiment import DataType
from gemm_tuner.problem.geometry import Role, global_size
from gemm_tuner.problem.layout import Layout, dense, rhs_packing
from gemm_tuner.problem.measurement import Build
from gemm_tuner.runners.opencl.description import build_options, describe
from gemm_tuner.runners.opencl.kernels import KernelChooser
from gemm_tuner.runners.opencl.local_driver import device_info
from gemm_tuner.runners.opencl.source import function_name, program_source

LWS, ITERATIONS = (8, 2), 5


def packed(rhs, packing):
    layout, (n0, k0), (slot, step, column, row) = packing
    k, n = np.ogrid[: rhs.shape[1], : rhs.shape[2]]
    line, place = np.divmod(n // n0, layout.blocks_per_row)
    index = line * (layout.row_stride // 4) + place * slot + n % n0 * column
    result = np.zeros((len(rhs), layout.batch_stride // 4), np.float32)
    result[:, index + k // k0 * step + k % k0 * row] = rhs
    return result


def problem(layer, configs, device):
    """`tune_kernel`'s arguments for one shape."""
    m, n, k, b = layer.shape
    experiments = [layer.run_with(config) for config in configs]
    chooser = KernelChooser(device, floors_multiply=True)
    specs = [chooser.timed(each, Build.GENERIC)[Role.GEMM] for each in experiments]
    sources = [program_source([spec]).replace(function_name(spec), "gemm") for spec in specs]
    rng = np.random.default_rng(0)
    lhs, rhs = (rng.integers(-3, 4, size).astype(np.float32) for size in ((b, m, k), (b, k, n)))
    each_packing = [rhs_packing(each, device) for each in experiments]
    packings = list(dict.fromkeys(each_packing))

    def numbers(layout):
        return list(map(np.uint32, layout.arguments))

    by_packing = [[packed(rhs, each), *numbers(each.layout)] for each in packings]
    dst = np.zeros((b, m, n), np.float32)
    arguments = [
        *(lhs, *numbers(dense(m, k, 4))),
        *(Tunable("packing", dict(enumerate(values))) for values in zip(*by_packing, strict=True)),
        *map(np.int32, (m, n, k)),
        *(dst, *numbers(dense(m, n, 4))),
        *(np.zeros(1, np.float32), *numbers(Layout(0, 0, 0)), np.uint64(0)),
    ]
    pairs = [index * len(packings) + packings.index(p) for index, p in enumerate(each_packing)]
    return {
        "kernel_source": lambda chosen: sources[chosen["config"]],
        "problem_size": lambda chosen: global_size(experiments[chosen["config"]], Role.GEMM),
        "arguments": arguments,
        "answer": [lhs @ rhs if each is dst else None for each in arguments],
        "tune_params": {
            "config": list(range(len(configs))),
            "packing": list(range(len(packings))),
            "block_size_x": [LWS[0]],
            "block_size_y": [LWS[1]],
        },
        "restrictions": [f"config * {len(packings)} + packing in {pairs}"],
    }


def main(shapes, configs, name, defines):
    started = time.monotonic()
    layers, configs = read_layers(shapes), read_any_configs(configs, DataType.F32)
    excluded_s = time.monotonic() - started
    platform, index, target = next(
        (p, d, target)
        for p, each in enumerate(cl.get_platforms())
        for d, target in enumerate(each.get_devices())
        if target.name.strip() == name
    )
    for layer in layers:
        started = time.monotonic()
        options = problem(layer, configs, describe(device_info(target)))
        excluded_s += time.monotonic() - started
        results, _ = kernel_tuner.tune_kernel(
            "gemm",
            **options,
            lang="OpenCL",
            platform=platform,
            device=index,
            compiler_options=build_options(device_info(target)),
            defines={} if defines == "none" else None,
            iterations=ITERATIONS,
            quiet=True,
        )
        assert sum(isinstance(each.get("time"), float) for each in results) == len(configs)
    print(excluded_s)


if __name__ == "__main__":
    main(*sys.argv[1:])
