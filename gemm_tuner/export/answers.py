"""The four answers that make ACL run a config, and that harm no other layer of the shape."""

from collections.abc import Sequence
from functools import cache
from itertools import product
from operator import ne

from gemm_tuner.acl.mlgo.trees import KINDS
from gemm_tuner.acl.operators import (
    DECLINED,
    NATIVE,
    RHS_ONLY,
    Answers,
    config_that_runs,
    deciding_trees,
    decision,
    declining,
    failure,
    ignored_strategy,
)
from gemm_tuner.export.wishes import Wish
from gemm_tuner.problem.experiment import Config, DataType
from gemm_tuner.problem.rules import invalid_reason


@cache
def answers_to_run(config: Config | None, data_type: DataType) -> Answers:
    """The other trees decline, for layers of this shape that ACL gives another strategy."""
    if config is None or invalid_reason(config, data_type):
        return declining(data_type)
    if config.strategy is NATIVE and data_type.is_float:
        # A layer with a constant RHS obeys this leaf too. With these flags its reshaped RHS is the
        # plain matrix, so that it runs as much like the measured kernel as it can.
        leaf = config._replace(strategy=RHS_ONLY, h0=0, interleave_rhs=1, transpose_rhs=0)
        return declining(data_type)._replace(reshaped_rhs_only=leaf)
    if config.strategy is ignored_strategy(data_type):
        return declining(data_type)
    configs = {**DECLINED, config.strategy: config}
    return Answers(config.strategy, *configs.values())


def config_under(answers: Answers, wish: Wish) -> Config | None:
    result = decision(answers, wish.layer, wish.gpu)
    if not result.config and wish.acls and result.strategy is wish.acls.strategy:
        return wish.acls  # spares looking it up again
    return config_that_runs(result, wish.layer, wish.gpu)


def harms(answers: Answers, wish: Wish) -> bool:
    """Whether the layer fails, or has to reshape an RHS that changes on every run.

    A float layer escapes the type leaf only if its tensor is marked as changing. A caller who
    merely turns `reshape_b_only_on_first_run` off does not.
    """
    layer = wish.layer
    reshapes = answers.strategy not in (NATIVE, ignored_strategy(layer.data_type))
    return (reshapes and not layer.variant.constant_rhs) or bool(failure(answers, layer, wish.gpu))


def settle(older: Answers, wishes: Sequence[Wish]) -> Answers:
    """The answers that serve the layers of one shape best, since the trees cannot tell them apart.

    Each layer runs a config that it accepts or, if it is undecided, the one that it had. Within
    that, the layers that take the longest get their winner.
    """
    blank = declining(wishes[0].layer.data_type)
    undecided = {wish: config_under(older, wish) for wish in wishes if not wish.is_decided}
    claims = [wish for wish in wishes if wish.is_claimed]

    def cost(answers: Answers) -> tuple[int, float, int]:
        runs = {wish: config_under(answers, wish) for wish in wishes}
        changed = [x for x in wishes if x not in undecided or runs[x] != undecided[x]]
        return (
            sum(harms(answers, x) for x in wishes) + sum(not x.accepts(runs[x]) for x in changed),
            sum(x.worth_us + 1e-9 for x in claims if runs[x] != x.config),
            sum(x in undecided for x in changed),
        )

    # Older answers stay in the trees that no decided layer reads: other layers may need them.
    # So does one that gives "ACL's choice", since the tuner CSV may have had it from that file.
    decided = (wish for wish in wishes if wish.is_decided)
    outdated = [x for x in decided if x.is_claimed or config_under(older, x) != x.acls]
    read = {tree for x in outdated for tree in deciding_trees(older, x.layer, x.gpu)}
    rows = zip(KINDS.values(), blank, older, strict=True)
    start = Answers._make(declined if tree in read else kept for tree, declined, kept in rows)
    configs = [wish.winner.config for wish in claims if wish.winner]
    if len(wishes) > 1:  # where one layer's leaf is ACL's own config, another may share it
        configs += (wish.acls for wish in wishes if wish.acls)
    wanted = (answers_to_run(config, wishes[0].layer.data_type) for config in configs)
    fields = (dict.fromkeys(field) for field in zip(start, blank, older, *wanted, strict=True))
    # The fewest changes come first, so the type stays with ACL wherever ACL picks ours anyway.
    options = sorted(map(Answers._make, product(*fields)), key=lambda x: sum(map(ne, x, start)))
    costs = {}
    for answers in options:
        costs[answers] = cost(answers)
        if not any(costs[answers]):
            return answers
    return min(costs, key=costs.__getitem__)
