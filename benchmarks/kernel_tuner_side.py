"""Kernel Tuner on our rhs-only kernel, in a process of its own, with every advantage we know of.

- The tile, h0 and the flags are its parameters. Each config comes with its local size, for free.
- Builds are generic, and `defines={}` keeps the source the same from layer to layer, so that the
  driver's cache answers. Each layer has the same seed, which repeats many of the choices.
- Only the time inside `tune_kernel` counts: not its imports, nor the making of its operands.
"""

import pickle
import random
import sys
import tempfile
import time
import warnings
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pyopencl as cl
from constraint import FunctionConstraint

from benchmarks.cold import empty_caches, timed
from gemm_tuner.problem.experiment import CONFIG_FIELDS, Config, Experiment, Strategy
from gemm_tuner.problem.geometry import Role, Size3, cdiv, global_size
from gemm_tuner.problem.layout import Layout, dense, rhs_packing
from gemm_tuner.problem.measurement import Build
from gemm_tuner.runners.opencl.description import build_options, describe
from gemm_tuner.runners.opencl.kernels import KernelChooser
from gemm_tuner.runners.opencl.local_driver import device_info
from gemm_tuner.runners.opencl.source import function_name, program_source

sys.modules["torch"] = None  # it would import PyTorch, for seconds and to no purpose
import kernel_tuner  # noqa: E402
from kernel_tuner.accuracy import Tunable  # noqa: E402

del sys.modules["torch"]

STRATEGY = Strategy.RESHAPED_RHS_ONLY
PARAMETERS = CONFIG_FIELDS[STRATEGY][:-1]  # it cannot pass an image
# As we set them for ourselves.
DRIVER_SETTINGS = {"POCL_WORK_GROUP_SPECIALIZATION": "0", "CUDA_DEVICE_MAX_CONNECTIONS": "1"}


class Setting(NamedTuple):
    strategy: str
    options: dict = {}  # noqa: RUF012
    evaluations: int | None = None  # for each layer; None is as many as it has configs
    carries: bool = False  # each layer starts at the config nearest the last layer's best
    iterations: int = 3
    checks: bool = False
    seed: int = 0


class Offer(NamedTuple):
    """What one set of parameters makes a layer run."""

    experiment: Experiment
    lws: Size3


class Trial(NamedTuple):
    """One evaluation, as Kernel Tuner counts them: asking again for a config is another."""

    experiment: Experiment
    seconds: float  # since the layer's last trial, or since its `tune_kernel` was called
    compile_s: float  # of those
    time_us: float


def is_tunable(config):
    return config.strategy is STRATEGY and not config.export_image


def config_of(parameters):
    return Config(STRATEGY, **{name: int(parameters[name]) for name in PARAMETERS})


def values_of(config):
    return config.fields[: len(PARAMETERS)]


def nearest(config, configs):
    def distance(other):
        return np.abs(np.log1p(values_of(other)) - np.log1p(values_of(config))).sum()

    return min(configs, key=distance)


def search(offers, setting, kernel_arguments, note, clock=time.monotonic):
    """Tunes each layer among its configs, and gives `note` every trial."""
    best = None
    for layer, configs in offers.items():
        options = dict(setting.options)
        if setting.strategy != "brute_force":
            options["max_fevals"] = min(setting.evaluations or len(configs), len(configs))
        if setting.carries and best:
            options["x0"] = list(values_of(nearest(best, configs)))
        random.seed(setting.seed)
        np.random.seed(setting.seed)
        best = _tune_layer(configs, setting, options, kernel_arguments(layer), note, clock)


def _tune_layer(offers, setting, options, arguments, note, clock):
    valid = set(map(values_of, offers))
    columns = (sorted(set(values)) for values in zip(*valid, strict=True))

    def least_us(result):
        """A better guide than its mean of the launches, since the first is slow."""
        nonlocal since
        experiment, time_us = offers[config_of(result)].experiment, 1000 * min(result["times"])
        note(Trial(experiment, clock() - since, result["compile_time"] / 1000, time_us))
        since = clock()
        return time_us

    since = clock()
    with warnings.catch_warnings(action="ignore"):
        _, summary = kernel_tuner.tune_kernel(
            "gemm",
            **arguments,
            tune_params=dict(zip(PARAMETERS, columns, strict=True)),
            restrictions=[FunctionConstraint(lambda *values: values in valid)],
            strategy=setting.strategy,
            strategy_options=options,
            metrics={"least_us": least_us},
            objective="least_us",
            objective_higher_is_better=False,
            iterations=setting.iterations,
            defines={},
            lang="OpenCL",
            quiet=True,
        )
    return config_of(summary["best_config"])


def _packed(rhs, packing):
    layout, (n0, k0), (slot, step, column, row) = packing
    k, n = np.ogrid[: rhs.shape[1], : rhs.shape[2]]
    line, place = np.divmod(n // n0, layout.blocks_per_row)
    index = line * (layout.row_stride // 4) + place * slot + n % n0 * column
    result = np.zeros((len(rhs), layout.batch_stride // 4), np.float32)
    result[:, index + k // k0 * step + k % k0 * row] = rhs
    return result


def _operands(layer, offers, device, checks):
    """The kernel's arguments and, with `checks`, its answer."""
    (m, n, k, b), variant = layer.shape, layer.variant
    rng, batches = np.random.default_rng(0), 1 if variant.shared_rhs else b
    packing_of = {config: rhs_packing(each.experiment, device) for config, each in offers.items()}
    packings = set(packing_of.values())
    # Unchecked, one buffer serves every packing, so that it has less to copy to the device.
    longest = max(each.layout.batch_stride for each in packings) // 4
    sizes = (b, m, k), (batches, k, n) if checks else batches * longest, n
    lhs, rhs, bias = (rng.integers(-3, 4, size).astype(np.float32) for size in sizes)
    dst = np.zeros((b, m, n), np.float32)

    def numbers(layout):
        return list(map(np.uint32, layout.arguments))

    def by_packing(value):
        return Tunable(lambda x: packing_of[config_of(x)], {each: value(each) for each in packings})

    def rhs_number(place):
        shared = {"batch_stride": 0} if variant.shared_rhs else {}
        return by_packing(lambda each: numbers(each.layout._replace(**shared))[place])

    no_layout = numbers(Layout(0, 0, 0))
    arguments = [
        *(lhs, *numbers(dense(m, k, 4))),
        by_packing(lambda each: _packed(rhs, each)) if checks else rhs,
        *map(rhs_number, range(len(no_layout))),
        *map(np.int32, (m, n, k)),
        *(dst, *numbers(dense(m, n, 4))),
        *(bias, *no_layout, np.uint64(0)),
    ]
    if not checks:
        return {"arguments": arguments}
    product = (lhs @ rhs + variant.bias * bias).clip(0 if variant.activation else -np.inf)
    return {"arguments": arguments, "answer": [product if x is dst else None for x in arguments]}


def _search_on_device(offers, setting, device_name, note):
    platform, index, info = next(
        (p, d, device_info(device))
        for p, each in enumerate(cl.get_platforms())
        for d, device in enumerate(each.get_devices())
        if device.name.strip() == device_name
    )
    chooser, launches = KernelChooser(describe(info), floors_multiply=True), {}

    def kernel_arguments(layer):
        sources = {}
        for config, (each, lws) in offers[layer].items():
            spec = chooser.timed(each, Build.GENERIC)[Role.GEMM]
            sources[config] = program_source([spec]).replace(function_name(spec), "gemm")
            launches[config] = lws, tuple(map(cdiv, global_size(each, Role.GEMM), lws))
        return _operands(layer, offers[layer], describe(info), setting.checks) | {
            "kernel_source": lambda chosen: sources[config_of(chosen)],
            "problem_size": 1,
            "platform": platform,
            "device": index,
            "compiler_options": build_options(info),
        }

    # Its own way, with the local size as a parameter, would multiply the space to search.
    def launch(_size, _divisors, chosen, _names):
        return launches[config_of(chosen)]

    with patch("kernel_tuner.util.setup_block_and_grid", launch):
        search(offers, setting, kernel_arguments, note)


def cold_trials(offers, setting, device_name, limit_s=None):
    """`offers` maps each layer and config to an `Offer`. The trials end at the limit."""
    trials = []
    with tempfile.TemporaryDirectory() as scratch, empty_caches() as environment:
        Path(scratch, "job").write_bytes(pickle.dumps((offers, setting, device_name)))
        Path(scratch, "trials").touch()
        code = f"from {__name__} import serve; serve({scratch!r})"
        timed([sys.executable, "-c", code], DRIVER_SETTINGS | environment, limit_s=limit_s)
        with Path(scratch, "trials").open("rb") as file, suppress(EOFError):
            while True:
                trials.append(pickle.load(file))
    return trials


def serve(folder):
    with Path(folder, "trials").open("wb", buffering=0) as file:
        job = pickle.loads(Path(folder, "job").read_bytes())
        _search_on_device(*job, lambda trial: file.write(pickle.dumps(trial)))
