"""Cross-validation: the time lost on shapes that a method has not seen."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemm_tuner.acl.features import feature_matrix
from gemm_tuner.heuristic.completion import complete
from gemm_tuner.heuristic.generalise import general_tree
from gemm_tuner.heuristic.losses import Losses
from gemm_tuner.heuristic.reach import is_near
from gemm_tuner.problem.experiment import Layer, Shape
from gemm_tuner.problem.features import Floats
from gemm_tuner.results.time_lost import time_lost

FOLDS = 5
TREE_ALL, TREE_NEAR = "tree, --cover all", "tree, --cover near"
CLASSIFIER, BEST_SINGLE = "plain classifier", "best single config"


class Score(NamedTuple):
    """Lost time is the geometric mean of chosen over best time, minus one, weighted by count."""

    method: str
    layers: int  # those that the method answered for
    lost: float
    worst: float  # the largest ratio
    worst_shape: Shape
    estimated: int  # answers that were never measured on their layer, and score by an estimate


class Evaluation(NamedTuple):
    folds: int
    by_network: bool  # else folds hold whole shapes
    scores: tuple[Score, ...]


def cross_validate(losses: Losses) -> Evaluation | None:
    """None if there are too few shapes to hold one out."""
    fold_of, by_network = assign_folds(losses.layers)
    if not losses.values.size or not fold_of.any():
        return None
    methods = (TREE_ALL, TREE_NEAR, CLASSIFIER, BEST_SINGLE)
    answers = {method: np.full(len(fold_of), -1) for method in methods}
    for fold in range(fold_of.max() + 1):
        held_out = fold_of == fold
        seen = losses.of_layers(np.flatnonzero(~held_out))
        for method, columns in _answer(seen, losses.shapes[held_out]).items():
            answers[method][held_out] = columns
    truth = np.maximum(complete(losses, caution=0).values, 0)
    scores = [_score(losses, truth, *pair) for pair in answers.items() if pair[1].max() >= 0]
    return Evaluation(int(fold_of.max()) + 1, by_network, tuple(scores))


def assign_folds(layers: Sequence[Layer]) -> tuple[NDArray[np.intp], bool]:
    """Deals out whole networks if there are several, else whole shapes, to even out the folds."""
    network_of = {layer.shape: layer.network for layer in layers}
    by_network = len(set(network_of.values())) > 1
    groups: dict[str | Shape, list[int]] = defaultdict(list)
    for number, layer in enumerate(layers):
        groups[network_of[layer.shape] if by_network else layer.shape].append(number)
    fold_of, sizes = np.zeros(len(layers), dtype=np.intp), np.zeros(FOLDS)
    for members in sorted(groups.values(), key=len, reverse=True):
        fold_of[members] = fold = sizes.argmin()
        sizes[fold] += len(members)
    return fold_of, by_network


def _answer(seen: Losses, shapes: NDArray[np.int64]) -> dict[str, NDArray[np.intp]]:
    """Each method's column for each shape; -1 where it leaves the shape to ACL."""
    from sklearn.tree import DecisionTreeClassifier

    completed = complete(seen)
    column_of = {None: -1} | {config: column for column, config in enumerate(seen.configs)}

    tree = np.array([column_of[each] for each in general_tree(completed).choose(shapes)])
    classifier = DecisionTreeClassifier(random_state=0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # that most shapes have a winner of their own
        winners = np.nan_to_num(seen.values, nan=np.inf).argmin(axis=1)
        classifier.fit(feature_matrix(seen.shapes), winners)
    single = (_counts(seen.layers) @ completed.values).argmin()
    return {
        TREE_ALL: tree,
        TREE_NEAR: np.where(is_near(shapes, seen.shapes), tree, -1),
        CLASSIFIER: classifier.predict(feature_matrix(shapes)),
        BEST_SINGLE: np.full(len(shapes), single),
    }


def _score(losses: Losses, truth: Floats, method: str, columns: NDArray[np.intp]) -> Score:
    layers = np.flatnonzero(columns >= 0)
    lost = truth[layers, columns[layers]]
    return Score(
        method,
        len(layers),
        time_lost(np.exp(lost), _counts(losses.layers)[layers]),
        float(np.exp(lost.max())),
        losses.layers[layers[lost.argmax()]].shape,
        int(np.isnan(losses.values[layers, columns[layers]]).sum()),
    )


def _counts(layers: Sequence[Layer]) -> Floats:
    return np.array([layer.count for layer in layers], dtype=float)
