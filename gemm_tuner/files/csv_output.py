"""The one CSV writer. Text from users' files stays text when a spreadsheet opens it."""

import io
import re
from typing import Any, TextIO

import msgspec
import numpy as np
import pandas as pd

from gemm_tuner.files.cells import NEEDS_APOSTROPHE
from gemm_tuner.files.text_files import NamedText

_CHUNK_ROWS = 50_000
_NEEDS_QUOTES = re.compile(r'[,;\t"\r\n]')  # some spreadsheets split at ; or at tabs


def write_csv(frame: pd.DataFrame, file: TextIO) -> None:
    """A header, then the rows, without the index. Missing values are blank; floats are exact."""
    file.write(",".join(map(_cell, frame.columns)) + "\n")
    for start in range(0, len(frame), _CHUNK_ROWS):
        chunk = frame.iloc[start : start + _CHUNK_ROWS]
        columns = [_cells(column) for _, column in chunk.items()]
        file.write("\n".join(map(",".join, zip(*columns, strict=True))) + "\n")


def as_csv(frame: pd.DataFrame) -> NamedText:
    write_csv(frame, text := io.StringIO())
    return NamedText("the DataFrame", text.getvalue())


def _cells(column: "pd.Series[Any]") -> list[str]:
    values = np.asarray(column.array) if column.dtype.kind != "i" else column
    if values.dtype == np.float64 and not np.isinf(values).any():
        # JSON prints the same shortest digits as `repr`, ten times as fast.
        return msgspec.json.encode(values.tolist())[1:-1].decode().replace("null", "").split(",")
    codes, distinct = pd.factorize(values)
    texts = np.array([*map(_cell, distinct), ""], dtype=object)  # a missing value's code is -1
    cells: list[str] = texts[codes].tolist()
    return cells


def _cell(value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    text = str(value)
    if isinstance(value, int | float | np.number):
        return text
    if NEEDS_APOSTROPHE.match(text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
