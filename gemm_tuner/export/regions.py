"""The shapes that can reach a node of a tree, and growing trees of any depth."""

from collections.abc import Callable
from math import floor, inf
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from gemm_tuner.acl.features import FEATURES
from gemm_tuner.acl.mlgo.trees import MAX_NODES
from gemm_tuner.acl.mlgo.write import Fork, Node
from gemm_tuner.heuristic.boxes import cut_above, cut_below
from gemm_tuner.problem.errors import TunerError
from gemm_tuner.problem.experiment import Shape

State = TypeVar("State")
SIZES = range(len(Shape._fields))  # the features that come first
_MAX_STEPS = 4 * MAX_NODES  # many are merged again


class TooLarge(TunerError):
    def __init__(self) -> None:
        super().__init__(f"merged, these files would exceed ACL's {MAX_NODES:,} nodes in a tree")


class Region(NamedTuple):
    """The shapes with `low < feature <= high` for each of FEATURES.

    No feature is inferred from another, so it agrees with ACL however float32 rounds.
    """

    low: tuple[float, ...] = (0.5,) * len(SIZES) + (0.0,) * (len(FEATURES) - len(SIZES))
    high: tuple[float, ...] = (inf,) * len(FEATURES)
    equalities: frozenset[tuple[str, float, bool]] = frozenset()  # each test, and its result

    def enter(self, node: Node) -> Node:
        """Passes the forks that send the whole region one way."""
        while isinstance(node, Fork) and (holds := self._holds(node)) is not None:
            node = node.if_true if holds else node.if_false
        return node

    def sides(self, fork: Fork) -> tuple["Region", "Region"]:
        """Where its test holds, and where it does not."""
        low, high, equalities = self
        if fork.operator == "==":
            equal, other = ({(fork.feature, fork.threshold, x)} for x in (True, False))
            return Region(low, high, equalities | equal), Region(low, high, equalities | other)
        axis, cut = _cut(fork)
        lower = Region(low, (*high[:axis], cut, *high[axis + 1 :]), equalities)
        upper = Region((*low[:axis], cut, *low[axis + 1 :]), high, equalities)
        return (lower, upper) if "<" in fork.operator else (upper, lower)

    def only_shape(self) -> Shape | None:
        if inf in (highs := self.high[: len(SIZES)]):
            return None
        shape = Shape(*map(floor, highs))
        return shape if all(self.low[axis] >= cut_below(shape[axis]) for axis in SIZES) else None

    def _holds(self, fork: Fork) -> bool | None:
        if fork.operator == "==":
            test = fork.feature, fork.threshold
            return next((x for x in (True, False) if (*test, x) in self.equalities), None)
        axis, cut = _cut(fork)
        if self.low[axis] < cut < self.high[axis]:
            return None
        return (self.high[axis] <= cut) == ("<" in fork.operator)


def _cut(fork: Fork) -> tuple[int, float]:
    """The fork's feature, and the bound that its lower side does not exceed."""
    axis, cut = FEATURES.index(fork.feature), fork.threshold
    if fork.operator in ("<", ">="):
        cut = float(np.nextafter(np.float32(cut), np.float32(0)))
    return axis, cut_above(cut) if axis in SIZES else cut


class Split(NamedTuple, Generic[State]):
    test: Fork  # whose own children do not count
    if_true: State
    if_false: State


def grow(
    root: State, expand: Callable[[State], Split[State] | Node | None], *, merges: bool = True
) -> Node:
    """Expands states until they are nodes. A side that gives None is dropped with its fork.

    ACL accepts trees deeper than Python's stack, so nothing here recurses.
    """
    built: list[Node | None] = []
    pending: list[tuple[State] | Fork] = [(root,)]
    steps = 0
    while pending:
        if isinstance(task := pending.pop(), Fork):
            if_false, if_true = built.pop(), built.pop()
            if if_true is None or if_false is None:
                built.append(if_true or if_false)
            elif merges and not isinstance(if_true, Fork) and if_true == if_false:
                built.append(if_true)
            else:
                built.append(Fork(task.feature, task.threshold, if_true, if_false, task.operator))
        elif isinstance(step := expand(*task), Split):
            pending += step.test, (step.if_false,), (step.if_true,)
            if merges and (steps := steps + 1) > _MAX_STEPS:
                raise TooLarge
        else:
            built.append(step)
    assert built[0], "every tree has a side without bounds"
    return built[0]
