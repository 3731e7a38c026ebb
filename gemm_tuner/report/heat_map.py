"""Each shape's time with each config, relative to its best: one byte a cell, for a canvas."""

from base64 import b64encode
from collections import Counter
from dataclasses import dataclass
from functools import cache
from math import prod

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from gemm_tuner.acl.operators import obeys
from gemm_tuner.files.screen import counted
from gemm_tuner.problem.experiment import CONFIG_FIELDS, Config, Layer, Variant
from gemm_tuner.report.formats import shape_name
from gemm_tuner.results.evidence import Evidence
from gemm_tuner.results.ranking import Ranking
from gemm_tuner.results.winners import Winners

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
    variants: list[str]
    configs: list[str]
    strategies: list[tuple[str, int]]  # with the number of columns that each takes
    cells: str  # base64, row after row
    winners: list[int]  # each row's column, or -1, like the next
    defaults: list[int]
    unselectable: dict[str, list[int]]  # by variant: the columns that no file can select
    caption: str

    @property
    def for_script(self) -> dict[str, object]:
        return vars(self) | {"levels": LEVELS}


def heat_maps(ranking: Ranking) -> list[HeatMap]:
    return [_heat_map(each) for each in ranking.by_type if _was_tried(each.evidence).any()]


def _was_tried(evidence: Evidence) -> NDArray[np.bool_]:
    return evidence.broke | ~evidence.failed


def _heat_map(chosen: Winners) -> HeatMap:
    evidence, tried = chosen.evidence, _was_tried(chosen.evidence)
    used = np.unique(evidence.config_of[tried])
    merged = len(used) > MAX_COLUMNS
    numbers: dict[str, int] = {}
    column_of = np.full(len(evidence.configs), -1)
    names = [_column_name(evidence.configs[each], merged) for each in used.tolist()]
    column_of[used] = [numbers.setdefault(name, len(numbers)) for name in names]
    configs = {int(column_of[each]): evidence.configs[each] for each in used.tolist()}
    columns = np.where(tried, column_of[evidence.config_of], -1)
    cells = _cells(evidence, columns, len(numbers))

    layers = sorted(range(len(cells)), key=lambda at: -prod(evidence.layers[at].shape))[:MAX_ROWS]
    marked_rows = np.array(
        [[chosen.rows.get(x, -1) for x in layers], evidence.default_rows[layers]]
    )
    marks = np.where(marked_rows >= 0, columns[marked_rows], -1)
    wins = (cells == FASTEST).sum(axis=0) + len(cells) * np.isin(range(len(numbers)), marks)
    typical = np.where(cells < FASTEST, SLOWEST, cells).mean(axis=0)
    kept = np.lexsort((typical, -wins))[:MAX_COLUMNS].tolist()
    kept.sort(key=lambda column: (configs[column].strategy, typical[column]))

    place = {column: at for at, column in enumerate(kept)}
    winners, defaults = ([place.get(column, -1) for column in row] for row in marks.tolist())
    shown, rows = cells[layers][:, kept], [evidence.layers[at] for at in layers]
    names, shown_configs = list(numbers), [configs[column] for column in kept]
    return HeatMap(
        evidence.data_type,
        [shape_name(layer.shape) for layer in rows],
        [str(layer.variant) for layer in rows],
        [names[column] for column in kept],
        list(Counter(config.strategy.value for config in shown_configs).items()),
        b64encode(shown.tobytes()).decode(),
        winners,
        defaults,
        _unselectable(rows, shown_configs),
        _caption(shown, cells, merged),
    )


def _caption(shown: NDArray[np.uint8], cells: NDArray[np.uint8], merged: bool) -> str:
    (rows, columns), (all_rows, all_columns) = shown.shape, cells.shape
    filled, hidden = (shown != UNTRIED).mean(), all_columns - columns
    sentences = {
        f"{counted(rows, 'shape')} by {counted(columns, 'config')}.": True,
        "Only configs that were tried on some shape have a column, and "
        f"{filled:.0%} of the cells are filled.": filled < 1,
        "A cell holds the best of the configs that differ only in v0 and h0.": merged,
        f"Left out: {counted(hidden, 'config')} that won least.": hidden > 0,
        f"Left out: {counted(all_rows - rows, 'small shape')}.": rows < all_rows,
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies)


def _cells(evidence: Evidence, columns: NDArray[np.intp], width: int) -> NDArray[np.uint8]:
    """`columns` has each experiment's, or -1 for none."""
    has_cell = columns >= 0
    places = evidence.layer_of[has_cell], columns[has_cell]
    times = np.full((len(evidence.layers), width), np.nan)
    np.fmin.at(times, places, evidence.frame["time_us"].to_numpy(float)[has_cell])
    doublings = np.log2(times / np.fmin.reduce(times, axis=1, keepdims=True))[places]
    levels = np.minimum(FASTEST + np.round(doublings * STEPS_PER_DOUBLING), SLOWEST)
    cells = np.full(times.shape, UNTRIED, np.uint8)
    cells[places] = np.nan_to_num(levels, nan=FAILED)
    return cells


def _unselectable(layers: list[Layer], configs: list[Config]) -> dict[str, list[int]]:
    @cache
    def columns(variant: Variant) -> list[int]:
        return [at for at, x in enumerate(configs) if not obeys(x, layers[0].data_type, variant)]

    # Most variants differ only in their width, which ACL's choice does not depend on.
    return {str(x.variant): columns(replace(x.variant, out_width=0)) for x in layers}


def _column_name(config: Config, merged: bool) -> str:
    if not merged:
        return str(config)
    names = CONFIG_FIELDS[config.strategy]
    fields = ("*" if name in ("v0", "h0") else str(getattr(config, name)) for name in names)
    return f"{config.strategy} {','.join(fields)}"
