"""The table of layers, as text. The page's script sorts and filters by what the cells show."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import isnan
from typing import NamedTuple

from gemm_tuner.files.screen import counted
from gemm_tuner.problem.experiment import CONFIG_FIELDS, Strategy
from gemm_tuner.report.formats import speedup_text
from gemm_tuner.report.shape_rows import ShapeRow

MAX_ROWS = 3000  # more would keep a browser busy for seconds
FIRST_ROWS = 100  # the others wait for the filter, a sort or "Show all"
MAX_TIES = 12
FEW_NAMES = 2


class Cell(NamedTuple):
    style: str
    text: str
    note: str = ""  # under the text
    summary: str = ""  # opens into `more`
    more: str = ""


@dataclass(frozen=True)
class ShapesTable:
    headings: dict[str, bool]  # whether each column holds text, and not numbers
    order: str  # the heading by which the rows fall
    rows: list[list[Cell]]
    caption: str
    example: str  # for the filter
    fields: dict[Strategy, tuple[str, ...]]
    first_rows: int = FIRST_ROWS


def shapes_table(every_row: Sequence[ShapeRow], is_provisional: bool) -> ShapesTable:
    rows = every_row[:MAX_ROWS]
    compared = sum(row.baseline_us > 0 for row in rows)
    numbers: dict[str, Callable[[ShapeRow], Cell]] = {
        "M": lambda row: Cell("", str(row.shape.m)),
        "N": lambda row: Cell("", str(row.shape.n)),
        "K": lambda row: Cell("", str(row.shape.k)),
        "B": lambda row: Cell("", str(row.shape.b)),
        "Saved, µs": lambda row: _time(row.saved_us),
        "Speed-up": _speedup,
        "Total, µs": lambda row: _time(row.total_us),
        "Count": lambda row: Cell("", str(row.launches)),
        "Time, µs": lambda row: _time(row.time_us),
        "Baseline, µs": lambda row: _time(row.baseline_us),
    }
    texts = {"Layer": _layer, "Config": _config, "Local size": _local_size}
    if len({row.data_type for row in rows}) > 1:
        texts = {"Type": lambda row: Cell("text", row.data_type)} | texts
    every = {name: [*map(cell, rows)] for name, cell in (numbers | texts | {"Ties": _ties}).items()}
    columns = {name: x for name, x in every.items() if any(c.text or c.note or c.more for c in x)}
    sentences = {
        "The run is provisional, and so are these figures.": is_provisional,
        "A blank speed-up means that the baseline has no time there.": 0 < compared < len(rows),
        "Ties are the configs within noise of the winner.": any(row.ties for row in rows),
        f"These are the first {len(rows):,} of {len(every_row):,}.": len(rows) < len(every_row),
    }
    used = {row.config.strategy for row in rows if row.config}
    return ShapesTable(
        {heading: heading in texts for heading in columns},
        "Saved, µs" if compared else "Total, µs",
        [list(cells) for cells in zip(*columns.values(), strict=True)],
        " ".join(sentence for sentence, applies in sentences.items() if applies),
        "x".join(map(str, rows[0].shape[:3])),
        {strategy: fields for strategy, fields in CONFIG_FIELDS.items() if strategy in used},
    )


def _time(time_us: float) -> Cell:
    return Cell("", "" if isnan(time_us) else f"{time_us:,.1f}")


def _speedup(row: ShapeRow) -> Cell:
    if row.speedup > 1:
        return Cell("gain", speedup_text(row.speedup))
    return Cell("flat", "" if isnan(row.speedup) else "none")


def _layer(row: ShapeRow) -> Cell:
    first, others = row.names[:FEW_NAMES], row.names[FEW_NAMES:]
    more = counted(len(others), "more name"), "\n".join(others)
    return Cell("text name", "\n".join(first), str(row.variant), *more)


def _config(row: ShapeRow) -> Cell:
    if row.left_to_acl:
        best = f"best: {row.config}" if row.config else ""
        return Cell("text config left", f"Left to ACL: {row.left_to_acl}", best)
    is_change = row.baseline_config not in (None, row.config)
    return Cell("text config", str(row.config), f"was {row.baseline_config}" * is_change)


def _ties(row: ShapeRow) -> Cell:
    lines = [*map(str, row.ties[:MAX_TIES])]
    lines += [f"and {len(row.ties) - MAX_TIES:,} more"] * (len(row.ties) > MAX_TIES)
    return Cell("ties", "", summary=str(len(row.ties)), more="\n".join(lines))


def _local_size(row: ShapeRow) -> Cell:
    return Cell("text mono", "" if row.left_to_acl else row.local_size)
