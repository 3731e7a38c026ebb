"""Each shape's time with each config, relative to its best: one byte a cell, for a canvas."""

from base64 import b64encode
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gemm_tuner.problem.experiment import CONFIG_FIELDS, Config
from gemm_tuner.problem.measurement import Status
from gemm_tuner.report.formats import shape_name
from gemm_tuner.results.table import CONFIG_COLUMNS, SHAPE_COLUMNS, configs_of

MAX_COLUMNS = 400  # under three pixels each on a wide screen
MAX_ROWS = 3000
UNTRIED, FAILED, FASTEST, SLOWEST = 0, 1, 2, 255
STEPS_PER_DOUBLING = 64  # a step is 1.1%, and SLOWEST is 15 times the best
LEVELS = {
    "failed": FAILED,
    "fastest": FASTEST,
    "slowest": SLOWEST,
    "per_doubling": STEPS_PER_DOUBLING,
}


@dataclass(frozen=True)
class HeatMap:
    data_type: str
    shapes: list[str]
    configs: list[str]
    strategies: list[tuple[str, int]]  # with the number of columns that each takes
    cells: str  # base64, row after row
    merged: bool  # a column holds the best of the configs that differ only in v0 and h0
    rows_left_out: int
    columns_left_out: int
    measured_share: float


def heat_maps(frame: pd.DataFrame) -> list[HeatMap]:
    tried = frame[frame["status"] != Status.UNSUPPORTED]
    return [_heat_map(str(data_type), rows) for data_type, rows in tried.groupby("data_type")]


def _heat_map(data_type: str, frame: pd.DataFrame) -> HeatMap:
    row, shapes = _numbered(frame, [*SHAPE_COLUMNS, "variant"])
    column, configs = _numbered(frame, CONFIG_COLUMNS)
    if merged := len(configs) > MAX_COLUMNS:
        column, configs = _numbered(frame.assign(v0=0, h0=0), CONFIG_COLUMNS)

    doublings = np.log2(frame["time_us"] / frame["time_us"].groupby(row).transform("min"))
    levels = np.minimum(FASTEST + np.round(doublings * STEPS_PER_DOUBLING), SLOWEST)
    by_cell = pd.Series(levels).groupby([row, column]).min()
    cells = np.full((len(shapes), len(configs)), UNTRIED, np.uint8)
    places = tuple(by_cell.index.get_level_values(level) for level in (0, 1))
    cells[places] = by_cell.fillna(FAILED).to_numpy()

    wins = (cells == FASTEST).sum(axis=0)
    typical = np.where(cells < FASTEST, SLOWEST, cells).mean(axis=0)
    kept = configs.assign(wins=-wins, typical=typical).sort_values(["wins", "typical"])
    kept = kept.head(MAX_COLUMNS).sort_values(["strategy", "typical"], kind="stable")
    work = shapes[SHAPE_COLUMNS].astype(float).prod(axis=1)
    shapes = shapes.loc[work.sort_values(ascending=False, kind="stable").index[:MAX_ROWS]]
    shown = cells[shapes.index][:, kept.index]
    return HeatMap(
        data_type,
        [shape_name(sizes, variant) for *sizes, variant in shapes.itertuples(index=False)],
        [_column_name(config, merged) for config in configs_of(kept)],
        [(str(name), len(rows)) for name, rows in kept.groupby("strategy")],
        b64encode(shown.tobytes()).decode(),
        merged,
        len(cells) - len(shapes),
        len(configs) - len(kept),
        float((shown != UNTRIED).mean()),
    )


def _numbered(frame: pd.DataFrame, columns: list[str]) -> tuple[np.ndarray, pd.DataFrame]:
    """Each row's number among the distinct values of these columns, and those values."""
    groups = frame.groupby(columns)
    return groups.ngroup().to_numpy(), groups.size().index.to_frame(index=False)


def _column_name(config: Config, merged: bool) -> str:
    if not merged:
        return str(config)
    names = CONFIG_FIELDS[config.strategy]
    fields = ("*" if name in ("v0", "h0") else str(getattr(config, name)) for name in names)
    return f"{config.strategy} {','.join(fields)}"
