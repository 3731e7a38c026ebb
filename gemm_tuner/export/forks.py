"""Editing a tree whose leaves hold all four answers, and splitting it into ACL's four trees."""

from collections.abc import Callable
from operator import ge, le

from gemm_tuner.acl.features import FEATURES, feature_matrix
from gemm_tuner.acl.mlgo.trees import Value
from gemm_tuner.acl.mlgo.write import Fork
from gemm_tuner.acl.operators import Answers
from gemm_tuner.heuristic.boxes import Box, cut_above
from gemm_tuner.problem.experiment import Shape

AnswerTree = Fork[Answers] | Answers


def fork(
    box: Box,
    feature: str,
    threshold: float,
    below: Callable[[Box], AnswerTree],
    above: Callable[[Box], AnswerTree],
) -> AnswerTree:
    """A branch, or only one side of it where no shape in the box takes the other."""
    if feature not in Shape._fields:
        return Fork(feature, threshold, below(box), above(box))
    axis, cut = Shape._fields.index(feature), cut_above(threshold)
    if box.high[axis] <= cut:
        return below(box)
    if box.low[axis] >= cut:
        return above(box)
    lower, upper = box.cut(axis, cut)
    return Fork(feature, threshold, below(lower), above(upper))


def within(box: Box, limits: Box, inside: Answers, outside: Answers) -> AnswerTree:
    """Answers `inside` for the shapes of the box that keep to the limits."""
    if any(map(ge, limits.low, box.high)) or any(map(le, limits.high, box.low)):
        return outside
    for axis, face in limits.faces_within(box):
        sides = (within(side, limits, inside, outside) for side in box.cut(axis, face))
        return Fork(Shape._fields[axis], face, *sides)
    return inside


def answers_for(plan: AnswerTree, features: list[float]) -> Answers:
    while isinstance(plan, Fork):
        is_below = features[FEATURES.index(plan.feature)] <= plan.threshold
        plan = plan.below if is_below else plan.above
    return plan


def pin(plan: AnswerTree, shape: Shape, answers: Answers) -> AnswerTree:
    """Changes the answers of this one shape."""
    features = feature_matrix([shape])[0].tolist()

    def edit(node: AnswerTree, box: Box) -> AnswerTree:
        if not isinstance(node, Fork):
            return within(box, Box.around(shape), answers, node)
        feature, threshold, below, above = node
        if features[FEATURES.index(feature)] <= threshold:
            return fork(box, feature, threshold, lambda box: edit(below, box), lambda _: above)
        return fork(box, feature, threshold, lambda _: below, lambda box: edit(above, box))

    return edit(plan, Box())


def project(plan: AnswerTree, index: int) -> Fork[Value] | Value:
    """The tree for one field of `Answers`, without the branches that do not change it."""
    if not isinstance(plan, Fork):
        value = plan[index]
        assert value is not None
        return value
    below, above = project(plan.below, index), project(plan.above, index)
    return below if below == above else Fork(plan.feature, plan.threshold, below, above)
