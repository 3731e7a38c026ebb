"""What ACL runs under an exported file."""

from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from gemm_tuner.acl.operators import obeys
from gemm_tuner.export import folder
from gemm_tuner.export.folder import export
from gemm_tuner.export.query import query
from gemm_tuner.problem.errors import TunerError
from gemm_tuner.problem.experiment import DataType, Layer, Shape, Variant
from gemm_tuner.problem.rules import clamp, image_reason
from tests.acl.models import G610, model_of, native, reshaped, rhs_only
from tests.tuning_files import chosen_configs

F32, F16, Q8 = DataType
N, R, S = native(2, 4, 8), rhs_only(3, 8, 4, 2, 1, 1, 0), reshaped(4, 4, 4, 2, 2, 1, 1, 1, 0)
IMAGE = R._replace(export_image=1)


def layer(m=96, n=64, k=128, b=1, data_type=F32, **variant):
    return Layer(Shape(m, n, k, b), data_type, Variant(**variant))


def runs(summary, *layers, **options):
    return chosen_configs(summary.mlgo_path, None, layers, **options)


@pytest.mark.parametrize(
    ("cover", "configs"),
    [("measured", [S, None, None]), ("near", [S, R, None]), ("all", [S, R, R])],
)
def test_cover_sets_how_far_the_file_answers(tmp_path, cover, configs):
    summary = export(model_of([(layer(), S)], general=R), tmp_path, cover=cover)
    assert runs(summary, layer(), layer(m=97), layer(m=9000)) == configs


@pytest.mark.parametrize("target", ["g610", "g78", "g76", "midgard", "g715"])
def test_other_shapes_stay_with_acl_whatever_strategy_it_prefers(tmp_path, target):
    winners = [
        (layer(8), R),
        (layer(9), S),
        (layer(8, data_type=Q8), R),
        (layer(9, data_type=Q8), N),
    ]
    summary = export(model_of(winners), tmp_path, target=target, cover="measured")
    others = [
        layer(m, data_type=data_type, constant_rhs=constant, signed=signed)
        for m, data_type, constant, signed in product((1, 500), (F32, Q8), *[(True, False)] * 2)
    ]
    frame = query(summary.mlgo_path, others)
    assert set(frame["decided_by"]) == {"acl"}
    assert not frame["note"].str.contains("may then run|refuses").any()


def test_changing_rhs_gets_its_blocks_through_the_rhs_only_tree(tmp_path):
    changing = layer(constant_rhs=False)
    summary = export(model_of([(changing, N)]), tmp_path)
    assert runs(summary, changing) == [N]
    [row] = query(summary.mlgo_path, changing, raw=True).itertuples()
    assert (row.strategy, row.native, row.reshaped_rhs_only) == ("native", "", "2 4 8 0 1 0 0")


@pytest.mark.parametrize(
    "winners",
    [
        [(layer(), S), (layer(constant_rhs=False), N)],
        [(layer(constant_rhs=False), N), (layer(), S)],
        [(layer(), R), (layer(constant_rhs=False), native(3, 8, 4))],
        [(layer(data_type=Q8), N), (layer(data_type=Q8, signed=True), R)],
        [(layer(data_type=Q8, signed=True), R), (layer(data_type=Q8), N)],
        [(layer(data_type=Q8), R), (layer(data_type=Q8, constant_rhs=False), N)],
    ],
)
def test_layers_of_one_shape_each_get_their_winner_where_acl_allows(tmp_path, winners):
    summary = export(model_of(winners), tmp_path, cover="measured")
    layers, configs = zip(*winners, strict=True)
    assert runs(summary, *layers) == list(configs)
    assert runs(summary, *(replace(x, shape=Shape(97, 64, 128)) for x in layers)) == [None, None]
    assert not summary.left_out


def test_layer_that_runs_more_often_wins_a_leaf_that_two_need(tmp_path):
    often = replace(layer(constant_rhs=False), count=5)
    summary = export(model_of([(layer(), R), (often, N)]), tmp_path)
    assert runs(summary, often) == [N]
    [left_out] = summary.left_out
    assert left_out.experiment.config == R and "same shape" in str(summary)


def test_changing_rhs_never_meets_an_image_leaf(tmp_path):
    changing = layer(constant_rhs=False)
    model = model_of([(layer(), IMAGE), (layer(m=8), IMAGE)], unmeasured=[changing])
    summary = export(model, tmp_path)
    assert query(summary.mlgo_path, changing)["decided_by"].tolist() == ["acl"]
    assert runs(summary, layer(m=8)) == [IMAGE]


def test_type_leaf_does_not_make_a_known_layer_reshape_on_every_run(tmp_path):
    changing = layer(data_type=Q8, constant_rhs=False)
    summary = export(model_of([(layer(data_type=Q8), R)], unmeasured=[changing]), tmp_path)
    frame = query(summary.mlgo_path, [layer(data_type=Q8), changing])
    assert frame["strategy"].tolist() == ["reshaped_rhs_only", "native"]


@pytest.mark.parametrize("leaf", [IMAGE, IMAGE._replace(h0=0), S._replace(h0=1, export_image=1)])
def test_image_leaf_is_reached_only_by_shapes_whose_image_fits(tmp_path, leaf):
    summary = export(model_of([(layer(m=8), R)], general=leaf), tmp_path, cover="all")
    sizes = 1, 7, 64, 128, 129, 1024, 1025, 4097, 16385, 70_000
    layers = [layer(96, n, k, b) for n, k, b in product(sizes, sizes, (1, 2, 16, 17, 256, 5000))]
    reached = [x for x, config in zip(layers, runs(summary, *layers), strict=True) if config]
    assert layer() in reached
    assert not any(image_reason(x.run_with(clamp(leaf, x.shape)), G610) for x in reached)


def test_measured_image_winner_survives_the_cautious_guard(tmp_path):
    wide = layer(n=1024, k=8)
    leaf = IMAGE._replace(h0=0)
    summary = export(model_of([(wide, leaf)], general=leaf), tmp_path, cover="all")
    assert runs(summary, wide, device=G610) == [clamp(leaf, wide.shape)]


@pytest.mark.parametrize("general", [R, S])
def test_mmul_stays_where_it_is_acls_default(tmp_path, general):
    winners = [(layer(64), R), (layer(65), R), (layer(66), S), (layer(k=130), R), (layer(k=6), S)]
    summary = export(model_of(winners, general=general), tmp_path, target="g715", cover="all")
    assert [each.experiment.shape.m for each in summary.left_out] == [65, 66]
    assert "MMUL" in str(summary)
    assert runs(summary, *(x for x, _ in winners)) == [R, None, None, R, S]
    large = [layer(m, k=k) for m, k in product((65, 66, 96, 4000), (4, 128, 132))]
    assert set(query(summary.mlgo_path, large, raw=True)["strategy"]) == {"native"}


def test_f16_has_no_mmul_from_v24_12(tmp_path):
    model = model_of([(layer(data_type=F16), R)])
    assert export(model, tmp_path / "a", target="g715", acl_version="v24.11").left_out
    assert not export(model, tmp_path / "b", target="g715", acl_version="v24.12").left_out


def test_signed_layer_on_midgard_is_reported(tmp_path):
    summary = export(model_of([(layer(data_type=Q8, signed=True), R)]), tmp_path, target="t800")
    assert "signed" in summary.left_out[0].reason
    assert summary.exported[0][3:6] == (1, 0, 0)


def test_file_that_does_not_read_back_replaces_nothing(tmp_path, monkeypatch):
    older = export(model_of([(layer(), S)]), tmp_path).mlgo_path.read_text()
    correct = folder.format_mlgo
    monkeypatch.setattr(folder, "format_mlgo", lambda *a: correct(*a).replace("[3,8,", "[2,8,"))
    with pytest.raises(TunerError, match="failed its check"):
        export(model_of([(layer(), R)]), tmp_path)
    assert (tmp_path / "heuristics.mlgo").read_text() == older


SIZES = st.sampled_from([1, 3, 64, 65, 130, 2**23 + 1, 2**25])
LAYERS = st.builds(
    layer, SIZES, SIZES, SIZES, st.just(1), st.sampled_from(DataType), constant_rhs=st.booleans()
)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.lists(st.tuples(LAYERS, st.booleans()), min_size=1, max_size=12, unique_by=lambda x: x[0]),
    st.sampled_from(["g610", "g76", "midgard", "g715"]),
    st.sampled_from(["measured", "near", "all"]),
)
def test_each_winner_runs_or_is_reported(tmp_path_factory, choices, target, cover):
    winners = [
        (x, [c for c in (N, R, S) if obeys(c, x.data_type, x.variant)][-last])
        for x, last in choices
    ]
    model = model_of(winners, general=R)
    summary = export(model, tmp_path_factory.mktemp("out"), target=target, cover=cover)
    reported = {each.experiment for each in summary.left_out}
    for (x, config), ran in zip(winners, runs(summary, *(x for x, _ in winners)), strict=True):
        assert (ran == clamp(config, x.shape)) != (x.run_with(clamp(config, x.shape)) in reported)
