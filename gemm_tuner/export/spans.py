"""The answers for the shapes that a measured layer stands for, where a range was tuned."""

from collections.abc import Iterator, Mapping
from itertools import product
from math import prod
from operator import le
from statistics import median_low
from typing import NamedTuple

from gemm_tuner.acl.features import FEATURES
from gemm_tuner.acl.mlgo.write import Fork, Node
from gemm_tuner.acl.operators import Answers
from gemm_tuner.export.answers import config_under
from gemm_tuner.export.cover import unmeasured_leaves
from gemm_tuner.export.plan import TreePlan, as_acl_sees
from gemm_tuner.export.regions import SIZES, Region, Split, grow
from gemm_tuner.export.wishes import Wish, WishList
from gemm_tuner.heuristic.boxes import cut_above, cut_below
from gemm_tuner.problem.experiment import Shape, Span


class _Patch(NamedTuple):
    """The shapes with `low < size <= high` on each axis, and their node in each tree."""

    low: tuple[float, ...]
    high: tuple[float, ...]
    nodes: tuple[Node, ...]

    @classmethod
    def of(cls, span: Span, nodes: tuple[Node, ...]) -> "_Patch":
        return cls(tuple(map(cut_below, span.low)), tuple(map(cut_above, span.high)), nodes)


_State = tuple[Node, Region, list[_Patch]]


def with_spans(plan: TreePlan, wish_list: WishList, asked: Mapping[Shape, Answers]) -> TreePlan:
    """Each span gets what its measured layer got. Shapes with a leaf to themselves keep it."""
    if not (patches := list(_patches(wish_list, asked))):
        return plan
    bases = tuple(_patched(base, index, patches) for index, base in enumerate(plan.bases))
    return plan._replace(bases=bases)


def _patches(wish_list: WishList, asked: Mapping[Shape, Answers]) -> Iterator[_Patch]:
    """Later ones cover earlier ones, so the narrowest come last."""
    data_type, gpu = wish_list.data_type, wish_list.gpu
    declined = unmeasured_leaves(None, data_type, gpu)

    def nodes(wish: Wish) -> tuple[Node, ...]:
        (shape,) = as_acl_sees([wish.layer.shape])
        if wish.winner and wish.is_claimed and config_under(asked[shape], wish) == wish.config:
            return unmeasured_leaves(wish.winner.config, data_type, gpu)
        return declined

    pairs = [(span, wish) for wish in wish_list.wishes for span in wish.spans]
    pairs.sort(key=lambda pair: -prod(high / low for low, high in zip(*pair[0], strict=True)))
    yield from (_Patch.of(span, nodes(wish)) for span, wish in pairs if wish.is_decided)
    # Layers read the trees differently if their RHS changes, and no leaf was timed for both kinds.
    kinds = (
        [x for x, w in pairs if w.layer.variant.constant_rhs is kind] for kind in (True, False)
    )
    for one, other in product(*kinds):
        low, high = Shape(*map(max, one.low, other.low)), Shape(*map(min, one.high, other.high))
        if all(map(le, low, high)):
            yield _Patch.of(Span(low, high), declined)


def _patched(base: Node, index: int, patches: list[_Patch]) -> Node:
    def expand(state: _State) -> Split[_State] | Node:
        node, region, patches = state
        patches = [patch for patch in patches if _meets(patch, region)]
        if patches and not _faces(patches[-1], region):
            node, patches = patches[-1].nodes[index], []
        node = region.enter(node)
        if patches:
            fork, children = _middle_face(patches, region, node), (node, node)
        elif isinstance(node, Fork):
            fork, children = node, (node.if_true, node.if_false)
        else:
            return node
        return Split(
            fork,
            *((x, side, patches) for x, side in zip(children, region.sides(fork), strict=True)),
        )

    return grow((base, Region(), patches), expand)


def _meets(patch: _Patch, region: Region) -> bool:
    return all(patch.low[x] < region.high[x] and region.low[x] < patch.high[x] for x in SIZES)


def _faces(patch: _Patch, region: Region) -> list[tuple[int, float]]:
    return [
        (axis, face)
        for axis in SIZES
        for face in (patch.low[axis], patch.high[axis])
        if region.low[axis] < face < region.high[axis]
    ]


def _middle_face(patches: list[_Patch], region: Region, node: Node) -> Fork:
    """On the axis that has the fewest, which parts the layers before it parts their sizes."""
    faces = {face for patch in patches for face in _faces(patch, region)}
    by_axis = {axis: [face for each, face in faces if each == axis] for axis, _ in sorted(faces)}
    axis = min(by_axis, key=lambda axis: len(by_axis[axis]))
    return Fork(FEATURES[axis], median_low(by_axis[axis]), node, node)
