"""The values that users give to a model's dynamic dimensions."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import product
from math import prod
from numbers import Integral
from pathlib import Path
from shlex import quote

from gemm_tuner.files.limits import MAX_DIM_COMBINATIONS, MAX_SIZE
from gemm_tuner.problem.errors import InputError, expected

Dims = Mapping[str, int | Sequence[int]]
BATCH = "batch"  # our name for it, in formats that have no names for dimensions


def combinations(
    path: Path, dims: Dims, known: Collection[str], needed: Collection[str]
) -> list[dict[str, int]]:
    """Every combination of the values given for this model's dimensions."""
    if missing := [name for name in needed if name not in dims]:
        options = " ".join(f"--dim {quote(name + '=SIZE')}" for name in missing)
        given = f"none for {', '.join(missing)}; add {options}"
        raise InputError(expected(str(path), "a size for each dynamic dimension", given))
    sizes = {name: _sizes(name, dims[name]) for name in known if name in dims}
    if (count := prod(map(len, sizes.values()))) > MAX_DIM_COMBINATIONS:
        raise InputError(expected("--dim", f"at most {MAX_DIM_COMBINATIONS} combinations", count))
    return [dict(zip(sizes, values, strict=True)) for values in product(*sizes.values())]


def scenario_name(sizes: Mapping[str, int]) -> str:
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


def _sizes(name: str, given: int | Sequence[int]) -> list[int]:
    sizes = list(given) if isinstance(given, Collection) else [given]
    # 0 is a real size: a language model's cache is empty at the first token.
    if not sizes or not all(isinstance(s, Integral) and 0 <= s <= MAX_SIZE for s in sizes):
        raise InputError(expected(f"--dim {name}", f"whole numbers from 0 to {MAX_SIZE}", given))
    return list(dict.fromkeys(map(int, sizes)))
