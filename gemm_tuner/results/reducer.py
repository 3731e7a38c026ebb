"""From observations to the table, a column at a time."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gemm_tuner.inputs.networks import total_counts
from gemm_tuner.problem.experiment import Layer, Shape, layer_key
from gemm_tuner.problem.features import Floats
from gemm_tuner.problem.geometry import Role, size_text
from gemm_tuner.problem.measurement import Launch, Observation
from gemm_tuner.results.repeats import LONGEST_US, MEDIAN_ERROR, NO_TIME, OUTLIER, pool_repeats
from gemm_tuner.results.table import (
    COLUMNS,
    CONFIG_COLUMNS,
    SHAPE_COLUMNS,
    TIME_COLUMNS,
    refuse_impossible,
)

# Far below what a timer resolves; it keeps 0.1 + 0.2 from printing with seventeen digits.
_DIGITS = {"noise": 6} | dict.fromkeys(TIME_COLUMNS, 7)
Key = TypeVar("Key", bound=Hashable)


def _coded(values: Iterable[Key]) -> tuple[NDArray[np.intp], list[Key]]:
    """Each value's place among the distinct ones, which are few."""
    places: dict[Key, int] = defaultdict(itertools.count().__next__)
    return np.fromiter(map(places.__getitem__, values), np.intp), list(places)


def _texts(values: Iterable[Key], spell: Callable[[Key], str]) -> NDArray[Any]:
    codes, distinct = _coded(values)
    return np.array([spell(value) for value in distinct], object)[codes]


def _times_only(values: Floats) -> Floats:
    return np.where((values > 0) & (values < LONGEST_US), values, np.nan)


def _statistics(launches: Sequence[Launch], tick_us: float) -> tuple[NDArray[Any], Floats, Floats]:
    """Each launch's number of samples, their median, and its standard error."""
    samples = [launch.samples_us for launch in launches]
    counts = np.fromiter(map(len, samples), np.int64, len(samples))
    flat = _times_only(np.fromiter(itertools.chain.from_iterable(samples), np.float64))
    starts = np.cumsum(counts) - counts
    medians, errors = np.full((2, len(samples)), np.nan)
    for count in np.unique(counts[counts > 0]):
        rows = np.flatnonzero(counts == count)
        block = flat[starts[rows, None] + np.arange(count)]
        medians[rows] = middle = np.median(block, axis=1)
        if count > 1:
            deviations = np.abs(block - middle[:, None])
            cap = OUTLIER * np.median(deviations, axis=1, keepdims=True)
            spread = np.minimum(deviations, cap).mean(axis=1) * np.sqrt(np.pi / 2)
            error = MEDIAN_ERROR * spread / np.sqrt(count)
            errors[rows] = np.where(spread == 0, tick_us / np.sqrt(12), error)  # a coarse timer
    return counts, medians, errors


def _timing_columns(
    chosen: Sequence[Observation], ok: NDArray[Any], tick_us: float
) -> dict[str, Any]:
    size = len(chosen)
    groups = [each.launches for each in chosen]
    launches = list(itertools.chain.from_iterable(groups))
    rows = np.repeat(np.arange(size), np.fromiter(map(len, groups), np.intp, size))
    counts, medians, errors = _statistics(launches, tick_us)
    untuned = np.array([launch.untuned_us for launch in launches], np.float64)
    total = np.bincount(rows, medians, size).astype(np.float64)
    total[~(ok & (total > 0))] = np.nan
    blank = total * 0  # NaN in the rows that have no time, and 0 in the others
    columns: dict[str, Any] = {
        "time_us": total,
        "untuned_us": np.bincount(rows, _times_only(untuned), size) + blank,
        "noise": np.sqrt(np.bincount(rows, errors**2, size)) / total,
        "samples": np.zeros(size, np.int64),
    }
    sizes = _texts(map(attrgetter("lws"), launches), size_text)
    codes, roles = _coded(map(attrgetter("role"), launches))
    for role in Role:
        mine = (codes == (roles.index(role) if role in roles else -1)) & ~np.isnan(total[rows])
        columns[f"{role}_us"] = blank + np.bincount(rows[mine], medians[mine], size)
        columns[f"{role}_lws"] = np.full(size, "", object)
        columns[f"{role}_lws"][rows[mine]] = sizes[mine]
        if role is Role.GEMM:
            columns["samples"][rows[mine]] = counts[mine]
    return columns


def _experiment_columns(
    chosen: Sequence[Observation],
    layers: Sequence[Layer],
    boards: dict[Shape, str],
    unsettled: Container[object],
) -> dict[str, Any]:
    experiments = [each.experiment for each in chosen]
    counts = total_counts(layers)
    networks = {layer_key(layer): layer.network for layer in reversed(layers)}
    layer_codes, keys = _coded(map(layer_key, experiments))
    config_codes, configs = _coded(map(attrgetter("config"), experiments))
    by_layer = {
        "network": [networks.get(key, "") for key in keys],
        "data_type": [str(data_type) for _, data_type, _ in keys],
        "variant": [str(variant) for _, _, variant in keys],
        "board": [boards.get(shape, "") for shape, _, _ in keys],
    }
    columns = {name: np.array(texts, object)[layer_codes] for name, texts in by_layer.items()}
    columns["settled"] = np.array([key not in unsettled for key in keys], bool)[layer_codes]
    columns["count"] = np.array([counts.get(key, 1) for key in keys], np.int64)[layer_codes]
    for place, name in enumerate(SHAPE_COLUMNS):
        columns[name] = np.array([key[0][place] for key in keys], np.int64)[layer_codes]
    columns["strategy"] = np.array([str(each.strategy) for each in configs], object)[config_codes]
    for place, name in enumerate(CONFIG_COLUMNS[1:], 1):
        columns[name] = np.array([config[place] for config in configs], np.int64)[config_codes]
    return columns


def reduce(
    observations: Sequence[Observation],
    layers: Sequence[Layer] = (),
    boards: dict[Shape, str] | None = None,
    tick_us: float = 0.0,
    unsettled: Container[object] = (),
) -> pd.DataFrame:
    """One row for each experiment. `boards` names the board whose speed a shape's times have."""
    chosen, repeat_noise = pool_repeats(observations)
    columns = _experiment_columns(chosen, layers, boards or {}, unsettled)
    labels = ("status", "reason", "purpose", "build", "caveat")
    codes, distinct = _coded(map(attrgetter(*labels, "checked"), chosen))
    for place, name in enumerate(labels):
        columns[name] = np.array([str(values[place]) for values in distinct], object)[codes]
    columns["checked"] = np.array([values[-1] for values in distinct], bool)[codes]
    ok = columns["status"] == "ok"
    columns |= _timing_columns(chosen, ok, tick_us)
    timeless = ok & np.isnan(columns["time_us"])
    columns["status"][timeless], columns["reason"][timeless] = "run_failed", NO_TIME
    rows = [row for row, noise in repeat_noise.items() if noise]
    columns["noise"][rows] = np.fmax(columns["noise"][rows], [repeat_noise[row] for row in rows])
    for name, digits in _DIGITS.items():
        columns[name] = columns[name].round(digits)
    frame = pd.DataFrame({name: columns[name] for name in COLUMNS}, copy=False)
    refuse_impossible(frame)
    return frame
