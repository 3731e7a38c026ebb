"""Trees in a form that can be edited, and printing them as a .mlgo file."""

import operator
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from gemm_tuner.acl.features import FEATURES
from gemm_tuner.acl.mlgo.trees import (
    EQUAL_WITHIN,
    KINDS,
    MAX_BRANCHES,
    MAX_NODES,
    MAX_TREES,
    OPERATORS,
    STRATEGY_WORDS,
    MlgoTree,
    TreeKey,
    Value,
)
from gemm_tuner.acl.operators import DECLINED, ignored_strategy
from gemm_tuner.problem.errors import TunerError, expected
from gemm_tuner.problem.experiment import Strategy

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Fork(NamedTuple):
    feature: str
    threshold: float  # a float32 value
    if_true: "Node"
    if_false: "Node"
    operator: str = "<="

    def holds(self, features: list[float]) -> bool:
        value = features[FEATURES.index(self.feature)]
        if self.operator == "==":
            return bool(abs(np.float32(value) - np.float32(self.threshold)) < EQUAL_WITHIN)
        return bool(_ORDERS[self.operator](value, self.threshold))


Node = Fork | Value


def as_forks(key: TreeKey, tree: MlgoTree) -> Node:
    """What lies deeper than ACL looks becomes a declining leaf."""
    strategy = KINDS[key.kind]
    declined = DECLINED[strategy] if strategy else ignored_strategy(key.data_type)
    columns = tree.feature, tree.threshold, tree.if_true, tree.if_false, tree.operator
    rows = list(zip(*(column.tolist() for column in columns), strict=True))
    nodes: list[Node] = [value or declined for value in tree.values]
    depths = [0] * len(nodes)
    branches = [at for at, value in enumerate(tree.values) if value is None]
    for at in branches:
        depths[rows[at][2]] = depths[rows[at][3]] = depths[at] + 1
    for at in reversed(branches):
        if depths[at] < MAX_BRANCHES:
            feature, threshold, if_true, if_false, test = rows[at]
            children = nodes[if_true], nodes[if_false]
            nodes[at] = Fork(FEATURES[feature], threshold, *children, OPERATORS[test])
    return nodes[0]


def extent(root: Node) -> tuple[int, int]:
    """The number of nodes, and the most branches that a shape can pass."""
    level, nodes, depth = [root], 1, 0
    while level := [y for x in level if isinstance(x, Fork) for y in (x.if_true, x.if_false)]:
        nodes, depth = nodes + len(level), depth + 1
    return nodes, depth


def format_mlgo(trees: Mapping[TreeKey, Node], cores: Mapping[str, int]) -> str:
    """`cores` has each target's core count, which ACL parses and ignores."""
    if len(trees) > MAX_TREES:
        raise TunerError(expected("a .mlgo file", f"at most {MAX_TREES} trees", len(trees)))
    lines = ["<header>", "gemm-version, [1,2,1]", "ip-type, gpu", "</header>", "<heuristics-table>"]
    lines += (
        f"{tree_id}, {key.target}, {cores[key.target]}, {key.data_type}, "
        f"best-performance, static, {key.kind}, [m,n,k,b]"
        for tree_id, key in enumerate(trees)
    )
    lines.append("</heuristics-table>")
    for tree_id, (key, root) in enumerate(trees.items()):
        lines += (f"<heuristic, {tree_id}>", *_node_lines(key, root), "</heuristic>")
    return "\n".join(lines) + "\n"


def format_threshold(threshold: float) -> str:
    """The fewest digits that give this float32 back, with a dot and never an exponent."""
    return np.format_float_positional(np.float32(threshold), trim="0")


def format_value(value: Value) -> str:
    if isinstance(value, Strategy):
        return STRATEGY_WORDS[value]
    return f"[{','.join(map(str, value.fields))}]"


def _node_lines(key: TreeKey, root: Node) -> list[str]:
    queue, lines = [(root, 0)], []
    leaves: dict[Value, str] = {}
    for node_id, (node, depth) in enumerate(queue):
        if not isinstance(node, Fork):
            text = leaves.get(node) or leaves.setdefault(node, format_value(node))
            lines.append(f"l, {node_id}, {key.kind}, {text}")
            continue
        test = f"var, {node.feature}, {node.operator}, num, {format_threshold(node.threshold)}"
        lines.append(f"b, {node_id}, {test}, {len(queue)}, {len(queue) + 1}")
        queue += (node.if_true, depth + 1), (node.if_false, depth + 1)
        if len(queue) > MAX_NODES or depth == MAX_BRANCHES:
            raise TunerError(
                f"the {' '.join(key)} tree exceeds ACL's {MAX_NODES:,} nodes or {MAX_BRANCHES:,} "
                "levels"
            )
    return lines
