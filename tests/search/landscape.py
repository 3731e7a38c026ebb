"""A made-up GPU on which similar shapes like similar configs, as on a real one."""

import zlib
from itertools import product
from math import ceil

import numpy as np
import pandas as pd

from gemm_tuner.problem.experiment import Config, Layer, Shape, Strategy
from gemm_tuner.problem.rules import clamp
from tests.tuning_files import chosen_configs

CONFIGS = [
    Config.from_fields(Strategy.RESHAPED_RHS_ONLY, m0, n0, k0, 4, interleave, transpose, 0)
    for m0, n0, k0, interleave, transpose in product(
        (1, 2, 4, 8), (2, 4, 8), (4, 8), (0, 1), (0, 1)
    )
]
LAYERS = [Layer(Shape(m, n, 256)) for m, n in product((16, 49, 196, 784), (32, 128, 512))]


def time_us(experiment):
    """Small tiles win until the GPU is full, and large ones after that."""
    (m, n, k, b), config = experiment.shape, experiment.config
    items = ceil(m / config.m0) * ceil(n / config.n0) * b
    item_us = k * (config.m0 * config.n0 + 4 * (config.m0 + config.n0)) / 20
    style = (1 + 1 / config.k0) * (1.3 - 0.3 * config.interleave_rhs + 0.1 * config.transpose_rhs)
    quirk = 1 + 0.1 * zlib.crc32(str(config._replace(h0=0)).encode()) / 2**32
    return item_us * (1 + items / 1500) * style * quirk


def write_table(path, layers=LAYERS):
    rows = [
        {**x.shape._asdict(), **c._asdict(), "reshape_lhs_us": 0, "gemm_us": time_us(x.run_with(c))}
        for x in layers
        for c in CONFIGS
    ]
    pd.DataFrame(rows).to_csv(path, index=False)
    return path


def lost(folder, layers=LAYERS, target="g610"):
    """By the answers of the exported file."""
    chosen = chosen_configs(folder / "heuristics.mlgo", target, layers)
    ratios = [
        time_us(x.run_with(config)) / min(time_us(x.run_with(clamp(c, x.shape))) for c in CONFIGS)
        for x, config in zip(layers, chosen, strict=True)
    ]
    return np.expm1(np.log(ratios).mean())
