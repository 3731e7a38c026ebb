"""The tree for shapes that were not measured.

A forest generalises better than one tree, but ACL takes only a tree. So the forest is asked about
many made-up shapes, and a large tree is fitted to its answers.
"""

import numpy as np
from numpy.typing import NDArray

from gemm_tuner.heuristic.losses import Losses
from gemm_tuner.heuristic.prediction import ask_forest, ask_neighbours
from gemm_tuner.heuristic.splitting import closeness, fit_tree
from gemm_tuner.heuristic.synthetic import synthetic_shapes
from gemm_tuner.heuristic.tree import LEAVE_TO_ACL, Tree
from gemm_tuner.problem.features import Floats

SHORTLIST = 32
SYNTHETIC_SHAPES = 24_000
SYNTHETIC_FOR_A_LAYER = 400
ACCEPTED_LOSS = 5e-6  # what one leaf may add to the mean loss
QUICK_COARSENESS = 8


def general_tree(losses: Losses, *, images: bool, quick: bool = False) -> Tree:
    """Takes losses that have been completed."""
    allowed = [images or not config.export_image for config in losses.configs]
    losses = losses.of_configs(np.flatnonzero(allowed))
    if not losses.values.size:
        return LEAVE_TO_ACL
    values = losses.values - losses.values.min(axis=1, keepdims=True)
    shortlist = _shortlist(values)
    configs, values = [losses.configs[at] for at in shortlist.tolist()], values[:, shortlist]
    coarseness = QUICK_COARSENESS if quick else 1
    count = min(SYNTHETIC_SHAPES // coarseness, SYNTHETIC_FOR_A_LAYER * len(values))
    shapes = synthetic_shapes(losses.shapes, count)
    predicted = (ask_neighbours if quick else ask_forest)(losses.shapes, values, shapes)
    return fit_tree(shapes, predicted, configs, ACCEPTED_LOSS * coarseness * count)


def _shortlist(values: Floats) -> NDArray[np.intp]:
    """Each layer shares one vote among its fast configs, so a rare kind of layer is heard too."""
    votes = closeness(values)
    votes = (votes / votes.sum(axis=1, keepdims=True)).sum(axis=0)
    return np.sort(np.argsort(-votes, kind="stable")[:SHORTLIST])
