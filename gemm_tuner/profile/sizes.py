"""Lists and ranges of sizes as users type them, and the problems that they span."""

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from math import prod
from typing import TypeVar

from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.profile.problems import Extent, option
from gemm_tuner.profile.storage import Order

MAX_PROBLEMS = 100_000
_NUMBER = "([0-9]{1,10})"
_SIZES = "a size, a list such as 64,128, or a range such as 64:1024:64 or 64:1024:*2"
T = TypeVar("T")


def _check_count(what: str, count: int) -> None:
    if count > MAX_PROBLEMS:
        raise InputError(expected(what, f"at most {MAX_PROBLEMS:,} problems", f"{count:,}"))


def _range(field: str, word: str, allowed: str) -> Sequence[int]:
    """FIRST[:LAST[:STEP]], which includes LAST. A step of *N multiplies."""
    if match := re.fullmatch(rf"{_NUMBER}(?::{_NUMBER}(?::(\*?){_NUMBER})?)?", word):
        first, last, step = int(match[1]), int(match[2] or match[1]), int(match[4] or 1)
        if first <= last and match[3] and first and step > 1:
            return [size for power in range(34) if (size := first * step**power) <= last]
        if first <= last and not match[3] and step:
            return range(first, last + 1, step)
    raise InputError(expected(option(field), allowed, repr(word)))


def _extents(field: str, word: str, axes: int) -> Sequence[Extent | str]:
    """Like sizes, which then serve for every axis, or with a number for each: 7x1."""
    if word == "same" and field == "padding":
        return [word]
    if re.fullmatch("x".join([_NUMBER] * axes), word):
        return [tuple(map(int, word.split("x")))]
    example = "x".join("531"[-axes:]) + ", same" * (field == "padding")
    sizes = _range(field, word, f"{example}, {_SIZES}")
    _check_count(option(field), len(sizes))
    return [(size,) * axes for size in sizes]


def _word(field: str, word: str, axes: int) -> Sequence[object]:
    if field in ("size", "window", "stride", "padding", "dilation"):
        return _extents(field, word, axes)
    if field.startswith("layout"):
        if word not in (*Order, "both"):
            raise InputError(expected(option(field), (*Order, "both"), repr(word)))
        return [order for order in Order if word in (order, "both")]
    if field in ("alpha", "beta"):
        try:
            return [float(word)]
        except ValueError:
            raise InputError(expected(option(field), "numbers such as 1,0.5", repr(word))) from None
    return _range(field, word, _SIZES)


def _values(field: str, text: str, axes: int) -> list[object]:
    parts = [_word(field, word.strip().lower(), axes) for word in text.split(",")]
    _check_count(option(field), sum(map(len, parts)))
    return list(dict.fromkeys(value for part in parts for value in part))


def span(kind: Callable[..., T], texts: Mapping[str, str | None], axes: int = 0) -> list[T]:
    """A problem for each choice of one value for each field. The last field varies fastest."""
    values = {name: _values(name, text, axes) for name, text in texts.items() if text is not None}
    _check_count("sizes", prod(map(len, values.values())))
    return [kind(**dict(zip(values, chosen, strict=True))) for chosen in product(*values.values())]
