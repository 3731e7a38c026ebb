"""The general tree, limited to the shapes that are near measured ones."""

from collections.abc import Sequence
from statistics import median_low
from typing import NamedTuple

from gemm_tuner.acl.mlgo.trees import MAX_NODES
from gemm_tuner.heuristic.boxes import AXES, Box
from gemm_tuner.heuristic.reach import near_box
from gemm_tuner.heuristic.tree import Branch, Leaf, Split, Tree
from gemm_tuner.problem.experiment import Shape


class _Cell(NamedTuple):
    box: Box
    claims: list[Box] | None  # the boxes in which the file answers; None if that is all the cell
    node: int  # where the cell stands in the general tree


class _TooLarge(Exception):
    pass


def near_tree(general: Tree, measured: Sequence[Shape]) -> Tree | None:
    """None if it needs more nodes than ACL allows."""
    claims = list(dict.fromkeys(map(near_box, measured)))
    try:
        return Tree.grow(_Cell(Box(), claims, 0), _Router(general).expand)
    except _TooLarge:
        return None


class _Router:
    def __init__(self, general: Tree) -> None:
        self._general = general
        self._cells = 0

    def expand(self, cell: _Cell) -> Leaf | Split[_Cell]:
        self._cells += 1
        if self._cells > MAX_NODES:
            raise _TooLarge
        if cell.claims is not None:
            faces = [claim.faces_within(cell.box) for claim in cell.claims]
            if not faces:
                return Leaf(None)
            if all(faces):
                return _cut(cell, *_busiest_face(faces))
        if isinstance(node := self._reached(cell.node, cell.box), Leaf):
            return node
        feature, threshold, below, above = _cut(
            cell._replace(claims=None), node.feature, node.threshold
        )
        return feature, threshold, below._replace(node=node.below), above._replace(node=node.above)

    def _reached(self, at: int, box: Box) -> Branch | Leaf:
        """Passes the branches that send the whole box one way."""
        while isinstance(node := self._general.nodes[at], Branch):
            low, high = box.range_of(node.feature)
            if low < node.threshold < high:
                break
            at = node.below if high <= node.threshold else node.above
        return node


def _busiest_face(faces: list[list[tuple[int, float]]]) -> tuple[str, float]:
    """The middle face on the axis that has the most, which keeps the tree shallow."""
    by_axis: list[list[float]] = [[] for _ in AXES]
    for axis, face in (face for box in faces for face in box):
        by_axis[axis].append(face)
    axis = max(range(len(AXES)), key=lambda axis: len(by_axis[axis]))
    return AXES[axis], median_low(by_axis[axis])


def _cut(cell: _Cell, feature: str, threshold: float) -> Split[_Cell]:
    boxes = cell.box.cut(AXES.index(feature), threshold) if feature in AXES else [cell.box] * 2
    below, above = (
        _Cell(box, cell.claims and list(filter(box.meets, cell.claims)), cell.node) for box in boxes
    )
    return feature, threshold, below, above
