"""The one tree that a tuning file holds: the general tree, limited by the cover, with each
measured shape carved out for its own winner."""

import logging
from math import sqrt
from statistics import median_low
from typing import NamedTuple

from gemm_tuner.acl.features import FEATURES, feature_matrix
from gemm_tuner.heuristic.boxes import AXES, Box, cut_above, cut_below
from gemm_tuner.heuristic.cover import Cover
from gemm_tuner.heuristic.model import Heuristic, Model
from gemm_tuner.heuristic.reach import near_box
from gemm_tuner.heuristic.tree import LEAVE_TO_ACL, Branch, Leaf, Split, Tree
from gemm_tuner.problem.errors import InputError
from gemm_tuner.problem.experiment import Config, DataType, Shape

log = logging.getLogger(__name__)

MAX_NODES = 90_000  # ACL allows 100,000, and export adds some branches of its own


class _Pin(NamedTuple):
    """A measured shape, and the box around it that gets its leaf."""

    features: dict[str, float]
    config: Config | None
    box: Box


class _Cell(NamedTuple):
    box: Box
    pins: list[_Pin]
    claims: list[Box] | None  # the boxes in which the file answers; None if that is all the cell
    node: int | None  # where the cell stands in the general tree; None if left to ACL


class _TooLarge(Exception):
    pass


def routing_tree(model: Model, data_type: DataType | str, cover: Cover | str) -> Tree:
    heuristic, cover = model.heuristics[DataType(data_type)], Cover(cover)
    general = {
        Cover.MEASURED: LEAVE_TO_ACL,
        Cover.NEAR: heuristic.tree,
        Cover.ALL: heuristic.image_tree or heuristic.tree,
    }[cover]
    near = [near_box(shape) for shape, config in heuristic.leaves if config]
    claims = near if cover is Cover.NEAR else None
    try:
        return _Router(general).route(_pins(heuristic, Cover.MEASURED), claims)
    except _TooLarge:
        pass
    # Sparing the branches that fence in each measured shape takes far fewer nodes.
    try:
        general = general if cover is Cover.ALL else LEAVE_TO_ACL
        tree = _Router(general, keeps_every_pin=True).route(_pins(heuristic, cover), None)
    except _TooLarge:
        raise InputError(
            f"{len(heuristic.leaves)} measured {data_type} shapes need more nodes than ACL allows "
            f"with --cover {cover}: widen the cover, or train on fewer shapes"
        ) from None
    log.info("To fit ACL's limit on nodes, unmeasured shapes get a measured neighbour's config.")
    return tree


def _pins(heuristic: Heuristic, cover: Cover) -> list[_Pin]:
    def box(shape: Shape, config: Config | None) -> Box:
        if cover is Cover.MEASURED or not config or config.export_image:
            return Box.around(shape)
        return near_box(shape) if cover is Cover.NEAR else Box()

    features = feature_matrix([shape for shape, _ in heuristic.leaves]).tolist()
    return [
        _Pin(dict(zip(FEATURES, row, strict=True)), config, box(shape, config))
        for row, (shape, config) in zip(features, heuristic.leaves, strict=True)
    ]


class _Router:
    def __init__(self, general: Tree, keeps_every_pin: bool = False) -> None:
        self._general = general
        self._keeps_every_pin = keeps_every_pin
        self._cells = 0

    def route(self, pins: list[_Pin], claims: list[Box] | None) -> Tree:
        return Tree.grow(_Cell(Box(), pins, claims, 0), self._expand)

    def _expand(self, cell: _Cell) -> Leaf | Split[_Cell]:
        self._cells += 1
        if self._cells > MAX_NODES:
            raise _TooLarge
        if cell.claims is not None:
            faces = [claim.faces_within(cell.box) for claim in cell.claims]
            if faces and all(faces):
                return _cut(cell, *_busiest_face(faces))
            cell = cell._replace(claims=None, node=cell.node if faces else None)
        node = Leaf(None) if cell.node is None else self._reached(cell.node, cell.box)
        if isinstance(node, Branch):
            feature, threshold, below, above = _cut(cell, node.feature, node.threshold)
            below, above = below._replace(node=node.below), above._replace(node=node.above)
            return feature, threshold, below, above
        if not self._keeps_every_pin:
            cell = cell._replace(pins=[pin for pin in cell.pins if pin.config != node.config])
        return _carve(cell) if cell.pins else node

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


def _carve(cell: _Cell) -> Leaf | Split[_Cell]:
    """Cuts at the faces that all the pins share, and then between the pins."""
    first, *others = cell.pins
    for axis, face in first.box.faces_within(cell.box):
        if all(face in (pin.box.low[axis], pin.box.high[axis]) for pin in others):
            return _cut(cell, AXES[axis], face)
    sizes = {name: sorted({pin.features[name] for pin in cell.pins}) for name in Shape._fields}
    varied = [name for name, values in sizes.items() if len(values) > 1]
    if not varied:
        return Leaf(first.config)
    if first.box.holds_one_shape:  # cut at a pin's own face, on the axis with the fewest
        name = min(varied, key=lambda name: len(sizes[name]))
        return _cut(cell, name, cut_above(median_low(sizes[name][:-1])))
    name = max(varied, key=lambda name: sizes[name][-1] / sizes[name][0])
    below, above = sizes[name][len(sizes[name]) // 2 - 1 :][:2]
    return _cut(cell, name, min(cut_above(sqrt(below * above)), cut_below(above)))


def _cut(cell: _Cell, feature: str, threshold: float) -> Split[_Cell]:
    def side(box: Box, is_below: bool) -> _Cell:
        pins = [pin for pin in cell.pins if (pin.features[feature] <= threshold) == is_below]
        return _Cell(box, pins, cell.claims and list(filter(box.meets, cell.claims)), cell.node)

    below, above = (
        cell.box.cut(AXES.index(feature), threshold) if feature in AXES else [cell.box] * 2
    )
    return feature, threshold, side(below, True), side(above, False)
