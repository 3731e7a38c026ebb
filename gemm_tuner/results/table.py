"""The table that everything after the journal works on."""

import math
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from gemm_tuner.acl.targets import GpuChoice
from gemm_tuner.journal.program_runs import Raced
from gemm_tuner.problem.experiment import (
    Config,
    DataType,
    Experiment,
    Layer,
    Shape,
    Strategy,
    Variant,
)
from gemm_tuner.problem.geometry import Role, Size3
from gemm_tuner.problem.measurement import Setup, Status, Timing
from gemm_tuner.results.course import Course
from gemm_tuner.results.proofs import Proofs
from gemm_tuner.results.repeats import IMPOSSIBLE, least_time_us
from gemm_tuner.results.verification import Verification

SHAPE_COLUMNS = list(Shape._fields)
CONFIG_COLUMNS = list(Config._fields)
LAYER_COLUMNS = [*SHAPE_COLUMNS, "data_type", "variant"]
EXPERIMENT_COLUMNS = [*SHAPE_COLUMNS, *CONFIG_COLUMNS, "data_type", "variant"]
TIME_COLUMNS = [*(f"{role}_us" for role in Role), "time_us", "untuned_us"]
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
    "settled",  # false if the layer's search or sweep ended early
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
    proofs: Proofs = field(default_factory=dict)
    gpu: GpuChoice = field(default_factory=GpuChoice)  # what `tune` was told
    raced: dict[object, Raced] = field(default_factory=dict)  # by layer key; these always win
    verification: Verification | None = None  # if the last run was `tune --app`
    course: Course = field(default_factory=Course)

    def __repr__(self) -> str:
        return f"<Results: {len(self.frame):,} experiments on {self.setup.device.name}>"


def refuse_impossible(frame: pd.DataFrame) -> None:
    """Makes a failure of each time that no GPU could reach."""
    multiply_adds = frame[SHAPE_COLUMNS].to_numpy(float).prod(axis=1)
    is_impossible = frame["time_us"].to_numpy(float) < least_time_us(multiply_adds)
    if is_impossible.any():
        frame.loc[is_impossible, ["status", "reason"]] = [Status.RUN_FAILED.value, IMPOSSIBLE]
        frame.loc[is_impossible, [*TIME_COLUMNS, "noise"]] = math.nan


def configs_of(frame: pd.DataFrame) -> list[Config]:
    rows = zip(*(frame[column].tolist() for column in CONFIG_COLUMNS), strict=True)
    return [Config(Strategy(strategy), *fields) for strategy, *fields in rows]


def local_sizes_of(frame: pd.DataFrame) -> list[dict[Role, Size3]]:
    """For each row, of the kernels whose size it tells."""
    rows = zip(*(frame[f"{role}_lws"].tolist() for role in Role), strict=True)
    return [{role: parse_size(x) for role, x in zip(Role, row, strict=True) if x} for row in rows]


def parse_size(text: str) -> Size3:
    x, y, z = map(int, text.split("x"))
    return x, y, z


def experiments_of(frame: pd.DataFrame) -> list[Experiment]:
    variants = {text: Variant.parse(text) for text in frame["variant"].unique()}
    shapes = map(Shape._make, frame[SHAPE_COLUMNS].to_numpy().tolist())
    types = map(DataType, frame["data_type"].tolist())
    rows = zip(shapes, configs_of(frame), types, frame["variant"].tolist(), strict=True)
    return [Experiment(shape, config, kind, variants[text]) for shape, config, kind, text in rows]
