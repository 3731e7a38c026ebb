"""A model's general trees, as the flat lists that the page's script unfolds."""

from collections import Counter
from dataclasses import dataclass
from heapq import heappop, heappush

from gemm_tuner.heuristic.model import Heuristic, Model
from gemm_tuner.heuristic.text import threshold_text
from gemm_tuner.heuristic.tree import Branch
from gemm_tuner.problem.experiment import Config

OPEN_BRANCHES = 7  # about a screenful


@dataclass(frozen=True)
class TreeView:
    data_type: str
    leaves: int
    depth: int
    nodes: list[dict[str, object]]
    open: list[int]  # the branches that most measured shapes pass


def tree_views(model: Model) -> list[TreeView]:
    return [_view(data_type, heuristic) for data_type, heuristic in model.heuristics.items()]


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
    return TreeView(data_type, tree.leaf_count, tree.depth, nodes[::-1], opened)
