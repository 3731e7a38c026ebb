import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gemm_tuner.acl.features import FEATURES, feature_matrix
from gemm_tuner.heuristic import routing
from gemm_tuner.heuristic.cover import Cover
from gemm_tuner.heuristic.model import Heuristic, Model
from gemm_tuner.heuristic.reach import is_near
from gemm_tuner.heuristic.routing import routing_tree
from gemm_tuner.heuristic.splitting import fit_tree
from gemm_tuner.heuristic.tree import Branch
from gemm_tuner.problem.errors import InputError
from gemm_tuner.problem.experiment import DataType, Shape
from tests.heuristic.tables import TILES, rhs_only, table

IMAGE = rhs_only(4, image=1)


def random_shapes(count, seed=0):
    octaves = np.random.default_rng(seed).uniform(0, [13, 12, 12, 4], (count, 4))
    return np.unique((2**octaves).astype(np.int64), axis=0)


# Random losses make a tree that tests every feature.
_SHAPES = random_shapes(60)
GENERAL = fit_tree(_SHAPES, np.random.default_rng(0).random((len(_SHAPES), 4)), TILES[:4], 0)


def route(leaves, cover):
    results = table([])
    heuristic = Heuristic(GENERAL, leaves=tuple(leaves.items()))
    return routing_tree(
        Model(results.setup, results.timing, {DataType.F32: heuristic}), "f32", cover
    )


def many_leaves(count):
    shapes = map(Shape._make, random_shapes(count, 1).tolist())
    return {shape: [*TILES, IMAGE, None][number % 14] for number, shape in enumerate(shapes)}


def neighbours(shapes):
    steps = np.vstack([np.eye(4, dtype=int), -np.eye(4, dtype=int)])
    beside = (shapes[:, None] + steps).reshape(-1, 4)
    scaled = (shapes * 2 ** np.random.default_rng(0).normal(0, 0.6, (30, *shapes.shape))).round()
    return np.maximum(np.vstack([beside, *scaled.astype(int)]), 1)


sizes = st.integers(1, 6) | st.integers(1, 5000) | st.integers(2**23 - 2, 2**23 + 2)
leaf_maps = st.dictionaries(
    st.builds(Shape, sizes, sizes, sizes, st.integers(1, 3)),
    st.sampled_from([*TILES[2:6], IMAGE, None]),
    min_size=1,
    max_size=10,
)


@pytest.mark.parametrize("cover", Cover)
@settings(derandomize=True, deadline=None, max_examples=60)
@given(leaves=leaf_maps)
def test_measured_shapes_get_their_leaf_and_others_what_the_cover_says(cover, leaves):
    measured = np.array(list(leaves))
    shapes = np.vstack([measured, neighbours(measured), _SHAPES])
    with_config = measured[[bool(config) for config in leaves.values()]]
    claimed = np.full(len(shapes), cover is Cover.ALL)
    if cover is Cover.NEAR and len(with_config):
        claimed = is_near(shapes, with_config)
    expected = [
        leaves.get(tuple(shape), general if is_claimed else None)
        for shape, general, is_claimed in zip(shapes, GENERAL.choose(shapes), claimed, strict=True)
    ]
    assert route(leaves, cover).choose(shapes) == expected


def test_near_reaches_like_shapes_and_no_others():
    like = [(197, 256, 1152, 1), (220, 300, 1300, 1), (392, 128, 2304, 1)]
    unlike = [(1, 256, 1152, 1), (784, 256, 1152, 1), (196, 256, 64, 1), (49, 256, 1152, 4)]
    answers = route({Shape(196, 256, 1152): TILES[0]}, "near").choose(like + unlike)
    assert [bool(answer) for answer in answers] == [True] * 3 + [False] * 4


def test_thresholds_are_float32_and_never_a_measured_value():
    leaves = many_leaves(60)
    features = feature_matrix(list(leaves))
    for node in route(leaves, "near").nodes:
        if isinstance(node, Branch):
            assert float(np.float32(node.threshold)) == node.threshold
            assert node.threshold not in features[:, FEATURES.index(node.feature)]


@pytest.mark.parametrize(("cover", "limit"), [("near", 6000), ("all", 2500)])
def test_too_large_a_tree_gives_way_to_a_plainer_one(cover, limit, monkeypatch):
    leaves = many_leaves(400)
    assert len(route(leaves, cover).nodes) > limit
    monkeypatch.setattr(routing, "MAX_NODES", limit)
    tree = route(leaves, cover)
    assert len(tree.nodes) <= limit
    assert tree.choose(list(leaves)) == list(leaves.values())
    others = np.array([s for s in neighbours(np.array(list(leaves))) if tuple(s) not in leaves])
    answers = tree.choose(others)
    assert IMAGE not in answers
    is_claimed = np.array([bool(answer) for answer in answers])
    if cover == "all":
        assert is_claimed.all()
    else:
        near = is_near(others, np.array(list(leaves)))
        assert near[is_claimed].all()
        assert is_claimed[near].mean() > 0.5


def test_a_cover_that_cannot_fit_is_refused(monkeypatch):
    monkeypatch.setattr(routing, "MAX_NODES", 100)
    with pytest.raises(InputError, match="more nodes than ACL allows"):
        route(many_leaves(50), "measured")


def test_thousands_of_measured_shapes_stay_within_acls_limits():
    leaves = many_leaves(3000)
    tree = route(leaves, "near")
    assert len(tree.nodes) <= 100_000
    assert tree.depth <= 1001
    assert tree.choose(list(leaves)) == list(leaves.values())
