"""A timing table: one row for each experiment, as `results` prints it or another tool wrote it."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gemm_tuner.files import cells, type_names
from gemm_tuner.files.columns import LAYER_PARSERS
from gemm_tuner.files.limits import MAX_COUNT, MAX_SIZE, MAX_TIMING_LINES
from gemm_tuner.files.sheet import Sheet
from gemm_tuner.files.text_files import NamedText
from gemm_tuner.inputs.configs import FIELD_PARSERS
from gemm_tuner.inputs.shapes_file import check_out_width
from gemm_tuner.problem.device import Device
from gemm_tuner.problem.experiment import (
    CONFIG_FIELDS,
    FAMILIES,
    DataType,
    Layer,
    Shape,
    Strategy,
    Variant,
)
from gemm_tuner.problem.geometry import Role
from gemm_tuner.problem.measurement import Build, Purpose, Setup, Status, Timing
from gemm_tuner.results.table import (
    COLUMNS,
    EXPERIMENT_COLUMNS,
    SHAPE_COLUMNS,
    TIME_COLUMNS,
    Results,
    refuse_impossible,
)

UNKNOWN_DEVICE = "unknown device"
_KEY = ("m", "n", "k", "strategy", "m0", "n0", "k0")
_KERNEL_TIMES = [f"{role}_us" for role in Role]
_BLANK = -1  # in a config field, which only a strategy that lacks the field may leave blank
_SETUP = ["device", "driver", "runner"]
_LAYER = [*SHAPE_COLUMNS, "data_type", "variant", "count", "network"]


def _plain(parse: Callable[[str], object], default: Any) -> tuple[cells.Parser, Any]:
    """A column whose blank cells mean the same as its absence."""
    kind = type(default)
    return (lambda cell: kind(parse(cell)) if cells.bare(cell) else default), default


def _name_in(names: type[Status | Purpose | Build]) -> cells.Parser:
    return cells.one_of({member.value: member for member in names})


def _local_size(cell: str) -> str:
    size = cells.whole(0, MAX_SIZE)
    try:
        x, y, z = map(size, cells.bare(cell).lower().split("x"))
    except ValueError:
        raise ValueError("three sizes, such as 8x2x1") from None
    return f"{x}x{y}x{z}"


# Each column's parser, and its value where the table lacks it.
_COLUMNS: dict[str, tuple[cells.Parser, Any]] = {
    **{name: (LAYER_PARSERS[name], 1) for name in SHAPE_COLUMNS},
    "strategy": (lambda cell: cells.strategy(cell).value, ""),
    **{name: _plain(parse, _BLANK) for name, parse in FIELD_PARSERS.items()},
    **{name: (FIELD_PARSERS[name], 0) for name in CONFIG_FIELDS[Strategy.NATIVE]},
    "v0": _plain(FIELD_PARSERS["h0"], _BLANK),  # 0 where the strategy has none
    "export_image": _plain(cells.flag, 0),
    "data_type": _plain(type_names.data_type, DataType.F32.value),
    "variant": _plain(cells.variant, ""),
    "count": _plain(LAYER_PARSERS["count"], 1),
    "status": _plain(_name_in(Status), Status.OK.value),
    **dict.fromkeys([*TIME_COLUMNS, "noise"], (cells.real, math.nan)),
    "samples": _plain(cells.whole(0, MAX_COUNT), 0),
    "purpose": _plain(_name_in(Purpose), Purpose.FULL.value),
    "build": _plain(_name_in(Build), ""),
    **{f"{role}_lws": _plain(_local_size, "") for role in Role},
    "settled": _plain(cells.flag, True),
    "checked": _plain(cells.flag, False),
    **dict.fromkeys(["network", "reason", "caveat", "board", *_SETUP], (cells.text, "")),
}


def read_timings(path: str | Path | NamedText) -> list[Results]:
    """One `Results` for each device, driver and runner that the table names."""
    sheet = Sheet(Path(path) if isinstance(path, str) else path, _COLUMNS, _KEY, MAX_TIMING_LINES)
    sheet.require([*_KEY, "time_us" if "time_us" in sheet.header else "gemm_us"])
    lines, values = sheet.columns({name: parse for name, (parse, _) in _COLUMNS.items()})
    columns = {
        name: np.array(values[name], dtype=object if isinstance(default, str) else type(default))
        if name in values
        else default
        for name, (_, default) in _COLUMNS.items()
    }
    frame = pd.DataFrame({**columns, "line": lines})
    _check_fields(sheet, frame)
    _settle_times(frame, times_lhs_reshape="reshape_lhs_us" in values)
    refuse_impossible(frame)
    if not any(name in values for name in _SETUP):
        return [_results(sheet, frame)]
    return [_results(sheet, part) for _, part in frame.groupby(_SETUP, sort=False)]


def _check_fields(sheet: Sheet, frame: pd.DataFrame) -> None:
    for name in frame["strategy"].unique():
        fields = CONFIG_FIELDS[Strategy(name)]
        sheet.require(field for field in fields if field != "export_image")
        own = frame["strategy"] == name
        for field in fields:
            for line in frame["line"][own & (frame[field] == _BLANK)]:
                raise sheet.error(line, field, f"a value, since the strategy is {name}", "nothing")
        frame.loc[own, [field for field in FIELD_PARSERS if field not in fields]] = 0


def _settle_times(frame: pd.DataFrame, times_lhs_reshape: bool) -> None:
    """Totals the kernels' times. A time that is missing, zero or negative is a failure."""
    frame["gemm_us"] = frame["gemm_us"].fillna(
        frame["time_us"] - frame[_KERNEL_TIMES].sum(axis="columns")
    )
    lacks_reshape = frame["strategy"].isin([x for x in Strategy if FAMILIES[x].reshapes_lhs])
    lacks_reshape &= times_lhs_reshape
    lacks_reshape &= frame["reshape_lhs_us"].isna() & frame["time_us"].isna()
    kernels = frame[_KERNEL_TIMES].fillna(0.0)
    frame[_KERNEL_TIMES] = kernels
    # Rounded, so that 0.1 + 0.2 prints as 0.3.
    frame["time_us"] = frame["time_us"].fillna(kernels.sum(axis="columns").round(9))
    times = frame[[*_KERNEL_TIMES, "time_us"]].to_numpy()
    usable = (np.isfinite(times) & (times >= 0)).all(axis=1)
    usable &= ((frame["gemm_us"] > 0) & (frame["time_us"] > 0) & ~lacks_reshape).to_numpy()
    unusable = (frame["status"] == Status.OK.value) & ~usable
    frame.loc[unusable, ["status", "reason"]] = [Status.RUN_FAILED.value, "no positive time"]
    frame.loc[frame["status"] != Status.OK.value, [*TIME_COLUMNS, "noise"]] = math.nan
    frame["untuned_us"] = frame["untuned_us"].where(frame["untuned_us"] > 0)


def _one_row_each(frame: pd.DataFrame) -> pd.DataFrame:
    """Of an experiment's rows, keeps the one with the median time, or else its first failure."""
    if not frame.duplicated(EXPERIMENT_COLUMNS).any():
        return frame
    ordered = frame.sort_values("time_us", kind="stable")
    groups = ordered.groupby(EXPERIMENT_COLUMNS, sort=False)
    middle = groups["time_us"].transform("count") // 2
    return ordered[groups.cumcount() == middle].sort_index()


def _layers(sheet: Sheet, frame: pd.DataFrame) -> tuple[Layer, ...]:
    rows = frame[["line", *_LAYER]].drop_duplicates(_LAYER).itertuples(index=False, name=None)
    layers = []
    for line, m, n, k, b, data_type, text, count, network in rows:
        check_out_width(sheet, line, m, variant := Variant.parse(text))
        layers.append(Layer(Shape(m, n, k, b), DataType(data_type), variant, count, "", network))
    return tuple(layers)


def _results(sheet: Sheet, frame: pd.DataFrame) -> Results:
    device, driver, runner = frame[_SETUP].iloc[0]
    unique = _one_row_each(frame)
    repeats = len(frame) - len(unique)
    note = f"{sheet.path}: {repeats} rows repeat an experiment; each keeps its median time"
    return Results(
        unique[COLUMNS].reset_index(drop=True),
        Setup(runner or "table", Device(device or UNKNOWN_DEVICE, driver)),
        Timing(),
        _layers(sheet, frame),
        (note,) if repeats else (),
    )
