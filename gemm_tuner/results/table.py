"""The table that everything after the journal works on."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from gemm_tuner.problem.experiment import (
    Config,
    DataType,
    Experiment,
    Layer,
    Shape,
    Strategy,
    Variant,
)
from gemm_tuner.problem.geometry import Role
from gemm_tuner.problem.measurement import Setup, Timing

SHAPE_COLUMNS = list(Shape._fields)
CONFIG_COLUMNS = list(Config._fields)
LAYER_COLUMNS = [*SHAPE_COLUMNS, "data_type", "variant"]
EXPERIMENT_COLUMNS = [*SHAPE_COLUMNS, *CONFIG_COLUMNS, "data_type", "variant"]
# Times are NaN unless the status is ok, and 0 for a kernel that the experiment does not launch.
# Text columns hold plain strings, empty where there is nothing to say.
COLUMNS = [
    "network",
    *SHAPE_COLUMNS,
    *CONFIG_COLUMNS[:-1],
    "reshape_lhs_us",
    "gemm_us",
    "export_image",
    "data_type",
    "variant",  # str(Variant)
    "status",
    "reason",
    "time_us",  # what ranks: the sum over the experiment's kernels
    "row_sums_us",
    "output_stage_us",
    "untuned_us",  # the sum at ACL's untuned local sizes; NaN if not measured
    "noise",  # the relative standard error of time_us; NaN if unknown
    "samples",  # the launches behind gemm_us
    "purpose",  # the best evidence that there is: screening, full or final
    *(f"{role}_lws" for role in Role),  # such as 8x2x1; 0x0x0 is the driver's choice
    "build",
    "checked",
    "caveat",
    "count",  # how often the network runs the shape
    "board",
]


@dataclass(frozen=True, repr=False)
class Results:
    """What one kind of GPU, driver and runner measured: one row for each experiment."""

    frame: pd.DataFrame
    setup: Setup
    timing: Timing
    layers: tuple[Layer, ...] = ()  # with names, networks and ACL's defaults, where known
    notes: tuple[str, ...] = ()  # for the user: files left out, missing ranges, drift
    paths: tuple[Path, ...] = ()  # the journals and folders of result files behind the rows

    def __repr__(self) -> str:
        return f"<Results: {len(self.frame):,} experiments on {self.setup.device.name}>"


def configs_of(frame: pd.DataFrame) -> list[Config]:
    rows = zip(*(frame[column].tolist() for column in CONFIG_COLUMNS), strict=True)
    return [Config(Strategy(strategy), *fields) for strategy, *fields in rows]


def experiments_of(frame: pd.DataFrame) -> list[Experiment]:
    variants = {text: Variant.parse(text) for text in frame["variant"].unique()}
    shapes = map(Shape._make, frame[SHAPE_COLUMNS].to_numpy().tolist())
    types = map(DataType, frame["data_type"].tolist())
    rows = zip(shapes, configs_of(frame), types, frame["variant"].tolist(), strict=True)
    return [Experiment(shape, config, kind, variants[text]) for shape, config, kind, text in rows]
