"""Prints trees as a .mlgo file."""

from collections.abc import Mapping
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from gemm_tuner.acl.mlgo.trees import (
    MAX_BRANCHES,
    MAX_NODES,
    MAX_TREES,
    STRATEGY_WORDS,
    TreeKey,
    Value,
)
from gemm_tuner.problem.errors import TunerError, expected
from gemm_tuner.problem.experiment import Strategy

LeafType = TypeVar("LeafType")


class Fork(NamedTuple, Generic[LeafType]):
    feature: str
    threshold: float  # a float32 value
    below: "Fork[LeafType] | LeafType"  # where feature <= threshold
    above: "Fork[LeafType] | LeafType"


def format_mlgo(trees: Mapping[TreeKey, Fork[Value] | Value], cores: Mapping[str, int]) -> str:
    """`cores` has each target's core count, which ACL parses and ignores."""
    if len(trees) > MAX_TREES:
        raise TunerError(expected("a .mlgo file", f"at most {MAX_TREES} trees", len(trees)))
    lines = ["<header>", "gemm-version, [1,2,1]", "ip-type, gpu", "</header>", "<heuristics-table>"]
    lines += (
        f"{tree_id}, {key.target}, {cores[key.target] or 1}, {key.data_type}, "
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


def _node_lines(key: TreeKey, root: Fork[Value] | Value) -> list[str]:
    queue, lines = [(root, 0)], []
    leaves: dict[Value, str] = {}
    for node_id, (node, depth) in enumerate(queue):
        if not isinstance(node, Fork):
            text = leaves.get(node) or leaves.setdefault(node, format_value(node))
            lines.append(f"l, {node_id}, {key.kind}, {text}")
            continue
        test = f"var, {node.feature}, <=, num, {format_threshold(node.threshold)}"
        lines.append(f"b, {node_id}, {test}, {len(queue)}, {len(queue) + 1}")
        queue += (node.below, depth + 1), (node.above, depth + 1)
        if len(queue) > MAX_NODES or depth == MAX_BRANCHES:
            raise TunerError(
                f"the {' '.join(key)} tree exceeds ACL's {MAX_NODES:,} nodes or {MAX_BRANCHES:,} "
                "levels: export fewer shapes, or with another --cover"
            )
    return lines
