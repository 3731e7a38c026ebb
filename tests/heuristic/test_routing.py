import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from gemm_tuner.acl.features import FEATURES, feature_matrix
from gemm_tuner.heuristic import routing
from gemm_tuner.heuristic.reach import is_near
from gemm_tuner.heuristic.routing import near_tree
from gemm_tuner.heuristic.splitting import fit_tree
from gemm_tuner.heuristic.tree import Branch
from gemm_tuner.problem.experiment import Shape
from tests.heuristic.tables import TILES


def random_shapes(count, seed=0):
    octaves = np.random.default_rng(seed).uniform(0, [13, 12, 12, 4], (count, 4))
    return np.unique((2**octaves).astype(np.int64), axis=0)


# Random losses make a tree that tests every feature.
_SHAPES = random_shapes(60)
GENERAL = fit_tree(_SHAPES, np.random.default_rng(0).random((len(_SHAPES), 4)), TILES[:4], 0)


def neighbours(shapes):
    steps = np.vstack([np.eye(4, dtype=int), -np.eye(4, dtype=int)])
    beside = (shapes[:, None] + steps).reshape(-1, 4)
    scaled = (shapes * 2 ** np.random.default_rng(0).normal(0, 0.6, (30, *shapes.shape))).round()
    return np.maximum(np.vstack([beside, *scaled.astype(int)]), 1)


sizes = st.integers(1, 6) | st.integers(1, 5000) | st.integers(2**23 - 2, 2**23 + 2)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.builds(Shape, sizes, sizes, sizes, st.integers(1, 3)), min_size=1, max_size=10))
def test_near_shapes_get_the_general_trees_answer_and_others_none(measured):
    shapes = np.vstack([measured, neighbours(np.array(measured)), _SHAPES])
    rows = zip(GENERAL.choose(shapes), is_near(shapes, np.array(measured)), strict=True)
    assert near_tree(GENERAL, measured).choose(shapes) == [x if near else None for x, near in rows]


def test_near_reaches_like_shapes_and_no_others():
    like = [(197, 256, 1152, 1), (220, 300, 1300, 1), (392, 128, 2304, 1)]
    unlike = [(1, 256, 1152, 1), (784, 256, 1152, 1), (196, 256, 64, 1), (49, 256, 1152, 4)]
    answers = near_tree(GENERAL, [Shape(196, 256, 1152)]).choose(like + unlike)
    assert [bool(answer) for answer in answers] == [True] * 3 + [False] * 4


def test_thresholds_are_float32_and_never_a_measured_value():
    measured = list(map(Shape._make, random_shapes(60, 1).tolist()))
    features = feature_matrix(measured)
    for node in near_tree(GENERAL, measured).nodes:
        if isinstance(node, Branch):
            assert float(np.float32(node.threshold)) == node.threshold
            assert node.threshold not in features[:, FEATURES.index(node.feature)]


def test_too_large_a_tree_is_given_up(monkeypatch):
    monkeypatch.setattr(routing, "MAX_NODES", 100)
    assert near_tree(GENERAL, list(map(Shape._make, _SHAPES.tolist()))) is None
