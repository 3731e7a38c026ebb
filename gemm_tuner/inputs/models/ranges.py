"""Which sizes of a range to measure, so that each can answer for those around it.

ACL rounds the rows of tiles in a launch up to a power of two. For tiles of 1 to 8 rows, a launch
therefore changes only above 4, 5, 6 or 7 times a power of two, and so mostly does the best config.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction
from math import prod
from typing import NamedTuple

from gemm_tuner.inputs.models.dims import require_few
from gemm_tuner.inputs.models.operations import (
    Convolution,
    FullyConnected,
    MatMul,
    Operation,
    numbered,
)

EACH_ALONE_UP_TO = 16  # here one more row is much of the work
WIDEST = 4 / 3  # of a stretch's sizes, for the layers that do not grow as the heaviest does
_TILE_ROWS = range(2, 9)

Evaluate = Callable[[list[dict[str, int]]], list[list[Operation]]]


class Stretch(NamedTuple):
    """Sizes of one dimension, of which `sample` is measured."""

    low: int
    sample: int
    high: int

    def __str__(self) -> str:
        return str(self.low) if self.low == self.high else f"{self.low}..{self.high}"


Scenario = dict[str, Stretch]


def scenarios(
    sizes: Mapping[str, Sequence[range]], evaluate: Evaluate, matmul: bool
) -> list[Scenario]:
    """Every combination of the dimensions' stretches. A single size is a stretch by itself."""
    least = {name: max(each[0][0], 1) for name, each in sizes.items()}
    found: list[Scenario] = [{}]
    # Ranges come last, since M is often their product with the other dimensions.
    for name in sorted(sizes, key=lambda name: max(map(len, sizes[name]))):
        require_few(len(found) * len(sizes[name]))
        pairs = [(scenario, each) for scenario in found for each in sizes[name]]
        probes = [
            least | {other: x.sample for other, x in scenario.items()} | {name: size}
            for scenario, each in pairs
            for size in _probes(each)
        ]
        answers = iter(evaluate(probes))
        found = []
        for scenario, each in pairs:
            rows = _rows_by_size({size: next(answers) for size in _probes(each)}, matmul)
            found += (scenario | {name: stretch} for stretch in _stretches(each, rows))
        require_few(len(found))
    distinct = dict.fromkeys(tuple(scenario[name] for name in sizes) for scenario in found)
    return [dict(zip(sizes, stretches, strict=True)) for stretches in distinct]


def _probes(sizes: range) -> list[int]:
    """The first is passed over where it can be, as it may be a special case such as 0."""
    return [sizes[1], sizes[len(sizes) // 2], sizes[-1]] if len(sizes) > 3 else []


def _rows(operation: Operation | None, matmul: bool) -> int:
    if isinstance(operation, Convolution):
        return operation.result.height * operation.result.width
    if isinstance(operation, FullyConnected):
        return operation.rows
    return operation.shape.m if matmul and isinstance(operation, MatMul) else 0


def _rows_by_size(probed: Mapping[int, list[Operation]], matmul: bool) -> Callable[[int], int]:
    """M of the heaviest layer that grows, by a parabola: a size may be both height and width."""
    tables = {size: numbered(operations) for size, operations in probed.items()}
    largest = tables[max(tables)] if tables else {}
    for key in sorted(largest, key=lambda key: -(largest[key].multiply_adds or 0)):
        rows = {size: _rows(table.get(key), matmul) for size, table in tables.items()}
        if 0 < rows[min(rows)] < rows[max(rows)]:
            break
    else:
        return int

    def fitted(size: int) -> int:
        weights = {x: prod(Fraction(size - y, x - y) for y in rows if y != x) for x in rows}
        return round(sum(rows[x] * weight for x, weight in weights.items()))

    return fitted


def _last_alike(rows: int) -> int:
    """The most rows that ACL launches as it does these."""
    step = 1 if rows <= EACH_ALONE_UP_TO else 1 << (rows - 1).bit_length() - 3
    return rows + -rows % step


def _divided(sizes: range, rows: Callable[[int], int]) -> Iterator[range]:
    while sizes:
        end = max(bisect_right(sizes, _last_alike(rows(sizes[0])), key=rows), 1)
        yield sizes[:end]
        sizes = sizes[end:]


def _stretches(sizes: range, rows: Callable[[int], int]) -> Iterator[Stretch]:
    for part in _divided(sizes, rows):
        for each in [part] if part[-1] <= WIDEST * part[0] else _divided(part, int):
            yield Stretch(each[0], _typical(each, rows), each[-1])


def _typical(sizes: range, rows: Callable[[int], int]) -> int:
    """Near the middle, and divided by few tiles, since most sizes leave a partial one."""
    middle, reach = len(sizes) // 2, min((len(sizes) + 2) // 4, 4)
    near = sorted(sizes[middle - reach : middle + reach + 1], key=lambda x: abs(x - sizes[middle]))
    return min(near, key=lambda size: sum(rows(size) % tile == 0 for tile in _TILE_ROWS))
