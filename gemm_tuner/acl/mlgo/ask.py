"""Puts many layers to the trees of a .mlgo file at once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from gemm_tuner.acl.features import FEATURES, feature_matrix
from gemm_tuner.acl.mlgo.trees import KINDS, OPERATORS, Mlgo, MlgoTree, TreeKey, Value
from gemm_tuner.acl.mlgo.write import format_threshold, format_value
from gemm_tuner.acl.operators import Answers
from gemm_tuner.problem.experiment import Layer

_NEGATED = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!="}


def ask(mlgo: Mlgo, targets: Sequence[str], layers: Sequence[Layer]) -> list[Answers]:
    """Each layer's answers from the trees of its target."""
    columns: dict[str, list[Value | None]] = {kind: [None] * len(layers) for kind in KINDS}
    for kind, tree, rows, features in _questions(mlgo, targets, layers):
        for row, value in zip(rows, tree.answer(features), strict=True):
            columns[kind][row] = value
    return list(map(Answers._make, zip(*columns.values(), strict=True)))


def explain_paths(mlgo: Mlgo, targets: Sequence[str], layers: Sequence[Layer]) -> list[str]:
    """For each layer, the conditions that held on the way down each tree, and the leaves."""
    paths: list[list[str]] = [[] for _ in layers]
    for kind, tree, rows, features in _questions(mlgo, targets, layers):
        for row, path in zip(rows, _paths(tree, features), strict=True):
            paths[row].append(f"{kind}: {path}")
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


def _paths(tree: MlgoTree, features: NDArray[np.float32]) -> Iterator[str]:
    @cache
    def condition(node: int, child: int) -> str:
        operator = OPERATORS[tree.operator[node]]
        operator = operator if child == tree.if_true[node] else _NEGATED[operator]
        return f"{FEATURES[tree.feature[node]]} {operator} {format_threshold(tree.threshold[node])}"

    for walked in np.column_stack([nodes.copy() for nodes in tree.walk(features)]):
        nodes = list(dict.fromkeys(walked.tolist()))
        value = tree.values[nodes[-1]]
        steps = " and ".join(condition(*step) for step in pairwise(nodes)) or "always"
        yield f"{steps} -> {'too deep for ACL' if value is None else format_value(value)}"
