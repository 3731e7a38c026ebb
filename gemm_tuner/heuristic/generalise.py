"""The tree for shapes that were not measured.

A forest generalises better than one tree, but ACL takes only a tree. So the forest is asked about
many made-up shapes, and a large tree is fitted to its answers.
"""

import numpy as np
from numpy.typing import NDArray

from gemm_tuner.heuristic.completion import complete, complete_quickly
from gemm_tuner.heuristic.forest import predict_losses
from gemm_tuner.heuristic.losses import Floats, Losses
from gemm_tuner.heuristic.splitting import fit_tree
from gemm_tuner.heuristic.synthetic import synthetic_shapes
from gemm_tuner.heuristic.tree import LEAVE_TO_ACL, Tree

MAX_LAYERS = 2_000  # more would cost time, and the tree could hardly show the difference
SHORTLIST = 32
VOTE_WIDTH = 0.05  # a config this much slower than a layer's best gets a third of its share
SYNTHETIC_SHAPES = 24_000
SYNTHETIC_FOR_A_LAYER = 400
LEAST_GAIN = 2e-6  # of mean loss, for a split
QUICK_LEAST_GAIN = 0.1  # of one layer's loss


def general_tree(losses: Losses, *, images: bool, quick: bool = False) -> Tree:
    allowed = [images or not config.export_image for config in losses.configs]
    losses = losses.of_configs(np.flatnonzero(allowed))
    if not losses.values.size:
        return LEAVE_TO_ACL
    if len(losses.layers) > MAX_LAYERS:
        losses = losses.of_layers(np.linspace(0, len(losses.layers) - 1, MAX_LAYERS).astype(int))
    values = complete_quickly(losses) if quick else complete(losses)
    values = values - values.min(axis=1, keepdims=True)
    shortlist = _shortlist(values)
    configs, values = [losses.configs[at] for at in shortlist.tolist()], values[:, shortlist]
    if quick:
        return fit_tree(losses.shapes, values.astype(np.float32), configs, QUICK_LEAST_GAIN)
    count = min(SYNTHETIC_SHAPES, SYNTHETIC_FOR_A_LAYER * len(values))
    shapes = synthetic_shapes(losses.shapes, count)
    return fit_tree(
        shapes, predict_losses(losses.shapes, values, shapes), configs, LEAST_GAIN * count
    )


def _shortlist(values: Floats) -> NDArray[np.intp]:
    """Each layer shares one vote among its fast configs, so a rare kind of layer is heard too."""
    votes = np.exp(-values / VOTE_WIDTH)
    votes = (votes / votes.sum(axis=1, keepdims=True)).sum(axis=0)
    return np.sort(np.argsort(-votes, kind="stable")[:SHORTLIST])
