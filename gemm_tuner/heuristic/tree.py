"""A decision tree over the `.mlgo` features, stored flat."""

from collections.abc import Callable
from typing import Self, TypeVar

import numpy as np
from msgspec import Struct
from numpy.typing import ArrayLike, NDArray

from gemm_tuner.acl.features import FEATURES, feature_matrix
from gemm_tuner.problem.experiment import Config

State = TypeVar("State")


class Branch(Struct, frozen=True, array_like=True, tag="branch", gc=False):
    feature: str  # one of FEATURES
    threshold: float  # a float32 value
    below: int  # the next node if feature <= threshold
    above: int


class Leaf(Struct, frozen=True, array_like=True, tag="leaf", gc=False):
    """In a float tree, a native config gives the block sizes for an RHS that is not constant."""

    config: Config | None  # None leaves the shape to ACL


Node = Branch | Leaf
Split = tuple[str, float, State, State]


class Tree(Struct, frozen=True):
    """Node 0 is the root. Every other node has one parent, which comes before it."""

    nodes: tuple[Node, ...]

    @classmethod
    def grow(cls, root: State, expand: Callable[[State], Leaf | Split[State]]) -> Self:
        """Expands states into splits until they are leaves, and merges equal sibling leaves."""
        nodes: list[Node] = []

        def add(state: State) -> None:
            step, at = expand(state), len(nodes)
            if isinstance(step, Leaf):
                nodes.append(step)
                return
            feature, threshold, below, above = step
            nodes.append(Leaf(None))
            add(below)
            second = len(nodes)
            add(above)
            if len(nodes) == at + 3 and nodes[-1] == nodes[-2]:
                nodes[at:] = nodes[-1:]
            else:
                nodes[at] = Branch(feature, threshold, at + 1, second)

        add(root)
        return cls(tuple(nodes))

    def leaves_of(self, shapes: ArrayLike) -> NDArray[np.intp]:
        """The node at which each shape ends."""
        features = feature_matrix(np.asarray(shapes, dtype=np.int64).reshape(-1, 4))
        ends = np.zeros(len(features), dtype=np.intp)
        pending = [(0, np.arange(len(features)))]
        while pending:
            at, rows = pending.pop()
            if isinstance(node := self.nodes[at], Leaf):
                ends[rows] = at
            elif len(rows):
                is_below = features[rows, FEATURES.index(node.feature)] <= node.threshold
                pending += (node.below, rows[is_below]), (node.above, rows[~is_below])
        return ends

    def choose(self, shapes: ArrayLike) -> list[Config | None]:
        leaves = [self.nodes[at] for at in self.leaves_of(shapes).tolist()]
        return [leaf.config for leaf in leaves if isinstance(leaf, Leaf)]

    @property
    def configs(self) -> list[Config]:
        leaves = (node.config for node in self.nodes if isinstance(node, Leaf))
        return sorted({config for config in leaves if config})

    @property
    def leaf_count(self) -> int:
        return (len(self.nodes) + 1) // 2

    @property
    def depth(self) -> int:
        """The most branches that a shape can pass."""
        depths = [0] * len(self.nodes)
        for at, node in enumerate(self.nodes):
            if isinstance(node, Branch):
                depths[node.below] = depths[node.above] = depths[at] + 1
        return max(depths)


LEAVE_TO_ACL = Tree((Leaf(None),))
