import io
from pathlib import Path

import pandas as pd
import pytest

from gemm_tuner.export.confirm import confirm
from gemm_tuner.export.folder import export
from gemm_tuner.export.query import query
from gemm_tuner.heuristic.model import save_model
from gemm_tuner.inputs.layers import read_layers
from gemm_tuner.problem.errors import InputError
from gemm_tuner.problem.experiment import DataType, Layer, Shape, Variant
from tests.acl.models import model_of, rhs_only
from tests.tuning_files import chosen_configs

DATA = Path(__file__).parent / "data"
SMALL = DATA / "mlgo-cases" / "accepted" / "small.mlgo"
N64, BEFORE, AFTER = (DATA / "acl-tuner" / x for x in ("n64.mlgo", "defaults.csv", "with-n64.csv"))
R = rhs_only(3, 8, 4, 64, 1, 1, 0)


def test_query_clamps_and_explains():
    [row] = query(SMALL, [(49, 16, 64)], explain=True).itertuples()
    assert (row.decided_by, row.strategy, row.v0, row.h0) == ("file", "reshaped", 2, 4)
    assert row.path.startswith("gemm-type: m > 48.5 -> reshaped | gemm-config-reshaped: ")
    assert row.path.count("|") == 1
    [row] = query(SMALL, [(49, 16, 64)], raw=True, explain=True).itertuples()
    assert "gemm-config-reshaped-only-rhs" in row.path


def test_path_gives_the_tightest_bounds_once(tmp_path):
    layers = [Layer(Shape(m, 64, 128)) for m in range(10, 100, 10)]
    export(model_of([(x, R) for x in layers]), tmp_path, target="t800")
    [path] = query(tmp_path, layers[4], explain=True)["path"]
    assert path == (
        "gemm-type: 49.5 < m <= 50.5 and 63.5 < n <= 64.5 and 127.5 < k <= 128.5 and b <= 1.5 -> "
        "reshaped-only-rhs | gemm-config-reshaped-only-rhs: likewise -> [3,8,4,64,1,1,0]"
    )


def test_raw_config_is_not_clamped():
    shapes = [(96, 64, 128), (96, 63, 128)]
    assert chosen_configs(N64, "g610", shapes) == [R._replace(h0=8), None]
    assert chosen_configs(N64, "g610", shapes, raw=True) == [R, None]


def test_target_without_trees_is_pointed_out(caplog):
    assert query(SMALL, [(1, 2, 3)], "g76")["decided_by"].tolist() == ["acl"]
    assert "nothing for the GPU 'g76'" in caplog.text


def test_type_without_trees_is_pointed_out(caplog):
    assert query(SMALL, [(1, 2, 3)], data_type="f16")["decided_by"].tolist() == ["acl"]
    assert "no f16 tree for 'g610'" in caplog.text


def test_target_may_be_typed_in_capitals_as_for_export():
    [row] = query(N64, [(96, 64, 128)], "G610").itertuples()
    assert (row.target, row.decided_by) == ("g610", "file")


def test_name_that_the_release_never_asks_for_is_pointed_out(tmp_path, caplog):
    (path := tmp_path / "x.mlgo").write_text(N64.read_text().replace("g610", "g720"))
    query(path, [(96, 64, 128)], acl_version="v24.01")
    assert not caplog.text
    query(path, [(96, 64, 128)], acl_version="v23.11")
    assert "v23.11 knows no GPU named 'g720'" in caplog.text


def test_query_on_a_tuner_csv_gives_every_config_of_acls_next_run():
    ran = {(x.shape, x.data_type): x.default_config for x in read_layers(AFTER)}
    frame = query(N64, BEFORE)
    assert len(frame) == 12 and set(frame["decided_by"]) == {"file", "acl"}
    for row in frame.to_dict("records"):
        config = ran[(row["m"], row["n"], row["k"], row["b"]), row["data_type"]]
        assert tuple(row[name] for name in config._fields) == config


def test_query_without_a_file_gives_acls_own_choices_for_the_gpus_that_shapes_name(run_cli):
    table = DATA / "acl-defaults.csv"
    expected = pd.read_csv(table)
    frame = pd.read_csv(io.StringIO(run_cli("query", "-g", table).stdout))
    pd.testing.assert_frame_equal(frame[expected.columns], expected)
    assert set(frame["decided_by"]) == {"acl"} and "mmul" in set(frame["strategy"])


@pytest.mark.parametrize("options", [{}, {"target": "g6l0"}, {"target": "g610", "raw": True}])
def test_query_without_a_file_needs_a_real_gpu_and_has_no_trees_to_show(options):
    with pytest.raises(InputError, match=r"--target|--raw"):
        query(None, [(1, 2, 3)], **options)


def test_tuner_csv_overrides_acls_tables_only_on_its_own_gpu():
    def m0(path, target):
        return query(path, AFTER, target).query("m == 96 and data_type == 'f32'")["m0"].item()

    assert (m0(None, None), m0(None, "Mali-G610"), m0(None, "g710")) == (3, 3, 2)


def test_query_fills_in_the_layers_that_a_file_leaves_to_acl():
    pd.testing.assert_frame_equal(query(N64, [(96, 63, 128)]), query(None, [(96, 63, 128)], "g610"))
    [row] = query(N64, Layer(Shape(96, 63, 128), variant=Variant(constant_rhs=False))).itertuples()
    assert (row.decided_by, row.strategy, row.m0, row.n0, row.k0) == ("acl", "native", 1, 1, 1)


def test_file_for_several_gpus_needs_a_target():
    with pytest.raises(InputError, match="--target"):
        query(SMALL.with_name("thresholds-1.mlgo"), [(1, 2, 3)])


def test_run_that_loaded_the_file_is_confirmed():
    result = confirm(N64, AFTER)
    assert not result.problem
    assert (result.layers["verdict"] == "taken").equals(result.layers["n"] == 64)
    assert str(result) == "12 layers: 4 taken, 8 left to ACL"


@pytest.mark.parametrize("name", ["", "heuristics.mlgo"])
def test_our_own_tuner_csv_is_pointed_out_as_no_proof(tmp_path, caplog, name):
    (tmp_path / "heuristics.mlgo").write_bytes(N64.read_bytes())
    (tmp_path / "acl_tuner.csv").write_bytes(AFTER.read_bytes())
    confirm(tmp_path / name, tmp_path / "acl_tuner.csv")
    assert "the one that we exported" in caplog.text


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (BEFORE.read_text(), "ignored the file for 4 of 12"),
        (
            AFTER.read_text().replace("f16_96_64_128_1_3", "f16_96_64_128_1_2"),
            "for 1 of 12 layers. Was this very file",
        ),
        (AFTER.read_text().replace("g610", "5th Gen"), "set_target(GPUTarget::G610)"),
        (AFTER.read_text().replace("g610", "g710"), "calls this GPU 'g710'"),
        (AFTER.read_text() + BEFORE.read_text()[4:], "several runs"),
        (BEFORE.read_text().replace("_64_", "_66_"), "nothing shows"),
    ],
)
def test_confirm_fails_without_proof(tmp_path, text, problem):
    (tmp_path / "run.csv").write_text(text)
    assert problem in confirm(N64, tmp_path / "run.csv").problem


def test_confirm_needs_the_batch_that_keys_leave_out(tmp_path):
    layer = Layer(Shape(196, 64, 288, 4), variant=Variant(shared_rhs=True, out_width=14))
    summary = export(model_of([(layer, R)]), tmp_path)
    unsure = confirm(summary.mlgo_path, summary.tuner_path)
    assert unsure.problem and "batch size 1" in unsure.layers["note"][0]
    assert not confirm(summary.mlgo_path, summary.tuner_path, dims={"batch": 4}).problem


def test_config_in_an_ambiguous_key_tells_which_layer_it_is(tmp_path):
    batched = Layer(Shape(12, 64, 32, 12), DataType.QASYMM8)
    summary = export(model_of([(batched, R)]), tmp_path)
    [row] = confirm(summary.mlgo_path, summary.tuner_path).layers.itertuples()
    assert (row.m, row.b, row.verdict) == (12, 12, "taken")


def test_commands_export_query_and_confirm(run_cli, tmp_path):
    save_model(model_of([(Layer(Shape(96, 64, 128)), R)]), tmp_path / "model.json")
    exported = run_cli("export", "model.json", "-o", "out", cwd=tmp_path)
    assert "LOADING.md in out" in exported.stdout, exported.stderr
    mlgo = tmp_path / "out" / "heuristics.mlgo"
    frame = pd.read_csv(io.StringIO(run_cli("query", mlgo, "-g", BEFORE, "--explain").stdout))
    [row] = frame[frame["decided_by"] == "file"].itertuples()
    assert (row.m, row.m0, row.h0) == (96, 3, 8) and "95.5 < m <= 96.5" in row.path
    assert run_cli("confirm", mlgo, AFTER).returncode == 0
    failed = run_cli("confirm", mlgo, BEFORE)
    assert failed.returncode == 1 and ",ignored," in failed.stdout


def test_command_prints_raw_answers_and_refuses_a_bad_file(run_cli):
    cases = SMALL.with_suffix(".csv")
    assert run_cli("query", SMALL, "-g", cases, "--raw").stdout == cases.read_text()
    refused = run_cli("query", DATA / "mlgo-cases/rejected/comment.mlgo", "-g", cases)
    assert refused.returncode == 2 and "line 1" in refused.stderr
