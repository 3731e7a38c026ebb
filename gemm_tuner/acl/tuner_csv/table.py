"""The rows of a tuner CSV: `key;x;y;z`, and `;wbsm` if the header names it."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from gemm_tuner.acl.text_files import read_limited
from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.problem.geometry import Size3

MAX_FILE_BYTES = 64 << 20  # half a million kernels
_HEADER = re.compile(r"\s*(lws|wbsm|lws\s+wbsm)\s*")
_NUMBER = re.compile(r"-?\d{1,9}", re.ASCII)
_START = re.compile(rb"(\xef\xbb\xbf)?\s*(lws(\s+wbsm)?\s*(\n|\Z)|[\w .-]+_MP\d+;)")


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

    def __str__(self) -> str:
        lines = (";".join([key, *map(str, values)]) for key, values in self.rows.items())
        return "\n".join(["lws wbsm" if self.has_wbsm else "lws", *lines]) + "\n"


def is_tuner_csv(path: str | Path) -> bool:
    """Looks only into a regular file, since a pipe can be read just once."""
    if not Path(path).is_file():
        return False
    with Path(path).open("rb") as file:
        return bool(_START.match(file.read(4096)))


def read_tuner_table(path: Path) -> TunerTable:
    text = read_limited(path, MAX_FILE_BYTES).decode("utf-8-sig", errors="replace")
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    table = TunerTable()
    if lines and _HEADER.fullmatch(lines[0][1]):
        table.has_wbsm = "wbsm" in lines.pop(0)[1]
    width = 3 + table.has_wbsm
    for number, line in lines:
        key, _, rest = line.partition(";")
        values = rest.replace(";", " ").split()[:width]
        if len(values) < width or not all(map(_NUMBER.fullmatch, values)):
            allowed = "key;x;y;z" + ";wbsm" * table.has_wbsm
            raise InputError(expected(f"{path}, line {number}", allowed, ascii(line.strip()[:160])))
        table.rows.setdefault(key, tuple(map(int, values)))  # ACL keeps the first
    return table
