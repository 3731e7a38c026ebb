"""The tree for shapes that were not measured.

A smooth model generalises better than a tree, but ACL takes only a tree. So the model is asked
about many made-up shapes, and a large tree is fitted to its answers.
"""

import numpy as np
from numpy.typing import NDArray

from gemm_tuner.heuristic.distance import ALIGNMENT, distances, positions
from gemm_tuner.heuristic.losses import UNUSABLE, Losses
from gemm_tuner.heuristic.prediction import predict
from gemm_tuner.heuristic.splitting import closeness, fit_tree
from gemm_tuner.heuristic.synthetic import synthetic_shapes
from gemm_tuner.heuristic.tree import LEAVE_TO_ACL, Tree
from gemm_tuner.problem.features import Floats

SHORTLIST = 64
SYNTHETIC_SHAPES = 24_000
SYNTHETIC_FOR_A_LAYER = 300
ACCEPTED_LOSS = 6e-6  # what one leaf may add to the mean loss
BESIDE = 0.8  # a distance: about an octave of M or N
FAST = 0.1  # a loss


def general_tree(losses: Losses) -> Tree:
    """Takes completed losses. No leaf uses an image, which ACL would refuse for some layers."""
    allowed = [not config.export_image for config in losses.configs]
    losses = losses.of_configs(np.flatnonzero(allowed))
    if not losses.values.size:
        return LEAVE_TO_ACL
    values = losses.values - losses.values.min(axis=1, keepdims=True)
    shortlist = _shortlist(values)
    configs, values = [losses.configs[at] for at in shortlist.tolist()], values[:, shortlist]
    count = min(SYNTHETIC_SHAPES, SYNTHETIC_FOR_A_LAYER * len(values))
    shapes = synthetic_shapes(losses.shapes, count)
    predicted = predict(losses.shapes, values, shapes)
    predicted += _collapses(losses.shapes, values)
    return fit_tree(shapes, predicted, configs, ACCEPTED_LOSS * count)


def _collapses(shapes: NDArray[np.int64], values: Floats) -> Floats:
    """Each config's mean slowdown from collapsing right beside shapes on which it is fast.

    No branch can steer around that, and a logarithm makes too little of it.
    """
    places = positions(shapes)[:ALIGNMENT]
    is_fast_beside = (distances(places, places) < BESIDE) @ (values < FAST)
    collapsed = (values > UNUSABLE) & is_fast_beside
    is_habit = collapsed.sum(axis=0) > 1  # once may be a disturbance
    return np.asarray((np.exp(values) * collapsed).mean(axis=0) * is_habit)


def _shortlist(values: Floats) -> NDArray[np.intp]:
    """Each layer shares one vote among its fast configs, so a rare kind of layer is heard too."""
    votes = closeness(values)
    votes = (votes / votes.sum(axis=1, keepdims=True)).sum(axis=0)
    return np.sort(np.argsort(-votes, kind="stable")[:SHORTLIST])
