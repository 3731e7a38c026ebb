"""The files that an export writes, and those that it must not damage."""

import json
from pathlib import Path

import pytest
from msgspec.structs import replace

from gemm_tuner.acl.tuner_csv import read_tuner_layers
from gemm_tuner.export.folder import export
from gemm_tuner.heuristic.model import Contender, NearTies
from gemm_tuner.problem.device import Device
from gemm_tuner.problem.errors import InputError, TunerError
from gemm_tuner.problem.experiment import DataType, Layer, Shape
from gemm_tuner.problem.geometry import Role
from gemm_tuner.problem.measurement import DRIVER_LWS, Timing, TunerMode
from tests.acl.models import G610, model_of, native, reshaped, rhs_only
from tests.tuning_files import chosen_configs

DATA = Path(__file__).parent / "data" / "acl-tuner"
LAYER = Layer(Shape(96, 64, 128))
R, S = rhs_only(3, 8, 4, 64, 1, 1, 0), reshaped(4, 4, 4, 2, 2, 1, 1, 1, 0)
KEY = "gemm_mm_reshaped_only_rhs_t_no_pad_y_f32_96_64_128_1_3_8_4_8_true_g610_MP2"
MODEL = model_of([(LAYER, R)])


def rows(path):
    return path.read_text().splitlines()


def keys(path):
    return {row.partition(";")[0] for row in rows(path)}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_several_gpus_and_types_share_one_file(tmp_path):
    half = replace(LAYER, data_type=DataType.F16)
    models = [MODEL, model_of([(half, S)]), model_of([(LAYER, S)], Device("Mali-G76"))]
    summary = export(models, tmp_path)
    assert chosen_configs(summary.mlgo_path, "g610", [LAYER, half], raw=True) == [R, S]
    assert chosen_configs(summary.mlgo_path, "g76", [LAYER, half]) == [S, None]
    tables = {
        x: json.loads((tmp_path / x / "gemm_type_selection.json").read_text())
        for x in ("g610", "g76")
    }
    assert (len(tables["g610"]), tables["g76"]) == (2, {"96,64,128,1,f32": "Reshaped"})
    assert (
        export(models[::-1], tmp_path / "again").mlgo_path.read_text()
        == summary.mlgo_path.read_text()
    )


def test_arms_tables_have_arms_form(tmp_path):
    ties = Contender(native(4, 4, 4), 0, 9), Contender(S, 1.25, 1100), Contender(R, 0, 2000)
    heuristic = replace(MODEL.heuristics["f32"], near_ties=(NearTies(LAYER.shape, ties),))
    export(replace(MODEL, heuristics={DataType.F32: heuristic}), tmp_path)
    tables = {x.stem: json.loads(x.read_text())["96,64,128,1,f32"] for x in tmp_path.glob("*.json")}
    assert tables["gemm_type_selection"] == "Native"
    assert tables["gemm_config_native"][0]["GEMMConfig"] == "4,4,4"
    assert tables["gemm_config_reshapedonlyrhs"][0]["OpenCL_Timer_ms_reshape"] == "0"
    assert tables["gemm_config_reshaped"] == [
        {
            "GEMMConfig": "4,4,4,2,2,True,True,True,False",
            "OpenCL_Timer_ms_reshape": "0.00125",
            "OpenCL_Timer_ms_kernel": "1.1",
        }
    ]


@pytest.mark.parametrize(
    ("model", "target", "message"),
    [
        (model_of([]), None, "a measured config that ACL obeys"),
        (MODEL, "g6l0", "--target"),
    ],
)
def test_useless_export_keeps_the_older_files(tmp_path, model, target, message):
    export(model_of([(LAYER, S)]), tmp_path)
    older = contents(tmp_path)
    with pytest.raises(TunerError, match=message):
        export(model, tmp_path, target=target)
    assert contents(tmp_path) == older


def test_summary_says_what_users_would_not_notice(tmp_path):
    assert "ACL will not use the files" in str(
        export(model_of([(LAYER, R)], Device("cpu")), tmp_path)
    )
    renamed = model_of([(LAYER, R)], Device("Mali-G720"))
    text = str(export(renamed, tmp_path, acl_version="v24.04"))
    assert "'g72' in v23.02" in text and "how many cores" in text
    assert "keep the older file's answers" in text


def test_tuner_rows_merge_into_the_older_file(tmp_path):
    (tmp_path / "acl_tuner.csv").write_text(f"lws wbsm\nother_MP2;4;1;1;-1\n\n{KEY};1;2;1;2\n")
    summary = export(MODEL, tmp_path)
    assert rows(summary.tuner_path) == ["lws wbsm", "other_MP2;4;1;1;-1", f"{KEY};8;2;1;0"]
    assert summary.exported[0].tuner_layers == 1


def test_damaged_older_tuner_csv_stops_the_export(tmp_path):
    (tmp_path / "acl_tuner.csv").write_text("lws\nkey;1\n")
    with pytest.raises(InputError, match="line 2"):
        export(MODEL, tmp_path)
    assert contents(tmp_path) == {"acl_tuner.csv": b"lws\nkey;1\n"}


def test_untuned_size_is_named_when_it_won(tmp_path):
    sizes = {Role.RESHAPE_LHS: DRIVER_LWS, Role.GEMM: DRIVER_LWS}
    [_, row] = rows(export(model_of([(LAYER, S)], sizes=sizes), tmp_path).tuner_path)
    assert row.startswith("gemm_mm_reshaped_lhs") and row.endswith(";32;4;1")


def test_run_without_a_search_keeps_sizes_that_were_tuned(tmp_path):
    export(MODEL, tmp_path)
    untuned = model_of([(LAYER, R)], sizes={Role.GEMM: (32, 4, 1)}, timing=Timing(TunerMode.OFF))
    assert rows(export(untuned, tmp_path).tuner_path) == ["lws", f"{KEY};8;2;1"]


def test_rows_of_real_layers_match_acls_next_run_and_the_replaced_ones_are_listed(tmp_path):
    before, after = DATA / "defaults.csv", DATA / "with-n64.csv"
    winners = [(x, R if x.shape.n == 64 else x.default_config) for x in read_tuner_layers(before)]
    summary = export(model_of(winners), tmp_path, tuner_csvs=[before])
    assert sum(each.tuner_layers for each in summary.exported) == 12
    assert keys(summary.tuner_path) == keys(before) | keys(after)
    assert set(summary.stale_rows) == keys(before) - keys(after)
    assert not any(key in str(summary) for key in summary.stale_rows)


def test_own_older_row_goes_stale_when_the_winner_changes(tmp_path):
    export(MODEL, tmp_path)
    assert export(MODEL, tmp_path).stale_rows == ()
    assert export(model_of([(LAYER, S)]), tmp_path).stale_rows == (KEY,)


def test_target_that_differs_from_the_tuner_csvs_is_pointed_out(tmp_path):
    model = model_of([(replace(LAYER, tuner_key=KEY), R)], G610)
    assert "calls the GPU g610" in str(export(model, tmp_path, target="valhall"))


def test_core_count_that_differs_from_the_tuner_csvs_is_pointed_out(tmp_path):
    winners = [(replace(LAYER, tuner_key=KEY), R)]
    assert "cores" not in str(export(model_of(winners), tmp_path).notes)
    larger = model_of(winners, replace(G610, compute_units=6))
    assert "from a GPU with 2 cores" in str(export(larger, tmp_path).notes)
