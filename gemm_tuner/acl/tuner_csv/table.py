"""The rows of a tuner CSV: `key;x;y;z`, and `;wbsm` if the header names it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from gemm_tuner.files.text_files import decode, read_limited
from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.problem.geometry import Size3

MAX_FILE_BYTES = 64 << 20  # half a million kernels
_HEADER = re.compile(r"lws|wbsm|lws\s+wbsm")
_NUMBER = re.compile(r"-?\d{1,9}(\.0*)?|\d(\.\d+)?[eE]\+0?\d", re.ASCII)
# The header alone on its line, or else a row. Old releases wrote no header, and ended no key with
# the number of cores.
_START = re.compile(
    r'[\s"]*(lws( +wbsm)?[ ";,\t]*$|[\w\s.-]+_MP\d+[ "]*[;,\t]'
    r'|[a-z]\w*_\w+([ "]*[;,\t][ "]*\d{1,4}){3}[ ";,\t]*$)'
)
_ROW_CELLS = 4


@dataclass
class TunerTable:
    rows: dict[str, tuple[int, ...]] = field(default_factory=dict)
    has_wbsm: bool = False

    def set(self, key: str, local_size: Size3) -> None:
        """We time with the batch size modifier off, which is 0."""
        self.rows[key] = (*local_size, 0) if self.has_wbsm else local_size

    def include(self, other: "TunerTable") -> None:
        """Adds the rows whose keys are new."""
        self.has_wbsm |= other.has_wbsm
        rows = {**self.rows, **other.rows, **self.rows}
        self.rows = {key: (*values, 0)[: 3 + self.has_wbsm] for key, values in rows.items()}

    def update(self, other: "TunerTable") -> None:
        """Takes all the other's rows."""
        self.rows |= other.rows
        self.include(other)

    def only(self, keys: Iterable[str]) -> "TunerTable":
        """A copy with those of these keys that have a row."""
        return TunerTable({key: self.rows[key] for key in keys if key in self.rows}, self.has_wbsm)

    def __str__(self) -> str:
        lines = (";".join([key, *map(str, values)]) for key, values in self.rows.items())
        return "\n".join(["lws wbsm" if self.has_wbsm else "lws", *lines]) + "\n"


def is_tuner_csv(path: str | Path) -> bool:
    """Looks only into a regular file, since a pipe can be read just once."""
    if not Path(path).is_file():
        return False
    with Path(path).open("rb") as file:
        return _first_line(decode(file.read(4096)).splitlines()) is not None


def _first_line(lines: list[str]) -> int | None:
    """Where the table starts, if it does, below comments, a title or Excel's `sep=;`."""
    for index, line in enumerate(lines):
        if _START.match(line):
            return index
        cells = [cell for cell in re.split("[;,\t]", line) if cell.strip(' "')]
        if len(cells) >= _ROW_CELLS and not line.lstrip().startswith("#"):
            break
    return None


def read_tuner_table(path: Path) -> TunerTable:
    """Reads what ACL wrote, and what a spreadsheet or a Windows shell made of it."""
    return parse_tuner_table(decode(read_limited(path, MAX_FILE_BYTES)), str(path))


def parse_tuner_table(text: str, name: str) -> TunerTable:
    lines = text.splitlines()
    start = _first_line(lines) or 0
    separator = re.compile(";" if any(";" in line for line in lines[start:]) else "[,\t]")
    table = TunerTable()
    for number, line in enumerate(lines[start:], start + 1):
        key, *cells = (cell.strip(' "\t') for cell in separator.split(line))
        values = " ".join(cells).split()
        if key.startswith("#") or not (key or values):
            continue
        if not values and not table.rows and _HEADER.fullmatch(key):
            table.has_wbsm = "wbsm" in key
            continue
        width = 3 + table.has_wbsm
        if len(values) < width or not all(map(_NUMBER.fullmatch, values[:width])):
            allowed = "key;x;y;z" + ";wbsm" * table.has_wbsm + ", as ACL's tuner writes it"
            raise InputError(expected(f"{name}, line {number}", allowed, ascii(line.strip()[:160])))
        if not key.isprintable():  # it would match no kernel
            allowed = "a key with no tab or invisible character inside it"
            raise InputError(expected(f"{name}, line {number}", allowed, ascii(key[:160])))
        sizes = tuple(round(float(x)) for x in values[:width])
        table.rows.setdefault(key, sizes)  # ACL keeps the first
    return table
