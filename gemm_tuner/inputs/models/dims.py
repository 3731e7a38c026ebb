"""The values that users give to a model's dynamic dimensions."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain, product
from math import prod
from numbers import Integral
from pathlib import Path
from shlex import quote
from typing import Any

from gemm_tuner.files.limits import MAX_DIM_COMBINATIONS, MAX_SIZE
from gemm_tuner.problem.errors import InputError, expected

Dims = Mapping[str, int | Sequence[int | range]]
BATCH = "batch"  # our name for it, in formats that have no names for dimensions


def given_sizes(
    path: Path, dims: Dims, known: Collection[str], needed: Collection[str]
) -> dict[str, list[range]]:
    """For this model's dimensions, in its order."""
    if missing := [name for name in needed if name not in dims]:
        options = " ".join(f"--dim {quote(name + '=SIZE')}" for name in missing)
        given = f"none for {', '.join(missing)}; add {options}"
        raise InputError(expected(str(path), "a size for each dynamic dimension", given))
    return {name: listed_sizes(name, dims[name]) for name in known if name in dims}


def combinations(
    path: Path, dims: Dims, known: Collection[str], needed: Collection[str]
) -> list[dict[str, int]]:
    """Every combination of the values given, with all the values of a range."""
    sizes = given_sizes(path, dims, known, needed)
    require_few(prod(sum(map(len, ranges)) for ranges in sizes.values()))
    values = (dict.fromkeys(chain(*ranges)) for ranges in sizes.values())
    return [dict(zip(sizes, each, strict=True)) for each in product(*values)]


def require_few(count: int) -> None:
    if count > MAX_DIM_COMBINATIONS:
        raise InputError(expected("--dim", f"at most {MAX_DIM_COMBINATIONS} combinations", count))


def input_options(names: Collection[str]) -> str:
    return " ".join(f"--input {quote(name + '=FILE.npy')}" for name in names)


def scenario_name(sizes: Mapping[str, object]) -> str:
    return " ".join(f"{name}={size}" for name, size in sizes.items())


def refuse_unknown(
    given: Iterable[str],
    known: Collection[str],
    option: str = "--dim",
    what: str = "dynamic dimension",
) -> None:
    """A mistyped name would otherwise tune other sizes than the user meant."""
    if unknown := [name for name in given if name not in known]:
        names = ", ".join(dict.fromkeys(known)) or "there is none"
        raise InputError(expected(option, f"a model's {what} ({names})", unknown[0]))


def listed_sizes(name: str, given: int | Sequence[int | range]) -> list[range]:
    """A single size is a range of one."""
    parts: list[Any] = [given]
    if isinstance(given, Collection) and not isinstance(given, range):
        parts = list(given)
    ranges = [range(int(x), int(x) + 1) if isinstance(x, Integral) else x for x in parts]
    ranges = [x[::-1] if isinstance(x, range) and x.step < 0 else x for x in ranges]
    # 0 is a real size: a language model's cache is empty at the first token.
    are_sizes = (isinstance(x, range) and x and x[0] >= 0 and x[-1] <= MAX_SIZE for x in ranges)
    if not ranges or not all(are_sizes):
        raise InputError(expected(f"--dim {name}", f"whole numbers from 0 to {MAX_SIZE}", given))
    return list(dict.fromkeys(ranges))
