"""A model's general trees, as the flat lists that the page's script unfolds."""

from collections import Counter
from dataclasses import dataclass
from heapq import heappop, heappush

from gemm_tuner.acl.features import FEATURES
from gemm_tuner.heuristic.model import Heuristic, Model
from gemm_tuner.heuristic.text import threshold_text
from gemm_tuner.heuristic.tree import Branch
from gemm_tuner.problem.experiment import Config

OPEN_BRANCHES = 7  # about a screenful
MEANINGS = {
    "m": "the rows of the output",
    "n": "the columns of the output",
    "k": "the products that are summed for each output value",
    "b": "the batches",
    "r_mn": "m ÷ n: above 1, the output is taller than it is wide",
    "r_mk": "m ÷ k: above 1, the left matrix is taller than it is wide",
    "r_nk": "n ÷ k: above 1, the right matrix is wider than it is tall",
    "r_mnk": "m × k ÷ n: the size of the left matrix for each column of the output",
    "workload": "m × n × b ÷ 20: the size of the output, so how much can run side by side",
}


@dataclass(frozen=True)
class TreeView:
    data_type: str
    leaves: int
    depth: int
    meanings: dict[str, str]  # of the features that it tests
    nodes: list[dict[str, object]]
    open: list[int]  # the branches that most measured shapes pass


def tree_views(model: Model) -> list[TreeView]:
    """A tree without a branch has nothing to show."""
    return [_view(kind, each) for kind, each in model.heuristics.items() if each.tree.nodes[1:]]


def _view(data_type: str, heuristic: Heuristic) -> TreeView:
    tree = heuristic.tree
    ends = Counter(tree.leaves_of([shape for shape, _ in heuristic.leaves]).tolist())
    answers: dict[int, Counter[Config | None]] = {}  # to the measured shapes that pass each node
    nodes: list[dict[str, object]] = []
    for at, node in reversed(list(enumerate(tree.nodes))):
        sides = None
        if isinstance(node, Branch):
            answers[at] = answers[node.below] + answers[node.above]
            sides = [
                (f"{node.feature} {sign} {threshold_text(node)}", child)
                for sign, child in (("≤", node.below), (">", node.above))
            ]
        else:
            answers[at] = Counter({node.config: ends[at]})
        usual = max(answers[at], key=answers[at].__getitem__, default=None)
        nodes.append(
            {"shapes": answers[at].total(), "config": usual and str(usual), "sides": sides}
        )
    opened: list[int] = []
    frontier = [(0, 0)]
    while frontier and len(opened) < OPEN_BRANCHES:
        _, at = heappop(frontier)
        if isinstance(node := tree.nodes[at], Branch):
            opened.append(at)
            for child in (node.below, node.above):
                heappush(frontier, (-answers[child].total(), child))
    tested = {node.feature for node in tree.nodes if isinstance(node, Branch)}
    meanings = {feature: MEANINGS[feature] for feature in FEATURES if feature in tested}
    return TreeView(data_type, tree.leaf_count, tree.depth, meanings, nodes[::-1], opened)
