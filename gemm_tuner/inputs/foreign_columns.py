"""What the columns of other tools' lists of shapes say: types, and the order in memory."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache

from gemm_tuner.files import cells
from gemm_tuner.files.columns import SIZE
from gemm_tuner.files.sheet import Sheet
from gemm_tuner.files.type_names import NamedType, is_type, named_type
from gemm_tuner.problem.experiment import DataType, Shape

log = logging.getLogger(__name__)

Columns = Mapping[str, Sequence[str]]

_NAMED_FOR_TYPES = ("datatype", "dtype")
# These are wider than the operands as a rule, and so disagree with nothing.
_NO_OPERAND = re.compile(r"acc|comput|scal|bias|alpha|beta|epilogue")
_TRANSPOSE = re.compile(
    r"(?:is)?(?:trans(?:posed?)?|t|op)(a|b|lhs|rhs)|(a|b|lhs|rhs)t(?:rans(?:posed?)?)?|transposed?"
)
_TRANSPOSED = ("t", "c", "1", "true", "yes", "trans", "transposed")


def type_columns(columns: Columns) -> dict[str, Sequence[str]]:
    """Those that mostly hold types. The other cells in them are slips, and will be refused."""
    found = {}
    for name, column in columns.items():
        filled = Counter(cell for cell in column if cells.bare(cell))
        types = sum(count for cell, count in filled.items() if is_type(cell))
        least = 1 if "type" in name else filled.total() / 2
        if name in _NAMED_FOR_TYPES or (types and types >= least):
            found["data_type" if name == "datatype" else name] = column
    return {name: x for name, x in found.items() if not _NO_OPERAND.search(name)} or found


def row_types(
    sheet: Sheet, lines: Sequence[int], columns: Columns, wanted: DataType | None
) -> Iterable[NamedType | None]:
    """Where the cells name no one type that ACL has, only `wanted` avoids an error."""

    @lru_cache(4096)
    def types(row: tuple[str, ...]) -> set[NamedType | None]:
        return {_type_or_none(cell) for cell in row if cells.bare(cell)}

    for line, *row in zip(lines, *columns.values(), strict=True):
        found = types(tuple(row))
        if len(found) < 2 and None not in found:
            yield next(iter(found), None)
        elif wanted:
            signs = {each.signed for each in found if each and each.data_type is wanted}
            yield NamedType(wanted, signs == {True})
        else:
            given = {
                x: cell.strip() for x, cell in zip(columns, row, strict=True) if cells.bare(cell)
            }
            for name, cell in given.items():
                if not _type_or_none(cell):
                    allowed = f"one of {', '.join(DataType)}"
                    raise sheet.error(line, name, allowed, f"{cell!r}; -d reads it as one of those")
            named = " and ".join(f"{name} {cell}" for name, cell in given.items())
            raise sheet.error(line, "", "one data type", f"{named}; choose one with -d")


def _type_or_none(cell: str) -> NamedType | None:
    with suppress(ValueError):
        return named_type(cell)
    return None


def log_ignored(sheet: Sheet, names: Iterable[str]) -> None:
    """A misspelt column would silently take its default. `query` reads `target`."""
    ignored = [name for name in names if name not in ("target", "share", "")]
    has_configs = "m0" in ignored  # then `transpose_rhs` is a config's field
    if transposes := [name for name in ignored if _TRANSPOSE.fullmatch(name) and not has_configs]:
        log.warning(
            "%s: ignored the transpose columns %s: ACL's GEMM kernels take row-major operands",
            *(sheet.path, ", ".join(transposes)),
        )
    if others := [name for name in ignored if name not in transposes]:
        batches = "" if "b" in sheet.header else "; with no column b, B is 1"
        log.info("%s: ignored the columns %s%s", sheet.path, ", ".join(others), batches)


def warn_if_column_major(
    sheet: Sheet, lines: Sequence[int], shapes: Sequence[Shape], columns: Columns
) -> None:
    """A column-major product is the row-major one of its operands the other way round."""
    names = [name for name in ("ldc", "ldd", "lda", "ldb", "c", "d") if name in columns]
    matches = filter(None, map(_TRANSPOSE.fullmatch, columns))
    sides = {"a": "lda", "lhs": "lda", "b": "ldb", "rhs": "ldb"}
    transposes = {sides.get(match[1] or match[2]): columns[match[0]] for match in matches}
    for name in names:  # the output's order decides, and the operands' stand in for it
        flags = transposes.get(name, [""] * len(shapes))
        verdicts = list(map(_is_column_major, [name] * len(shapes), columns[name], flags, shapes))
        if False in verdicts and (True not in verdicts or name in ("lda", "ldb")):
            return
        if True in verdicts:
            row = verdicts.index(True)
            m, n, _, _ = shapes[row]
            log.warning(
                "%s, line %d: %s = %s shows a column-major list, so ACL would see M = %d and "
                "N = %d. The sizes are taken as written: to tune that product, swap m and n",
                *(sheet.path, lines[row], name, columns[name][row].strip(), n, m),
            )
            return


def _is_column_major(name: str, cell: str, transpose: str, shape: Shape) -> bool | None:
    """None if the cell fits both orders."""
    m, n, k, _ = shape
    if m == n:  # swapping them changes nothing
        return None
    if not name.startswith("ld"):  # CUTLASS's output, such as f16:column
        return {"column": True, "row": False}.get(cells.bare(cell).partition(":")[2])
    rows, columns = {"lda": (m, k), "ldb": (k, n)}.get(name, (m, n))
    if cells.keyword(transpose) in _TRANSPOSED:
        rows, columns = columns, rows
    try:
        leading = SIZE(cell)
    except ValueError:
        return None
    if rows == columns or leading < min(rows, columns) or leading > max(rows, columns):
        return None
    return leading == rows or leading < columns
