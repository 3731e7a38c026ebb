"""Reads the new file back, and says what became of each measured layer."""

from collections.abc import Iterator

from gemm_tuner.acl.mlgo.ask import ask
from gemm_tuner.acl.mlgo.trees import MAX_NODES, Mlgo
from gemm_tuner.acl.operators import Answers, decision, declining, failure
from gemm_tuner.export.answers import config_under, settle
from gemm_tuner.export.plan import as_acl_sees
from gemm_tuner.export.summary import ExportedLayer, Reason
from gemm_tuner.export.trees import Merged
from gemm_tuner.export.wishes import Wish, WishList, by_shape
from gemm_tuner.problem.errors import TunerError

_FULL = 0.9  # of ACL's limit: an export that ran out of room stops a little short of it


def read_back(mlgo: Mlgo, wish_list: WishList, merged: Merged) -> dict[Wish, ExportedLayer]:
    """Raises unless the parsed file gives each layer what was planned, and passes `query`."""
    layers, gpu = [wish.layer for wish in wish_list.wishes], wish_list.gpu
    shapes = as_acl_sees([layer.shape for layer in layers])
    parsed = (
        x.completed(wish_list.data_type) for x in ask(mlgo, [gpu.target] * len(layers), layers)
    )
    outcomes = {}
    rows = zip(wish_list.wishes, shapes, parsed, merged.plan.answers(shapes), strict=True)
    for wish, shape, answers, planned in rows:
        if fault := failure(answers, wish.layer, gpu) or "not as planned" * (answers != planned):
            raise TunerError(
                f"the new file failed its check on {wish.layer.shape} {wish_list.data_type} "
                f"({fault}), so nothing was written"
            )
        if not wish.config:
            continue
        runs = config_under(answers, wish)
        if wish.is_claimed and runs == wish.config:
            reason = Reason.CLAIMED
        elif shape in merged.dropped:
            reason = Reason.NO_ROOM
        else:
            reason = _why_unclaimed(wish, answers, merged.asked[wish_list][shape])
        decided_by = decision(answers, wish.layer, gpu).decided_by
        outcomes[wish] = ExportedLayer(
            gpu.target, wish.layer, wish.config, runs, decided_by, reason
        )
    return outcomes


def layers_under(mlgo: Mlgo | None, wish_list: WishList) -> Iterator[ExportedLayer]:
    """What a file that was written earlier does with each measured layer, or a new one would."""
    target, data_type = wish_list.gpu.target, wish_list.data_type
    groups = list(by_shape(wish_list.wishes).values())
    if mlgo is None:
        answered = [settle(declining(data_type), wishes) for wishes in groups]
    else:
        asked = ask(mlgo, [target] * len(groups), [wishes[0].layer for wishes in groups])
        answered = [each.completed(data_type) for each in asked]
    is_full = any(len(tree.values) > _FULL * MAX_NODES for tree in (mlgo or {}).values())
    for wishes, answers in zip(groups, answered, strict=True):
        for wish in wishes:
            if not wish.config:
                continue
            runs = config_under(answers, wish)
            is_claimed = wish.is_claimed and runs == wish.config
            reason = Reason.CLAIMED if is_claimed else _why_unclaimed(wish, answers, answers)
            if reason is Reason.SHARED_SHAPE and len(wishes) == 1:
                reason = Reason.NO_ROOM if is_full else Reason.ABSENT
            decided_by = decision(answers, wish.layer, wish.gpu).decided_by
            yield ExportedLayer(target, wish.layer, wish.config, runs, decided_by, reason)


def _why_unclaimed(wish: Wish, answers: Answers, asked: Answers) -> Reason:
    if not wish.acls:
        return Reason.MMUL
    if config_under(answers, wish) != config_under(asked, wish):
        return Reason.OVERRULED
    if not wish.is_claimed:
        return Reason.NO_FASTER if wish.is_decided else Reason.UNSETTLED
    alone = settle(declining(wish.layer.data_type), [wish])
    return Reason.SHARED_SHAPE if config_under(alone, wish) == wish.config else Reason.UNREACHABLE
