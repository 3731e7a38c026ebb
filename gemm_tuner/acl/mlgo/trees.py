"""The trees of a .mlgo file, and how ACL walks them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemm_tuner.problem.experiment import FAMILIES, Config, DataType, Strategy

MAX_TREES = 100
MAX_NODES = 100_000
MAX_BRANCHES = 1001  # a query that would pass more gets no answer
OPERATORS = ("<", "<=", ">", ">=", "==")
EQUAL_WITHIN = np.float32(0.0001)
LEAF = -1

STRATEGY_WORDS = {each: family.acl.mlgo for each, family in FAMILIES.items() if family.acl.mlgo}
# Each kind of tree, in the order of `Answers`, and the strategy that it configures.
KINDS: dict[str, Strategy | None] = {
    "gemm-type": None,
    **{f"gemm-config-{word}": strategy for strategy, word in STRATEGY_WORDS.items()},
}

Value = Strategy | Config


class TreeKey(NamedTuple):
    target: str
    data_type: DataType
    kind: str


@dataclass(frozen=True)
class MlgoTree:
    """One entry for each node, the root first."""

    feature: NDArray[np.int64]  # an index of FEATURES, or LEAF
    operator: NDArray[np.int64]  # an index of OPERATORS
    threshold: NDArray[np.float32]
    if_true: NDArray[np.int64]
    if_false: NDArray[np.int64]
    values: Sequence[Value | None]  # None at a branch
    cores: int  # from the file's table; ACL ignores it

    def walk(self, features: NDArray[np.float32]) -> Iterator[NDArray[np.int64]]:
        """The node at which each row stands, at the start and after each step. Updated in place."""
        nodes = np.zeros(len(features), np.int64)
        rows = np.arange(len(features))
        yield nodes
        for _ in range(MAX_BRANCHES):
            rows = rows[self.feature[nodes[rows]] != LEAF]
            if not len(rows):
                return
            at = nodes[rows]
            value, limit = features[rows, self.feature[at]], self.threshold[at]
            equal = np.abs(value - limit) < EQUAL_WITHIN
            tests = value < limit, value <= limit, value > limit, value >= limit, equal
            holds = np.choose(self.operator[at], tests)
            nodes[rows] = np.where(holds, self.if_true[at], self.if_false[at])
            yield nodes

    def answer(self, features: NDArray[np.float32]) -> list[Value | None]:
        *_, nodes = self.walk(features)
        return [self.values[node] for node in nodes.tolist()]


Mlgo = dict[TreeKey, MlgoTree]
