"""Turns a routing tree, whose leaves name one config, into the answers that make ACL run it."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import product
from math import inf, isqrt
from random import Random
from typing import NamedTuple

from gemm_tuner.acl.defaults import MMUL_ABOVE_M, runs_mmul
from gemm_tuner.acl.features import feature_matrix
from gemm_tuner.acl.operators import (
    DECLINED,
    NATIVE,
    RHS_ONLY,
    Answers,
    Decider,
    Decision,
    decision,
    ignored_strategy,
)
from gemm_tuner.acl.targets import Gpu
from gemm_tuner.export.forks import AnswerTree, answers_for, fork, pin, within
from gemm_tuner.heuristic.boxes import Box, cut_above
from gemm_tuner.heuristic.tree import Branch, Tree
from gemm_tuner.problem.experiment import Config, DataType, Layer, Shape
from gemm_tuner.problem.rules import invalid_reason

_SMALLEST_IMAGE_LIMIT = 8192  # what OpenCL 1.2 guarantees, for a device whose limits are unknown
_IMAGE_BATCH_STEPS = (1, 16, 256)


class Wish(NamedTuple):
    layer: Layer
    config: Config | None  # clamped; None for a layer with no result, which must merely still run
    time_us: float = 0.0

    def is_met(self, result: Decision) -> bool:
        left_to_acl = result.decided_by is Decider.ACL
        return self.config == (self.layer.default_config if left_to_acl else result.config)


def answer_tree(tree: Tree, data_type: DataType, gpu: Gpu, wishes: Sequence[Wish]) -> AnswerTree:
    plan = _translate(tree, data_type, gpu)
    by_shape: dict[Shape, list[Wish]] = defaultdict(list)
    for wish in wishes:
        by_shape[wish.layer.shape].append(wish)
    pins = []
    for shape, features in zip(by_shape, feature_matrix(list(by_shape)).tolist(), strict=True):
        routed = answers_for(plan, features)
        if (settled := _settle(routed, by_shape[shape], gpu)) != routed:
            pins.append((shape, settled))
    Random(0).shuffle(pins)  # sorted shapes that share a leaf would grow one long chain
    for shape, answers in pins:
        plan = pin(plan, shape, answers)
    return plan


@cache
def answers_to_run(config: Config | None, data_type: DataType) -> Answers:
    """The other trees decline, for layers of this shape that ACL gives another strategy."""
    declining = Answers(ignored_strategy(data_type), *DECLINED.values())
    if config is None or invalid_reason(config, data_type):
        return declining
    if config.strategy is NATIVE and data_type.is_float:
        # A layer with a constant RHS obeys this leaf too. With these flags its reshaped RHS is the
        # plain matrix, so that it runs as much like the measured kernel as it can.
        leaf = config._replace(strategy=RHS_ONLY, h0=0, interleave_rhs=1, transpose_rhs=0)
        return declining._replace(reshaped_rhs_only=leaf)
    if config.strategy is ignored_strategy(data_type):
        return declining
    configs = {**DECLINED, config.strategy: config}
    return Answers(config.strategy, *configs.values())


def _translate(tree: Tree, data_type: DataType, gpu: Gpu) -> AnswerTree:
    declining, has_mmul = answers_to_run(None, data_type), gpu.has_mmul(data_type)

    def visit(index: int, box: Box) -> AnswerTree:
        if isinstance(node := tree.nodes[index], Branch):
            sides = (lambda box: visit(node.below, box)), (lambda box: visit(node.above, box))
            return fork(box, node.feature, node.threshold, *sides)
        config, answers = node.config, answers_to_run(node.config, data_type)

        def guarded(box: Box, answers: Answers = answers) -> AnswerTree:
            if config and config.export_image and answers != declining:
                return _where_image_fits(box, config, gpu, answers, declining)
            return answers

        if not has_mmul or answers.strategy is declining.strategy:
            return guarded(box)
        # No branch can test K % 4. So ACL picks between MMUL and rhs-only, which reads our leaf.
        deferring = declining._replace(reshaped_rhs_only=answers.reshaped_rhs_only)
        return fork(box, "m", cut_above(MMUL_ABOVE_M), guarded, lambda b: guarded(b, deferring))

    return visit(0, Box())


def _where_image_fits(
    box: Box, config: Config, gpu: Gpu, inside: Answers, outside: Answers
) -> AnswerTree:
    """Limits on n, k and b that keep the reshaped RHS within the device's largest image."""
    if box.holds_one_shape:
        return inside  # a measured shape, which has run
    device = gpu.device
    width = 4 * ((device and device.image_max_width) or _SMALLEST_IMAGE_LIMIT)
    height = (device and device.image_max_height) or _SMALLEST_IMAGE_LIMIT
    # A row of the image holds `columns` of the RHS over all of K. With h0 = 0 that is all of N.
    columns = config.n0 * config.h0 or max(config.n0, int(min(box.high[1], isqrt(width))))
    k = width // columns // config.k0 * config.k0

    def steps(box: Box, batches: Sequence[int]) -> AnswerTree:
        if not batches or not k:
            return outside
        n = height // batches[0] * columns if config.h0 else columns
        limits = Box(high=(inf, cut_above(n), cut_above(k), inf, inf))
        return fork(
            box,
            "b",
            cut_above(batches[0]),
            lambda box: within(box, limits, inside, outside),
            lambda box: steps(box, batches[1:]),
        )

    return steps(box, _IMAGE_BATCH_STEPS)


def _is_misled(wish: Wish, result: Decision) -> bool:
    """Whether a layer that does not get its winner would be better off with ACL's own choice."""
    if not wish.layer.variant.constant_rhs and result.strategy is not NATIVE:
        return True  # a type leaf makes it reshape its RHS on every run
    return bool(wish.config and result.config)


def _settle(routed: Answers, wishes: list[Wish], gpu: Gpu) -> Answers:
    """The answers that serve the layers of one shape best, since the trees cannot tell them apart.

    No layer may fail. After that, the layers that take the longest get their way.
    """

    def score(answers: Answers) -> tuple[int, float, int]:
        results = [(wish, decision(answers, wish.layer, gpu)) for wish in wishes]
        unmet = [(wish, result) for wish, result in results if not wish.is_met(result)]
        return (
            sum(result.decided_by is Decider.ERROR for _, result in results),
            sum(wish.time_us * wish.layer.count + 1e-9 for wish, _ in unmet if wish.config),
            sum(_is_misled(wish, result) for wish, result in unmet),
        )

    data_type = wishes[0].layer.data_type
    wishes = [w._replace(config=None) if runs_mmul(w.layer, gpu) else w for w in wishes]
    if not any(score(routed)):
        return routed
    wanted = [answers_to_run(config, data_type) for config in (*(w.config for w in wishes), None)]
    options = (dict.fromkeys(field) for field in zip(routed, *wanted, strict=True))
    return min(map(Answers._make, product(*options)), key=score)
