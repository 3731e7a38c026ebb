"""The value in one cell. A parser raises ValueError, whose text says what it expected."""

import math
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any, TypeVar

from gemm_tuner.problem.experiment import Strategy, Variant

T = TypeVar("T")
Parser = Callable[[str], Any]

# A spreadsheet runs a cell that starts like this, and we skip a line that starts with #.
# `write_csv` puts an apostrophe before such text, and `text` takes it off again.
NEEDS_APOSTROPHE = re.compile(r"'*\s*[=+\-@#]")

# A formula that failed leaves #REF! or the like, which is a bad value and no comment.
COMMENT = re.compile(r"#(?!N/A|(?:REF|DIV/0|VALUE|NUM|NULL)!|NAME\?)")

# NumPy and spreadsheets write an exponent with its sign; 1e3 is more likely a slip for 123.
_WHOLE = re.compile(r"\+?[0-9]{1,18}([.,][0-9]{0,30})?([eE]\+[0-9]{1,2})?")
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_FLAGS = {"true": True, "yes": True, "false": False, "no": False}


def bare(cell: str) -> str:
    """Without padding, a trailing comment, or the quotes that padding hid from the CSV parser."""
    return COMMENT.split(cell)[0].strip().strip("\"'").strip()


def keyword(cell: str) -> str:
    """A name in which letter case, spaces, punctuation and a remark in brackets do not matter."""
    return re.sub(r"\(.*|\[.*|[\W_]", "", bare(cell).casefold())


def text(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and NEEDS_APOSTROPHE.match(cell) else cell


def whole(low: int, high: int) -> Callable[[str], int]:
    def parse(cell: str) -> int:
        cell = bare(cell)
        if _THOUSANDS.fullmatch(cell):  # 1.000 is one to some people and a thousand to others
            raise ValueError("a whole number with no thousands separator")
        value = Decimal(cell.replace(",", ".")) if _WHOLE.fullmatch(cell) else None
        if value is None or not low <= value <= high or value % 1:
            raise ValueError(f"a whole number from {low} to {high}")
        return int(value)

    return parse


def real(cell: str) -> float:
    """A blank is NaN. A decimal comma is read where it cannot be a thousands separator."""
    try:
        return float(cell)
    except ValueError:
        cell = bare(cell)
    if "," in cell and _THOUSANDS.fullmatch(cell):
        raise ValueError("a number with a decimal point and no thousands separator")
    try:
        return float(cell.replace(",", ".")) if cell else math.nan
    except ValueError:
        raise ValueError("a number") from None


def flag(cell: str) -> bool:
    word = bare(cell).lower()
    try:
        return _FLAGS[word] if word in _FLAGS else bool(whole(0, 1)(word))
    except ValueError:
        raise ValueError("0, 1, false or true") from None


def one_of(values: Mapping[str, T], aliases: Mapping[str, T] | None = None) -> Callable[[str], T]:
    by_keyword = {keyword(name): value for name, value in {**values, **(aliases or {})}.items()}

    def parse(cell: str) -> T:
        if keyword(cell) not in by_keyword:
            raise ValueError("one of " + ", ".join(values))
        return by_keyword[keyword(cell)]

    return parse


def optional(parse: Callable[[str], T]) -> Callable[[str], T | None]:
    return lambda cell: parse(cell) if bare(cell) else None


def variant(cell: str) -> Variant:
    try:
        return Variant.parse(bare(cell).lower())
    except ValueError:
        raise ValueError(f"words among {', '.join(Variant.__struct_fields__)}") from None


strategy = one_of(
    {member.value: member for member in Strategy},
    {"reshaped_only_rhs": Strategy.RESHAPED_RHS_ONLY},  # ACL spells it both ways
)
