"""What ACL runs under an exported file."""

from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from gemm_tuner.acl.defaults import default_config
from gemm_tuner.acl.operators import obeys
from gemm_tuner.acl.targets import Gpu
from gemm_tuner.export import folder
from gemm_tuner.export.folder import export
from gemm_tuner.export.query import query
from gemm_tuner.export.summary import Reason
from gemm_tuner.heuristic.cover import Cover
from gemm_tuner.problem.errors import TunerError
from gemm_tuner.problem.experiment import DataType, Layer, Shape, Variant
from gemm_tuner.problem.rules import clamp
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
    assert not frame["note"].str.contains("refuses").any()


def test_changing_rhs_gets_its_blocks_through_the_rhs_only_tree(tmp_path):
    changing = layer(constant_rhs=False)
    summary = export(model_of([(changing, N)]), tmp_path)
    assert runs(summary, changing) == [N]
    [row] = query(summary.mlgo_path, changing, raw=True).itertuples()
    assert (row.strategy, row.native, row.reshaped_rhs_only) == ("native", "", "2 4 8 0 1 0 0")


@pytest.mark.parametrize(
    "winners",
    [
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


@pytest.mark.parametrize("other", [layer(bias=True), layer(constant_rhs=False)])
@pytest.mark.parametrize("is_measured", [True, False])
def test_no_layer_is_made_to_run_a_config_unproven_for_it(tmp_path, other, is_measured):
    own = [(other, S if other.variant.bias else N)] * is_measured
    summary = export(model_of([(layer(), R), *own], unmeasured=[other]), tmp_path)
    assert runs(summary, layer(), other) == [None, None]
    assert {each.reason for each in summary.layers} == {Reason.SHARED_SHAPE}


def test_layer_that_runs_more_often_wins_a_leaf_that_suits_both(tmp_path):
    often = replace(layer(bias=True), count=5)
    summary = export(model_of([(layer(), R), (often, S)], ties=(R, S)), tmp_path)
    assert runs(summary, layer(), often) == [S, S]
    assert [each.reason for each in summary.layers] == [Reason.SHARED_SHAPE, Reason.CLAIMED]


def test_leaf_may_be_shared_with_a_layer_for_which_it_is_acls_choice(tmp_path):
    content = replace(layer(bias=True), default_config=R)
    summary = export(model_of([(layer(), R), (content, R)]), tmp_path)
    assert runs(summary, layer(), content) == [R, R]


ACLS = default_config(layer(), Gpu("g610"))


@pytest.mark.parametrize("cover", Cover)
@pytest.mark.parametrize(
    ("winner", "evidence", "reason"),
    [
        (R, {}, Reason.CLAIMED),
        (R, {"settled": False, "beats": ACLS}, Reason.CLAIMED),
        (R, {"settled": False, "beats": S}, Reason.UNSETTLED),
        (R, {"ties": (ACLS,)}, Reason.NO_FASTER),
        (ACLS, {}, Reason.NO_FASTER),
    ],
)
def test_layer_is_claimed_only_on_evidence(tmp_path, cover, winner, evidence, reason):
    proven = model_of([(layer(m=97), R)], general=S)
    summary = export([proven, model_of([(layer(), winner)], **evidence)], tmp_path, cover=cover)
    is_claimed = reason is Reason.CLAIMED
    assert runs(summary, layer()) == [R if is_claimed else None]
    assert (summary.layers[1].reason, summary.layers[1].runs) == (reason, R if is_claimed else ACLS)
    assert is_claimed or f"1 left to ACL: {reason}" in str(summary)
    assert ("_96_64_128_" in summary.tuner_path.read_text()) == (is_claimed or winner == ACLS)


def test_acls_choice_is_that_of_the_gpu_exported_for(tmp_path):
    key = "gemm_mm_reshaped_only_rhs_t_no_pad_y_f32_96_64_128_1_3_8_4_2_true_g610_MP2"
    model = model_of([(replace(layer(), default_config=R, tuner_key=key), R)])
    assert export(model, tmp_path / "a").layers[0].reason is Reason.NO_FASTER
    assert export(model, tmp_path / "b", target="g710").layers[0].reason is Reason.CLAIMED


@pytest.mark.parametrize("cover", Cover)
def test_file_that_claims_nothing_changes_nothing(tmp_path, cover):
    summary = export(model_of([(layer(), R)], general=S, settled=False), tmp_path, cover=cover)
    layers = [layer(m, constant_rhs=x) for m, x in product((1, 96, 97), (True, False))]
    assert query(summary.mlgo_path, layers).equals(query(None, layers, "g610"))


@pytest.mark.parametrize("cover", Cover)
@pytest.mark.parametrize(("target", "data_type"), [("g610", F32), ("g610", Q8), ("g52", Q8)])
def test_type_is_left_to_acl_where_it_picks_ours_anyway(tmp_path, cover, target, data_type):
    model = model_of([(layer(data_type=data_type), R)], general=R)
    summary = export(model, tmp_path, target=target, cover=cover)
    assert runs(summary, layer(data_type=data_type)) == [R]
    assert "gemm-type, reshaped-only-rhs" not in summary.mlgo_path.read_text()


def test_unmeasured_layer_whose_rhs_changes_neither_reshapes_nor_fails(tmp_path):
    models = [
        model_of([(layer(data_type=Q8), R)], general=R),
        model_of([(layer(), R)], general=IMAGE),
    ]
    summary = export(models, tmp_path, target="t800", cover="all")
    frame = query(
        summary.mlgo_path, [layer(97, data_type=x, constant_rhs=False) for x in (F32, Q8)]
    )
    assert (set(frame["strategy"]), set(frame["decided_by"])) == ({"native"}, {"acl"})


def test_known_layer_whose_rhs_changes_bars_a_float_type_leaf(tmp_path):
    summary = export(model_of([(layer(), S), (layer(constant_rhs=False), N)]), tmp_path)
    assert query(summary.mlgo_path, layer(), raw=True)["strategy"].item() == "native"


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


@pytest.mark.parametrize("general", [R, S])
def test_mmul_stays_where_it_is_acls_default(tmp_path, general):
    winners = [(layer(64), R), (layer(65), R), (layer(66), S), (layer(k=130), R), (layer(k=6), S)]
    summary = export(model_of(winners, general=general), tmp_path, target="g715", cover="all")
    assert [each.layer.shape.m for each in summary.left_out] == [65, 66]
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
    reported = {each.layer.run_with(each.winner) for each in summary.left_out}
    for (x, config), ran in zip(winners, runs(summary, *(x for x, _ in winners)), strict=True):
        assert ran in (None, clamp(config, x.shape), default_config(x, Gpu(target, device=G610)))
        assert (ran == clamp(config, x.shape)) != (x.run_with(clamp(config, x.shape)) in reported)
