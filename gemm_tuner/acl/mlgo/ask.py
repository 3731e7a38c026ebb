"""Puts many layers to the trees of a .mlgo file at once."""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from functools import cache
from itertools import compress, pairwise, starmap
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemm_tuner.acl.features import FEATURES, feature_matrix
from gemm_tuner.acl.mlgo.trees import KINDS, OPERATORS, Mlgo, MlgoTree, TreeKey, Value
from gemm_tuner.acl.mlgo.write import format_threshold, format_value
from gemm_tuner.acl.operators import Answers
from gemm_tuner.problem.experiment import Layer, Strategy

_NEGATED = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!="}


class _Condition(NamedTuple):
    feature: str
    operator: str
    threshold: float

    def __str__(self) -> str:
        return f"{self.feature} {self.operator} {format_threshold(self.threshold)}"


def ask(mlgo: Mlgo, targets: Sequence[str], layers: Sequence[Layer]) -> list[Answers]:
    """Each layer's answers from the trees of its target."""
    columns: dict[str, list[Value | None]] = {kind: [None] * len(layers) for kind in KINDS}
    for kind, tree, rows, features in _questions(mlgo, targets, layers):
        for row, value in zip(rows, tree.answer(features), strict=True):
            columns[kind][row] = value
    return list(map(Answers._make, zip(*columns.values(), strict=True)))


def explain_paths(
    mlgo: Mlgo,
    targets: Sequence[str],
    layers: Sequence[Layer],
    shown: Sequence[Container[Strategy | None]],
) -> list[str]:
    """For each layer, the bounds and the leaf in each tree `shown`, given as values of KINDS."""
    paths: list[list[str]] = [[] for _ in layers]
    last_bounds = [""] * len(layers)
    for kind, tree, rows, features in _questions(mlgo, targets, layers):
        wanted = [KINDS[kind] in shown[row] for row in rows]
        if not any(wanted):
            continue
        walked = _paths(tree, features[wanted])
        for row, (bounds, leaf) in zip(compress(rows, wanted), walked, strict=True):
            said = "likewise" if bounds and bounds == last_bounds[row] else bounds or "always"
            paths[row].append(f"{kind}: {said} -> {leaf}")
            last_bounds[row] = bounds
    return [" | ".join(parts) for parts in paths]


def _questions(
    mlgo: Mlgo, targets: Sequence[str], layers: Sequence[Layer]
) -> Iterator[tuple[str, MlgoTree, list[int], NDArray[np.float32]]]:
    groups = defaultdict(list)
    for row, (target, layer) in enumerate(zip(targets, layers, strict=True)):
        groups[target, layer.data_type].append(row)
    for (target, data_type), rows in groups.items():
        features = feature_matrix([layers[row].shape for row in rows])
        for kind in KINDS:
            if tree := mlgo.get(TreeKey(target, data_type, kind)):
                yield kind, tree, rows, features


def _paths(tree: MlgoTree, features: NDArray[np.float32]) -> Iterator[tuple[str, str]]:
    @cache
    def condition(node: int, child: int) -> _Condition:
        operator = OPERATORS[tree.operator[node]]
        operator = operator if child == tree.if_true[node] else _NEGATED[operator]
        return _Condition(FEATURES[tree.feature[node]], operator, float(tree.threshold[node]))

    for walked in np.column_stack([nodes.copy() for nodes in tree.walk(features)]):
        nodes = list(dict.fromkeys(walked.tolist()))
        value = tree.values[nodes[-1]]
        held = defaultdict(list)
        for step in starmap(condition, pairwise(nodes)):
            held[step.feature].append(step)
        bounds = (text for name in FEATURES if name in held for text in _tightest(held[name]))
        yield " and ".join(bounds), "too deep for ACL" if value is None else format_value(value)


def _tightest(held: list[_Condition]) -> Iterator[str]:
    """One feature's range, then its tests for equality. Of equal bounds, the strict one counts."""
    lows = [each for each in held if each.operator[0] == ">"]
    highs = [each for each in held if each.operator[0] == "<"]
    low = max(lows, key=lambda each: (each.threshold, each.operator == ">"), default=None)
    high = min(highs, key=lambda each: (each.threshold, each.operator != "<"), default=None)
    if low and high:
        yield f"{format_threshold(low.threshold)} {low.operator.replace('>', '<')} {high}"
    elif low or high:
        yield str(low or high)
    yield from (str(each) for each in dict.fromkeys(held) if each.operator in ("==", "!="))
