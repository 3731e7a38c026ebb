"""Prints a frame of cases as a table, CSV or JSON."""

from typing import Any, TextIO

import pandas as pd

from gemm_tuner.files.csv_output import write_csv
from gemm_tuner.files.text_table import text_table
from gemm_tuner.profile.case import Format

_SHARES = ("spread", "peak_share", "bandwidth_share", "error_share")
_TEXT = ("kernel", "verdict", "reason")
_REASON_CHARACTERS = 120  # a compiler's log is shown in full when its case fails


def _cell(column: str, value: Any) -> str:
    if pd.isna(value):
        return ""
    if column in _SHARES:
        return f"{value:.1%}"
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 1e4 else f"{value:.4g}"
    return str(value)[:_REASON_CHARACTERS]


def table_text(frame: pd.DataFrame) -> str:
    """Leaves out empty columns. What all rows' problems share stands once, above the table."""
    frame = frame.dropna(axis="columns", how="all")
    described = frame.columns[1 : list(frame.columns).index("kernel")]
    shared = [name for name in described if frame[name].nunique(dropna=False) == 1]
    names = frame.columns.drop(shared)
    columns = [[name, *(_cell(name, value) for value in frame[name])] for name in names]
    right = [number for number, name in enumerate(names) if name not in _TEXT]
    table = text_table([*zip(*columns, strict=True)], right)
    heading = " ".join(f"{name}={_cell(name, frame[name].iloc[0])}" for name in shared)
    return f"{heading}\n{table}"


def write_frame(frame: pd.DataFrame, output: Format, file: TextIO) -> None:
    match output:
        case Format.TABLE:
            print(table_text(frame), file=file)
        case Format.CSV:
            write_csv(frame, file)
        case Format.JSON:
            print(frame.to_json(orient="records", indent=1, double_precision=15), file=file)
