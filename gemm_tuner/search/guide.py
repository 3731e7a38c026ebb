"""What a prior expects of each candidate: how far it is behind its layer's best.

The search's own model then learns how far to believe that, so a misleading prior does little harm.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from gemm_tuner.heuristic.distance import distances, positions
from gemm_tuner.problem.experiment import Config, Layer
from gemm_tuner.problem.features import FeatureGroup, Flags, Floats32, Indices, describe
from gemm_tuner.search.covariance import CovarianceLearner, Points
from gemm_tuner.search.predictor import LEARNING_SAMPLE, LocalFit, squeezed
from gemm_tuner.search.prior import Lesson
from gemm_tuner.search.space import Space

LEAST_LESSONS = 3
NEAREST = 12  # lessons for each layer
MOST_EXAMPLES = 40_000
CELL = 300  # examples in one fit
STEPS = 24
FAR = 1.0  # at this distance from the nearest lesson, little of the guide is left


def guide(space: Space, prior: Sequence[Lesson], seed: int) -> Floats32 | None:
    """None if the prior has too little to say about such layers."""
    lessons = _nearest(space, prior)
    if len(lessons) < LEAST_LESSONS:
        return None
    ids: dict[Config, int] = {config: number for number, config in enumerate(space.configs)}
    config_of = [ids.setdefault(config, len(ids)) for each in lessons for config in each.configs]
    layers = [*space.layers, *(each.layer for each in lessons)]
    layer_of = np.arange(len(space.layers), len(layers)).repeat([len(x.configs) for x in lessons])
    features = describe(
        layers,
        list(ids),
        np.append(space.layer_of, layer_of),
        np.append(space.config_of, config_of),
        in_detail=True,
    )
    points, targets = Points.of(features), np.zeros(len(features.values))
    is_example = np.arange(len(targets)) >= len(space)
    targets[is_example] = squeezed(np.concatenate([each.behind for each in lessons]))
    # Lessons hold each config on many layers, so here a fit takes a few configs on all of them.
    sites = features.values[:, features.kinds == FeatureGroup.CONFIG]
    cells = [
        (cell[is_example[cell]], cell[~is_example[cell]])
        for cell in _cells(np.arange(len(targets)), sites, is_example)
    ]
    learner, rng = CovarianceLearner(features.kinds), np.random.default_rng(seed)
    for number in rng.integers(len(cells), size=STEPS):
        sample = rng.permutation(cells[number][0])[:LEARNING_SAMPLE]
        learner.step(points.at(sample), targets[sample], len(sample) / is_example.sum())
    expected, covariance = np.zeros(len(space), np.float32), learner.covariance
    for examples, asked in cells:
        if len(asked):
            examples = examples[: 2 * CELL]
            fit = LocalFit(covariance, points.at(examples), targets[examples])
            expected[asked] = fit.means(points.at(asked))
    apart = distances(_positions(space.layers), _positions(lessons)).min(axis=1)
    return np.asarray(expected * np.exp(-((apart / FAR) ** 2))[space.layer_of])


def _nearest(space: Space, prior: Sequence[Lesson]) -> list[Lesson]:
    """Each layer's nearest lessons of its data type, then each one's next nearest, and so on."""
    types = {layer.data_type for layer in space.layers}
    lessons = [each for each in prior if len(each.configs) > 1 and each.data_type in types]
    if not lessons:
        return []
    apart = distances(_positions(space.layers), _positions(lessons))
    apart += 1e3 * np.not_equal.outer(
        *(np.array([x.data_type.size_bytes for x in each]) for each in (space.layers, lessons))
    )
    order = np.argsort(apart, axis=1, kind="stable")[:, :NEAREST].T.ravel()
    ranked = [lessons[number] for number in dict.fromkeys(order.tolist())]
    return ranked[: np.cumsum([len(each.configs) for each in ranked]).searchsorted(MOST_EXAMPLES)]


def _positions(layers: Sequence[Layer] | Sequence[Lesson]) -> Floats32:
    return positions(np.array([each.shape for each in layers]))


def _cells(members: Indices, sites: Floats32, is_example: Flags) -> Iterator[Indices]:
    """Cuts across the configs' widest direction, until the examples on each side suit one fit."""
    examples = sites[members[is_example[members]]]
    if len(examples) <= CELL or not np.ptp(examples, axis=0).any():
        yield members
        return
    axis = examples.var(axis=0).argmax()
    is_low = sites[members, axis] <= examples[:, axis].mean(dtype=float)
    for side in is_low, ~is_low:
        yield from _cells(members[side], sites, is_example)
