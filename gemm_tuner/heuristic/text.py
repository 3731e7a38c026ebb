"""A training, written out for people."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from gemm_tuner.acl.features import FEATURES, feature_matrix
from gemm_tuner.files.text_table import text_table
from gemm_tuner.heuristic.evaluation import Evaluation
from gemm_tuner.heuristic.model import Heuristic
from gemm_tuner.heuristic.train import Training
from gemm_tuner.heuristic.tree import Branch, Leaf

SHOWN_DEPTH = 4


def training_lines(training: Training, depth: int = SHOWN_DEPTH) -> Iterator[str]:
    for data_type, heuristic in training.model.heuristics.items():
        tree = heuristic.tree
        yield f"{data_type} on {training.model.setup.device.name}"
        yield f"Measured layers with a winner: {len(heuristic.winners)}"
        yield f"The tree for other shapes (leaves: {tree.leaf_count}, depth: {tree.depth}):"
        yield ""
        yield from (f"  {line}" for line in outline(heuristic, depth))
        yield ""
        if evaluation := training.evaluations.get(data_type):
            yield from _evaluation_lines(evaluation)
        else:
            yield "There are too few shapes with a winner to cross-validate."
        yield ""


def outline(heuristic: Heuristic, depth: int = SHOWN_DEPTH) -> list[str]:
    """The top of the general tree. A subtree shows its usual answer for the measured shapes."""
    tree = heuristic.tree
    shapes = [shape for shape, _ in heuristic.leaves]
    features, answers = feature_matrix(shapes), tree.choose(shapes)

    def leaves_under(at: int) -> Iterator[Leaf]:
        if isinstance(node := tree.nodes[at], Leaf):
            yield node
        else:
            yield from leaves_under(node.below)
            yield from leaves_under(node.above)

    def summary(at: int, rows: NDArray[np.intp]) -> str:
        leaves = [leaf.config for leaf in leaves_under(at)]
        usual = Counter([answers[row] for row in rows] or leaves).most_common(1)[0][0]
        others = f" and {len(set(leaves)) - 1} more" if len(set(leaves)) > 1 else ""
        return f"{usual or 'left to ACL'}{others}  ({len(rows)} measured)"

    def lines(at: int, rows: NDArray[np.intp], level: int) -> Iterator[str]:
        node = tree.nodes[at]
        assert isinstance(node, Branch)
        is_below = features[rows, FEATURES.index(node.feature)] <= node.threshold
        for sign, child, part in (("<=", node.below, is_below), ("> ", node.above, ~is_below)):
            condition = f"{'|  ' * level}{node.feature} {sign} {threshold_text(node)}"
            if isinstance(tree.nodes[child], Branch) and level + 1 < depth and part.any():
                yield condition
                yield from lines(child, rows[part], level + 1)
            else:
                yield f"{condition}: {summary(child, rows[part])}"

    rows = np.arange(len(shapes))
    return list(lines(0, rows, 0)) if len(tree.nodes) > 1 else [summary(0, rows)]


def threshold_text(branch: Branch) -> str:
    """Sizes are whole, so 64.5 reads as 64."""
    if branch.feature in FEATURES[:4]:
        return str(int(branch.threshold))
    return np.format_float_positional(branch.threshold, 4, fractional=False, trim="-")


def _evaluation_lines(evaluation: Evaluation) -> Iterator[str]:
    held_out = "networks" if evaluation.by_network else "shapes"
    yield f"On unseen shapes ({evaluation.folds}-fold cross-validation, holding out {held_out}):"
    yield ""
    rows = [("", "layers", "time lost", "worst shape")]
    for score in evaluation.scores:
        estimated = f"  ({score.estimated} estimated)" if score.estimated else ""
        worst = f"{score.worst:.2f}× at {score.worst_shape}{estimated}"
        rows.append((score.method, str(score.layers), f"{score.lost:.1%}", worst))
    yield text_table(rows, right=(1, 2), margin=2)
