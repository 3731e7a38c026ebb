"""Small tables of made-up timings."""

import itertools
import math

import pandas as pd

from gemm_tuner.problem.device import Device
from gemm_tuner.problem.experiment import PLAIN, Config, DataType, Shape, Strategy
from gemm_tuner.problem.geometry import Role
from gemm_tuner.problem.measurement import Setup, Timing
from gemm_tuner.results.table import COLUMNS, Results

SHAPE = Shape(64, 64, 64)


def rhs_only(m0, n0=4, h0=1, image=0):
    return Config.from_fields(Strategy.RESHAPED_RHS_ONLY, m0, n0, 4, h0, 1, 1, image)


def reshaped(m0):
    return Config.from_fields(Strategy.RESHAPED, m0, 4, 4, 1, 1, 1, 1, 1, 0)


def native(m0):
    return Config.from_fields(Strategy.NATIVE, m0, 4, 4)


def row(config, time_us, shape=SHAPE, variant=PLAIN, **columns):
    """`time_us` may be a status instead."""
    failed = isinstance(time_us, str)
    time = math.nan if failed else float(time_us)
    return {
        **dict.fromkeys(COLUMNS, ""),
        **dict.fromkeys((f"{role}_us" for role in Role), 0.0),
        **shape._asdict(),
        **config._asdict(),
        "strategy": config.strategy.value,
        "data_type": DataType.F32.value,
        "variant": str(variant),
        "status": time_us if failed else "ok",
        "reason": "it broke" if failed else "",
        "time_us": time,
        "gemm_us": time,
        "untuned_us": math.nan,
        "noise": 0.005,
        "samples": 4,
        "purpose": "full",
        "checked": True,
        "settled": True,
        "count": 1,
        **columns,
    }


def table(rows, layers=(), notes=()):
    frame = pd.DataFrame(list(rows), columns=COLUMNS)
    return Results(frame, Setup("table", Device("Mali-G610 r0p0")), Timing(), tuple(layers), notes)


TILES = [rhs_only(m0, n0) for m0 in (1, 2, 4, 8) for n0 in (2, 4, 8)]
GRID = [Shape(*s) for s in itertools.product((8, 48, 200, 3000), (16, 96, 600), (64, 900))]


def toy_time(shape, config):
    """Large tiles load less, but leave a GPU of 2,000 lanes idle on small shapes."""
    items = math.ceil(shape.m / config.m0) * math.ceil(shape.n / config.n0) * shape.b
    work = shape.k * (config.m0 + config.n0 + config.m0 * config.n0 / 4)
    return 1 + max(items / 2000, 1) * work / 100


def toy_rows(shapes=GRID, configs=TILES):
    return [
        row(config, toy_time(shape, config), shape, network=f"net{number % 3}")
        for number, shape in enumerate(shapes)
        for config in configs
    ]


def toy_lost(shapes, chosen):
    logs = [
        math.log(toy_time(shape, config) / min(toy_time(shape, other) for other in TILES))
        for shape, config in zip(shapes, chosen, strict=True)
    ]
    return math.expm1(sum(logs) / len(logs))
