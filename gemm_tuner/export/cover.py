"""The answers for shapes that were not measured."""

from gemm_tuner.acl.defaults import sole_strategy
from gemm_tuner.acl.mlgo.write import Fork, Node
from gemm_tuner.acl.operators import RHS_ONLY, declining
from gemm_tuner.acl.targets import Gpu
from gemm_tuner.export.answers import answers_to_run
from gemm_tuner.export.plan import TreePlan, leaves_of
from gemm_tuner.export.regions import TooLarge
from gemm_tuner.export.wishes import WishList
from gemm_tuner.heuristic.boxes import cut_above
from gemm_tuner.heuristic.cover import Cover
from gemm_tuner.heuristic.routing import near_tree
from gemm_tuner.heuristic.tree import Branch
from gemm_tuner.problem.experiment import Config, DataType


def cover_plan(wish_list: WishList, cover: Cover) -> TreePlan:
    """Empty if the model beats ACL nowhere, for then nothing suggests that its tree would."""
    data_type, general = wish_list.data_type, wish_list.heuristic.tree
    claimed = [wish.layer.shape for wish in wish_list.wishes if wish.is_claimed]
    if cover is Cover.MEASURED or not claimed:
        return TreePlan.empty(data_type)
    if not (tree := general if cover is Cover.ALL else near_tree(general, claimed)):
        raise TooLarge
    leaves = {x: unmeasured_leaves(x, data_type, wish_list.gpu) for x in (None, *tree.configs)}
    built: dict[int, tuple[Node, ...]] = {}
    for at, node in reversed(list(enumerate(tree.nodes))):
        if isinstance(node, Branch):
            sides = zip(built.pop(node.below), built.pop(node.above), strict=True)
            built[at] = tuple(_fork(node.feature, node.threshold, *pair) for pair in sides)
        else:
            built[at] = leaves[node.config]
    return TreePlan(data_type, built[0], {})


def unmeasured_leaves(config: Config | None, data_type: DataType, gpu: Gpu) -> tuple[Node, ...]:
    answers, blank = answers_to_run(config, data_type), declining(data_type)
    # Every 8-bit layer obeys a type leaf, even one that must then reshape its RHS on each run.
    would_reshape = answers.strategy is RHS_ONLY and not data_type.is_float
    if would_reshape or answers.strategy is sole_strategy(data_type, gpu):
        answers = answers._replace(strategy=blank.strategy)
    if answers.strategy is blank.strategy or not gpu.has_mmul(data_type):
        return leaves_of(answers)
    # A type leaf would turn MMUL off, and no branch can test K % 4.
    sides = zip(leaves_of(answers), leaves_of(blank), strict=True)
    return tuple(_fork("m", cut_above(gpu.mmul_above_m(data_type)), *pair) for pair in sides)


def _fork(feature: str, threshold: float, below: Node, above: Node) -> Node:
    is_needless = not isinstance(below, Fork) and below == above
    return below if is_needless else Fork(feature, threshold, below, above)
