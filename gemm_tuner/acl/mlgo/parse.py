"""Reads a .mlgo file, and refuses exactly the files that ACL refuses."""

import logging
from decimal import Decimal
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gemm_tuner.acl.features import FEATURES
from gemm_tuner.acl.file_names import MLGO_FILE
from gemm_tuner.acl.mlgo import grammar
from gemm_tuner.acl.mlgo.grammar import Reader
from gemm_tuner.acl.mlgo.trees import (
    KINDS,
    LEAF,
    MAX_BRANCHES,
    MAX_NODES,
    MAX_TREES,
    OPERATORS,
    STRATEGY_WORDS,
    Mlgo,
    MlgoTree,
    TreeKey,
    Value,
)
from gemm_tuner.files.text_files import read_limited
from gemm_tuner.problem.experiment import CONFIG_FIELDS, Config, DataType, Strategy

log = logging.getLogger(__name__)

MAX_FILE_BYTES = 128 << 20  # about 25 trees of ACL's largest size
MAX_DEPTH = 10_000  # ten times as deep as ACL looks
_INT_MAX = 2**31 - 1
_STRATEGIES = {word: strategy for strategy, word in STRATEGY_WORDS.items()}

# By node id: where the node's text ends, and its other fields.
_Nodes = dict[int, tuple[int, tuple[str, ...]]]


def read_mlgo(path: str | Path) -> Mlgo:
    """The file, or the heuristics.mlgo in a folder."""
    if Path(path).is_dir():
        path = Path(path) / MLGO_FILE
    # ACL reads bytes, and Latin-1 gives one character for each.
    return parse_mlgo(read_limited(Path(path), MAX_FILE_BYTES).decode("latin-1"), str(path))


def parse_mlgo(text: str, name: str) -> Mlgo:
    reader = Reader(text, name)
    reader.take(grammar.HEADER)
    table, cores = _read_table(reader)
    trees: Mlgo = {}
    while reader.accept(grammar.FILE_END) is None:
        tree_id = _integer(reader.take(grammar.TREE_START, grammar.FILE_END)[0])
        if (key := table.get(tree_id)) is None:
            raise reader.error("a tree id from the table", tree_id)
        nodes = _read_nodes(reader, key.kind)
        if key not in trees:
            trees[key] = _link(reader, nodes, KINDS[key.kind], cores[key])
        elif nodes:  # ACL lets a finished tree be opened again, if nothing is added
            raise reader.error("each tree once", f"tree {tree_id} again")
    if missing := [tree_id for tree_id, key in table.items() if key not in trees]:
        raise reader.error("a tree for each row of the table", f"none for row {missing[0]}")
    return trees


def _integer(digits: str) -> int:
    """ACL saturates a number that is too large."""
    return int(digits) if len(digits) < 10 else min(int(digits.lstrip("0")[:11] or 0), _INT_MAX)


def _read_table(reader: Reader) -> tuple[dict[int, TreeKey], dict[TreeKey, int]]:
    """Each tree's key by its id, and its core count by its key."""
    table: dict[int, TreeKey] = {}
    cores = {}
    while reader.accept(grammar.TABLE_END) is None:
        digits, target, count, data_type, kind = reader.take(grammar.TABLE_ROW, grammar.TABLE_END)
        key = TreeKey(target.rstrip(" \t\r\v\f"), DataType(data_type), kind)
        if (tree_id := _integer(digits)) in table:
            raise reader.error("each tree id once", f"{tree_id} again")
        if key in table.values():
            raise reader.error("each GPU, data type and kind once", f"{' '.join(key)!a} again")
        if len(table) == MAX_TREES:
            raise reader.error(f"at most {MAX_TREES} trees", "more")
        table[tree_id], cores[key] = key, _integer(count)
    return table, cores


def _read_nodes(reader: Reader, kind: str) -> _Nodes:
    branch, leaf = grammar.BRANCH, grammar.LEAVES[kind]
    nodes: _Nodes = {}
    while fields := reader.accept(branch) or reader.accept(leaf):
        if (node_id := _integer(fields[0])) in nodes:
            raise reader.error("each node id once in a tree", f"{node_id} again")
        if len(nodes) == MAX_NODES:
            raise reader.error(f"at most {MAX_NODES:,} nodes in a tree", "more")
        nodes[node_id] = reader.position, fields[1:]
    reader.take(grammar.TREE_END, branch, leaf)
    return nodes


def _link(reader: Reader, nodes: _Nodes, strategy: Strategy | None, cores: int) -> MlgoTree:
    """Numbers the nodes breadth first, and checks that they form one tree."""
    if 0 not in nodes:
        raise reader.error("a root, with node id 0", "a tree without one")
    queue, depths = [nodes.pop(0)], [0]
    rows, thresholds = [], []
    values: list[Value | None] = []
    known: dict[tuple[str, ...], Value] = {}
    for index, (position, fields) in enumerate(queue):
        if len(fields) != 5:  # no leaf has as many fields as a branch
            values.append(known.get(fields) or known.setdefault(fields, _value(fields, strategy)))
            rows.append((LEAF, 0, 0, 0))
            thresholds.append("0")
            continue
        feature, operator, threshold, *children = fields
        first = len(queue)
        rows.append((FEATURES.index(feature.lower()), OPERATORS.index(operator), first, first + 1))
        thresholds.append("0" + threshold)
        values.append(None)
        for child in map(_integer, children):
            if child not in nodes:
                raise reader.error("a node that exists and has no other parent", child, position)
            queue.append(nodes.pop(child))
            depths.append(depths[index] + 1)
        if depths[index] == MAX_DEPTH:
            raise reader.error(f"a tree at most {MAX_DEPTH:,} deep", "a deeper one", position)
    for node_id, (position, _) in nodes.items():
        raise reader.error("only nodes that the root leads to", f"node {node_id}", position)
    if depths[-1] > MAX_BRANCHES:
        log.warning("%s: ACL ignores the leaves below %d branches", reader.name, MAX_BRANCHES)
    tested, operators, if_true, if_false = np.array(rows, np.int64).T
    return MlgoTree(tested, operators, _to_float32(thresholds), if_true, if_false, values, cores)


def _value(fields: tuple[str, ...], strategy: Strategy | None) -> Value:
    if strategy is None:
        return _STRATEGIES[fields[0]]
    numbers = zip(CONFIG_FIELDS[strategy], map(_integer, fields), strict=True)
    # ACL reads any flag but 0 as true.
    return Config.from_fields(
        strategy, *(n if name[-1] == "0" else min(n, 1) for name, n in numbers)
    )


def _to_float32(texts: list[str]) -> NDArray[np.float32]:
    """Rounds once, as ACL does. Going through a double alone misrounds near a float32 midpoint."""
    doubles = np.minimum(np.array(list(map(float, texts))), float(np.finfo(np.float32).max))
    for index in np.flatnonzero(doubles.view(np.int64) % 2**29 == 2**28).tolist():
        side = float(Decimal(texts[index]).compare(Decimal(doubles[index])))
        doubles[index] += side * np.spacing(doubles[index])
    return np.asarray(doubles, np.float32)
