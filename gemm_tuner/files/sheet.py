"""The one reader of users' CSV files, as editors and spreadsheets save them.

No row that might be data is ever skipped: that would shift the id of every later experiment.
"""

import csv
import io
import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from gemm_tuner.files.cells import COMMENT, Parser, bare, keyword
from gemm_tuner.files.columns import ALIASES
from gemm_tuner.files.limits import MAX_CSV_BYTES
from gemm_tuner.files.text_files import NamedText, decode, read_limited
from gemm_tuner.files.type_names import is_type
from gemm_tuner.problem.errors import InputError, expected

log = logging.getLogger(__name__)

_TOP_ROWS = 200  # the delimiter and the header are looked for among these
_CHUNK_ROWS = 512  # converted at once, so that a large table never exists as separate strings
_COMMENT_LINE = re.compile(r'\s*"?' + COMMENT.pattern)
_STARTS_AS_NUMBER = re.compile(r"[-+−]?\.?\d")
_NUMBER = re.compile(r"[-+]?\d[\d.,]*([eE][-+]?\d+)?")


class Row(NamedTuple):
    line: int
    cells: list[str]


class Sheet:
    """A file's header, if it has one, and its data rows, which can be read once."""

    def __init__(
        self, path: Path | NamedText, known: Iterable[str], key: Sequence[str], max_lines: int
    ):
        """A header is told by the `key` columns, and must have them all."""
        self.path = path
        self.header: list[str] = []  # known columns by their names, others by their keywords
        self.header_line = 1
        self._header_cells: list[str] = []
        self._key = set(key)
        self._names = {keyword(s): name for name in known for s in (name, *ALIASES.get(name, ()))}
        self._text = path.text if isinstance(path, NamedText) else _read_text(path, max_lines)
        self._delimiter = _delimiter(self._text)
        self._comments: list[tuple[int, str]] = []
        rows = self._split()
        top = list(islice(rows, _TOP_ROWS))
        start = self._find_header(top)
        self._numbers_end = max((_numbers_end(row.cells) for row in top[start:]), default=0)
        # Files that were joined repeat their header.
        data = (row for row in chain(top[start:], rows) if row.cells != self._header_cells)
        if (first := next(data, None)) is None:
            raise InputError(expected(str(path), "at least one data row", "none"))
        self._rows = chain([first], data)
        if self.header:
            self._tell_columns_apart(first)
            self._check_header(key)

    def error(self, line: int, what: str, allowed: str, given: object) -> InputError:
        place = f"{self.path}, line {line}" + (f", {what}" if what else "")
        return InputError(expected(place, allowed, given))

    def require(self, names: Iterable[str]) -> None:
        if missing := [name for name in names if name not in self.header]:
            given = _shown(", ".join(self.header))
            raise self.error(self.header_line, "header", f"a column {missing[0]}", given)

    def value(self, line: int, name: str, parse: Parser, cell: str) -> Any:
        try:
            return parse(cell)
        except ValueError as error:
            raise self.error(line, name, str(error), _shown(cell)) from None

    def rows(self, least: int = 0) -> Iterator[Row]:
        """Under a header, each row has one cell for each column, and must bring `least` of them."""
        width = len(self.header)
        least = min(least, width)
        for line, cells in self._rows:
            if not width:
                yield Row(line, _fields(cells))
            elif len(cells) < least or (
                len(cells) > width and len(_fields(cells, width - 1)) > width
            ):
                raise self.error(line, "", f"{width} fields, as in the header", len(cells))
            else:
                yield Row(line, cells if len(cells) == width else (cells + [""] * width)[:width])

    def columns(self, parsers: Mapping[str, Parser]) -> tuple[list[int], dict[str, list[Any]]]:
        """Each row's line number, and the values of those columns that the header has."""
        present = {name: lru_cache(4096)(parsers[name]) for name in self.header if name in parsers}
        lines: list[int] = []
        values: dict[str, list[Any]] = {name: [] for name in present}
        # A row may leave out the text at its end. If it lacks a number, any cell may be the one.
        rows = self.rows(least=self._numbers_end)
        while chunk := list(islice(rows, _CHUNK_ROWS)):
            lines += (row.line for row in chunk)
            cells = dict(zip(self.header, zip(*(r.cells for r in chunk), strict=True), strict=True))
            try:
                for name, parse in present.items():
                    values[name] += map(parse, cells[name])
            except ValueError:
                for index, row in enumerate(chunk):  # again, to name the first bad cell
                    for name, parse in present.items():
                        self.value(row.line, name, parse, cells[name][index])
        return lines, values

    def _split(self) -> Iterator[Row]:
        record: list[str] = []  # a quoted cell may span lines
        first = 0

        def lines() -> Iterator[str]:
            nonlocal first
            for number, line in enumerate(_lines(self._text), 1):
                if not record and "#" in line and _COMMENT_LINE.match(line):
                    if number <= _TOP_ROWS:
                        self._comments.append((number, line))
                    continue
                first = first if record else number
                record.append(line)
                yield line

        try:
            for cells in _parse(lines(), self._delimiter):
                if len(record) > 1:  # a stray quote must not swallow the rows below it
                    list(csv.reader(record, delimiter=self._delimiter, strict=True))
                record.clear()
                if cells and (cells[0][:1].isalnum() or _fields(cells)):
                    yield Row(first, cells)
        except csv.Error as error:
            raise self.error(first, "", "short cells, with quotes in pairs", error) from None

    def _named(self, cells: list[str]) -> list[str]:
        return [self._names.get(word, word) for word in map(keyword, cells)]

    def _find_header(self, top: list[Row]) -> int:
        """Returns the index of the first data row."""
        data = next((i for i, row in enumerate(top) if _number_count(row.cells) >= 3), len(top))
        # The line that names the most key columns is the header, and those above it are a title.
        named = [len(self._key.intersection(self._named(row.cells))) for row in top[:data]]
        if any(named):
            index = named.index(max(named))
            if not _number_count(top[index].cells) or named[index] == len(self._key):
                self._set_header(top[index])
                return index + 1
        index = next((i for i, row in enumerate(top) if _might_be_data(row.cells)), len(top))
        if index < len(top):
            self._find_commented_header(top[index])
        if index and not self.header:
            log.info("%s has no header, so its columns are read in the usual order", self.path)
        return index

    def _find_commented_header(self, first: Row) -> None:
        """NumPy writes its header as a comment, and some people call an index column #."""
        for line, comment in self._comments:
            text = comment.replace("#", "", 1)
            cells = _fields(next(_parse([text], self._delimiter), []))
            fits = line < first.line and len(cells) == len(_fields(first.cells))
            names = set(self._named(cells)) - {""}
            if fits and self._key <= names <= set(self._names.values()):
                self._set_header(Row(line, cells))

    def _set_header(self, row: Row) -> None:
        self.header_line, self._header_cells = row
        self.header = self._named(row.cells)
        while not self.header[-1]:
            self.header.pop()

    def _tell_columns_apart(self, first: Row) -> None:
        known = set(self._names.values())
        for index, (name, cell) in enumerate(zip(self.header, first.cells, strict=False)):
            if name == "b" and is_type(cell):  # CUTLASS's operands are A, B and C
                self.header[index] = "operand b"
            elif name and name not in known and name in self.header[:index]:
                self.header[index] = f"{name} (column {index + 1})"

    def _check_header(self, key: Sequence[str]) -> None:
        self.require(key)
        for name in dict.fromkeys(self._names.values()):
            if (count := self.header.count(name)) > 1:
                raise self.error(self.header_line, "header", f"one column for {name}", count)


def _read_text(path: Path, max_lines: int) -> str:
    # Each of several joined files may bring its byte-order mark.
    text = decode(read_limited(path, MAX_CSV_BYTES)).replace("\ufeff", "")
    if "\0" in text:
        raise InputError(expected(str(path), "CSV text in UTF-8 or UTF-16", "binary data"))
    if (lines := max(text.count("\n"), text.count("\r"))) > max_lines:
        raise InputError(expected(str(path), f"at most {max_lines} lines", lines))
    return text


def _lines(text: str) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8")  # StringIO takes 4 bytes a letter


def _parse(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _delimiter(text: str) -> str:
    """The one that splits the most lines into three or more cells, and then into the most."""
    lines = (
        line for line in _lines(text[: 1 << 20]) if line.strip() and not _COMMENT_LINE.match(line)
    )
    top = [re.sub(r'"[^"]*"', "x", line) for line in islice(lines, _TOP_ROWS)]

    def score(delimiter: str) -> tuple[int, int]:
        widths = [sum(map(bool, map(str.strip, x.split("#")[0].split(delimiter)))) for x in top]
        return sum(width >= 3 for width in widths), sum(widths)

    best = max(",;\t|", key=score)
    return " " if score(best)[1] <= len(top) and score(" ")[0] else best


def _fields(cells: list[str], start: int = 0) -> list[str]:
    """Without trailing blanks, and without a comment that opens in cell `start` or later."""
    end = next((i + 1 for i in range(start, len(cells)) if COMMENT.search(cells[i])), len(cells))
    while end and not bare(cells[end - 1]):
        end -= 1
    return cells[:end]


def _number_count(cells: list[str]) -> int:
    return sum(bool(_STARTS_AS_NUMBER.match(bare(cell))) for cell in cells)


def _numbers_end(cells: list[str]) -> int:
    """How many cells there are, up to the last that holds just a number."""
    numbers = (i for i, cell in enumerate(_fields(cells), 1) if _NUMBER.fullmatch(bare(cell)))
    return max(numbers, default=0)


def _might_be_data(cells: list[str]) -> bool:
    """True of `1O0,100,30,1`, `M=1,N=2,K=3` and `NaN,NaN,NaN`; false of titles and headers."""
    fields = [bare(cell) for cell in _fields(cells)]
    with_digits = sum(any(map(str.isdigit, field)) for field in fields)
    all_alike = len(fields) >= 3 and len(set(fields)) == 1
    return _number_count(fields) > 0 or with_digits >= 3 or all_alike


def _shown(cell: str) -> str:
    cell = cell.strip()
    return repr(cell[:80] + "…" * (len(cell) > 80)) if cell else "nothing"
