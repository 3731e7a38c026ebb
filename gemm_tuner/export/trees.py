"""Merges files and models into the trees for one GPU and data type, within ACL's limits."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from math import inf
from typing import NamedTuple

from gemm_tuner.acl.mlgo.trees import KINDS, MAX_BRANCHES, MAX_NODES, Mlgo, TreeKey
from gemm_tuner.acl.mlgo.write import Node, as_forks, extent
from gemm_tuner.acl.operators import Answers
from gemm_tuner.export.answers import harms, settle
from gemm_tuner.export.cover import cover_plan
from gemm_tuner.export.plan import TreePlan, as_acl_sees
from gemm_tuner.export.regions import TooLarge
from gemm_tuner.export.spans import with_spans
from gemm_tuner.export.wishes import Wish, WishList, by_shape
from gemm_tuner.heuristic.cover import Cover
from gemm_tuner.problem.experiment import DataType, Shape


class Merged(NamedTuple):
    plan: TreePlan
    trees: dict[TreeKey, Node]
    asked: dict[WishList, dict[Shape, Answers]]  # what each model wanted, before later sources
    dropped: frozenset[Shape] = frozenset()  # for lack of room
    lost_cover: bool = False  # likewise


def merge(
    target: str, data_type: DataType, sources: Sequence[Mlgo | WishList], cover: Cover
) -> Merged:
    """Later sources win. The cover fills only what all of them leave open."""
    if not any(x.spans for each in sources if isinstance(each, WishList) for x in each.wishes):
        return _Merger(target, data_type, sources).merge(cover)
    with suppress(TooLarge):
        merged = _Merger(target, data_type, sources, takes_spans=True).merge(cover)
        if not merged.dropped:
            return merged
    return _Merger(target, data_type, sources).merge(Cover.MEASURED)._replace(lost_cover=True)


class _Merger:
    def __init__(
        self,
        target: str,
        data_type: DataType,
        sources: Sequence[Mlgo | WishList],
        takes_spans: bool = False,
    ) -> None:
        self._keys = [TreeKey(target, data_type, kind) for kind in KINDS]
        self._files = [each for each in sources if not isinstance(each, WishList)]
        self._asked: dict[WishList, dict[Shape, Answers]] = {}
        self._stored = self._plan = TreePlan.empty(data_type)
        for source in sources:
            if isinstance(source, WishList):
                self._asked[source] = self._settled(source)
                if takes_spans:
                    self._plan = with_spans(self._plan, source, self._asked[source])
                self._plan = self._plan.pinning(self._asked[source])
            else:
                plan = TreePlan.of(source, target, data_type)
                self._stored, self._plan = plan.over(self._stored), plan.over(self._plan)
        self._wishes = by_shape(wish for each in self._asked for wish in each.wishes)

    def merge(self, cover: Cover) -> Merged:
        if not self._asked and len(self._files) == 1:
            return self._unchanged()
        if cover is not Cover.MEASURED:
            with suppress(TooLarge):
                plan = self._plan
                for wish_list in reversed(self._asked):
                    plan = plan.over(cover_plan(wish_list, cover))
                if _room(merged := self._built(plan), {}) >= 1:
                    return merged
        return self._trimmed()._replace(lost_cover=cover is not Cover.MEASURED)

    def _settled(self, wish_list: WishList) -> dict[Shape, Answers]:
        """Also pins the shapes with failures alone, which the cover must not reach."""
        groups = by_shape(wish_list.wishes)
        measured = [shape for shape, _ in wish_list.heuristic.leaves]
        shapes = as_acl_sees(measured + [x.shape for x in wish_list.heuristic.winners])
        older = dict(zip(shapes, self._plan.answers(shapes), strict=True))
        return {x: settle(older[x], groups[x]) if x in groups else older[x] for x in older}

    def _trimmed(self) -> Merged:
        """Gives up the claims that are worth least, until the rest fit."""
        shapes = list({shape: None for asked in self._asked.values() for shape in asked})
        stored = dict(zip(shapes, self._stored.answers(shapes), strict=True))
        changes = [
            x for x, new in zip(shapes, self._plan.answers(shapes), strict=True) if new != stored[x]
        ]
        changes.sort(key=lambda shape: -_worth_us(self._wishes.get(shape, [])))
        taken = {key: len(file[key].values) for file in self._files for key in file}
        count = len(changes)
        while True:
            dropped = changes[count:]
            merged = self._built(self._plan.pinning({shape: stored[shape] for shape in dropped}))
            if (room := _room(merged, taken)) >= 1:
                return merged._replace(dropped=frozenset(dropped))
            if not count:
                break
            count = int(count * room * 0.99)
        if len(self._files) != 1:
            raise TooLarge
        return self._unchanged()._replace(dropped=frozenset(changes))

    def _built(self, plan: TreePlan) -> Merged:
        plan = plan.pinning(dict(self._mended(plan)))
        rows = zip(self._keys, plan.trees(), TreePlan.empty(plan.data_type).bases, strict=True)
        # No config tree that always declines. The type tree shows that we were here.
        trees = {key: x for key, x, declined in rows if x != declined or not KINDS[key.kind]}
        return Merged(plan, trees, self._asked)

    def _mended(self, plan: TreePlan) -> Iterator[tuple[Shape, Answers]]:
        """Whichever source gave a shape its answers, they may harm no layer that we know of."""
        rows = zip(self._wishes.items(), plan.answers(list(self._wishes)), strict=True)
        for (shape, wishes), answers in rows:
            if any(harms(answers, wish) for wish in wishes):
                yield shape, settle(answers, [Wish(x.layer, x.gpu, x.acls) for x in wishes])

    def _unchanged(self) -> Merged:
        (file,) = self._files
        trees = {key: as_forks(key, file[key]) for key in self._keys if key in file}
        return Merged(self._stored, trees, self._asked)


def _worth_us(wishes: list[Wish]) -> float:
    """Taking back an older answer that does not beat ACL comes before any gain."""
    return sum(wish.worth_us for wish in wishes) if any(x.is_claimed for x in wishes) else inf


def _room(merged: Merged, taken: dict[TreeKey, int]) -> float:
    """The share of the new nodes that fits beside those `taken`. At least 1 if all fit."""
    shares = [1.0]
    for key, tree in merged.trees.items():
        nodes, depth = extent(tree)
        if nodes > MAX_NODES:
            shares.append((MAX_NODES - taken.get(key, 0)) / (nodes - taken.get(key, 0)))
        if depth > MAX_BRANCHES:
            shares.append(0.5)
    return min(shares)
