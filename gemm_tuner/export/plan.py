"""The answers for one GPU and data type, in a form that can be merged again and again.

Shapes with a leaf to themselves are kept apart from the trees, and fenced in afresh for each
file. So a file's size follows what it holds, and not how often it was merged.
"""

from collections.abc import Sequence
from statistics import median_low
from typing import NamedTuple, Self

from gemm_tuner.acl.features import FEATURES, feature_matrix
from gemm_tuner.acl.mlgo.ask import ask
from gemm_tuner.acl.mlgo.trees import KINDS, Mlgo, TreeKey, Value
from gemm_tuner.acl.mlgo.write import Fork, Node, as_forks
from gemm_tuner.acl.operators import Answers, declining
from gemm_tuner.export.regions import SIZES, Region, Split, grow
from gemm_tuner.heuristic.boxes import cut_above, cut_below
from gemm_tuner.problem.experiment import DataType, Layer, Shape

_Pin = tuple[list[float], Value]  # a shape's features, and its leaf
_Carving = tuple[Node, Region, list[_Pin]]


class TreePlan(NamedTuple):
    data_type: DataType
    bases: tuple[Node, ...]  # one tree for each of KINDS
    pins: dict[Shape, Answers]  # the exceptions, by `as_acl_sees`

    @classmethod
    def empty(cls, data_type: DataType) -> Self:
        return cls(data_type, leaves_of(declining(data_type)), {})

    @classmethod
    def of(cls, mlgo: Mlgo, target: str, data_type: DataType) -> Self:
        shapes: dict[Shape, None] = {}
        bases = []
        for kind, declined in zip(KINDS, cls.empty(data_type).bases, strict=True):
            tree = mlgo.get(key := TreeKey(target, data_type, kind))
            bases.append(_without_pins(as_forks(key, tree), shapes) if tree else declined)
        plan, layers = cls(data_type, tuple(bases), {}), [Layer(x, data_type) for x in shapes]
        own = (x.completed(data_type) for x in ask(mlgo, [target] * len(layers), layers))
        rows = zip(shapes, own, plan.answers(list(shapes)), strict=True)
        return plan._replace(pins={shape: x for shape, x, base in rows if x != base})

    def answers(self, shapes: Sequence[Shape]) -> list[Answers]:
        return [
            self.pins.get(shape) or Answers._make(_leaf(base, features) for base in self.bases)
            for shape, features in zip(shapes, feature_matrix(shapes).tolist(), strict=True)
        ]

    def pinning(self, pins: dict[Shape, Answers]) -> Self:
        return self._replace(pins=self.pins | pins)

    def over(self, other: "TreePlan") -> Self:
        """Takes the other's answers for the shapes of which this one says nothing."""
        rows = zip(other.pins.items(), self.answers(list(other.pins)), strict=True)
        pins = {shape: x for (shape, x), own in rows if own == declining(self.data_type)}
        bases = tuple(self._filled(index, tree) for index, tree in enumerate(other.bases))
        return self._replace(bases=bases, pins=pins | self.pins)

    def trees(self) -> list[Node]:
        features = feature_matrix(list(self.pins)).tolist()
        leaves = list(map(leaves_of, self.pins.values()))
        trees = []
        for index, base in enumerate(self.bases):
            pins = [(row, own[index]) for row, own in zip(features, leaves, strict=True)]
            # Equal neighbours keep a leaf each, or the next merge would not see them as pins.
            trees.append(grow((base, Region(), pins), _fence_in, merges=False))
        return trees

    def _filled(self, index: int, filling: Node) -> Node:
        """One of our trees, with `filling` wherever all of them decline."""
        others = [at for at in range(len(KINDS)) if at != index]
        declined = self.empty(self.data_type).bases

        def expand(state: tuple[Region, list[Node]]) -> Split[tuple[Region, list[Node]]] | Node:
            region, nodes = state[0], list(map(state[0].enter, state[1]))
            for at, (node, kind) in enumerate(zip(nodes, (index, index, *others), strict=True)):
                if isinstance(node, Fork):  # on each side, `enter` passes it
                    return Split(node, *((side, nodes) for side in region.sides(node)))
                if (node == declined[kind]) == (at == 1):
                    return nodes[0]
            return nodes[1]

        nodes = [self.bases[index], filling, *(self.bases[at] for at in others)]
        return grow((Region(), nodes), expand)


def as_acl_sees(shapes: Sequence[Shape]) -> list[Shape]:
    """Rounded to float32, where sizes above 16,777,216 can become equal."""
    return [*map(Shape._make, feature_matrix(shapes)[:, SIZES].astype(int).tolist())]


def leaves_of(answers: Answers) -> tuple[Value, ...]:
    """Of answers that lack none."""
    return tuple(filter(None, answers))


def _leaf(node: Node, features: list[float]) -> Value:
    while isinstance(node, Fork):
        node = node.if_true if node.holds(features) else node.if_false
    return node


def _without_pins(tree: Node, found: dict[Shape, None]) -> Node:
    """Changes the answers of no shapes but those that it adds to `found`."""

    def expand(state: tuple[Node, Region]) -> Split[tuple[Node, Region]] | Node | None:
        node, region = state
        if shape := region.only_shape():
            return found.setdefault(shape)
        if not isinstance(node := region.enter(node), Fork):
            return node
        return Split(node, *zip((node.if_true, node.if_false), region.sides(node), strict=True))

    return grow((tree, Region()), expand)


def _fence_in(state: _Carving) -> Split[_Carving] | Node:
    node, region, pins = state
    if isinstance(node, Fork):
        if not pins:
            return node
        fork = node
    else:
        if not (pins := [pin for pin in pins if pin[1] != node]):
            return node
        if not (face := _next_face(region, pins)):
            return pins[0][1]
        fork = Fork(FEATURES[face[0]], face[1], node, node)
    parted: tuple[list[_Pin], list[_Pin]] = [], []
    for pin in pins:
        parted[not fork.holds(pin[0])].append(pin)
    children = fork.if_true, fork.if_false
    return Split(fork, *zip(children, region.sides(fork), parted, strict=True))


def _next_face(region: Region, pins: list[_Pin]) -> tuple[int, float] | None:
    """The faces that all the pins share, then a middle one on the axis that has the fewest."""
    varied = []
    for axis in SIZES:
        first, *others = sizes = sorted({features[axis] for features, _ in pins})
        if others:
            varied.append((len(sizes), axis, median_low(sizes[:-1])))
            continue
        for face in cut_below(first), cut_above(first):
            if region.low[axis] < face < region.high[axis]:
                return axis, face
    if not varied:
        return None
    _, axis, size = min(varied)
    return axis, cut_above(size)
