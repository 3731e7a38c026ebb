"""The value in one cell. A parser raises ValueError, whose text says what it expected."""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from gemm_tuner.problem.experiment import DataType, Strategy, Variant

T = TypeVar("T")
Parser = Callable[[str], Any]

# A spreadsheet runs a cell that starts like this, and we skip a line that starts with #.
# `write_csv` puts an apostrophe before such text, and `text` takes it off again.
NEEDS_APOSTROPHE = re.compile(r"'*\s*[=+\-@#]")

_WHOLE = re.compile(r"\+?([0-9]{1,18})(?:[.,]0*)?")
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def bare(cell: str) -> str:
    """Without padding, a trailing comment, or the quotes that padding hid from the CSV parser."""
    return cell.partition("#")[0].strip().strip("\"'").strip()


def keyword(cell: str) -> str:
    """A name in which letter case, spaces, punctuation and a remark in brackets do not matter."""
    return re.sub(r"\(.*|\[.*|[\W_]", "", bare(cell).casefold().replace("μ", "u"))


def text(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and NEEDS_APOSTROPHE.match(cell) else cell


def whole(low: int, high: int) -> Callable[[str], int]:
    def parse(cell: str) -> int:
        cell = bare(cell)
        if _THOUSANDS.fullmatch(cell):  # 1.000 is one to some people and a thousand to others
            raise ValueError("a whole number with no thousands separator")
        match = _WHOLE.fullmatch(cell)
        if not match or not low <= (value := int(match[1])) <= high:
            raise ValueError(f"a whole number from {low} to {high}")
        return value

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
    value = _FLAGS.get(re.sub(r"(?<=[01])[.,]0{0,2}$", "", bare(cell).lower()))
    if value is None:
        raise ValueError("0, 1, false or true")
    return value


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
data_type = one_of(
    {member.value: member for member in DataType},
    {
        **dict.fromkeys(("fp32", "float32", "float"), DataType.F32),
        **dict.fromkeys(("fp16", "float16", "half"), DataType.F16),
        "uint8": DataType.QASYMM8,
    },
)
