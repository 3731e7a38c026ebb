"""GPUs that ACL calls `5th Gen`, matrix units, and releases that we have not read."""

from pathlib import Path

import pytest
from msgspec.structs import replace

from gemm_tuner.acl.mlgo.parse import read_mlgo
from gemm_tuner.acl.tuner_csv import read_tuner_layers
from gemm_tuner.export.diagnosis import name_problem
from gemm_tuner.export.folder import export
from gemm_tuner.export.query import query
from gemm_tuner.export.summary import Reason
from gemm_tuner.heuristic.train import train
from gemm_tuner.problem.device import Device
from gemm_tuner.problem.experiment import Layer
from tests.acl.models import G610, model_of, reshaped, rhs_only

DATA = Path(__file__).parent / "data"
R, S = rhs_only(3, 8, 4, 2, 1, 1, 0), reshaped(4, 4, 4, 2, 2, 1, 1, 1, 0)
LAYER = Layer((32, 64, 128))


@pytest.mark.parametrize(
    ("name", "target", "renamed"),
    [
        ("Mali-G925-Immortalis", None, "G720"),
        ("Mali-LODX r0p0", None, "G610"),
        ("Mali-G725", "g715", "G715"),
        ("cpu", "Mali-G725", "G720"),
        ("Mali-G720", None, None),
    ],
)
def test_every_way_to_load_the_files_renames_a_fifth_gen_gpu(tmp_path, name, target, renamed):
    model = model_of([(LAYER, R)], replace(G610, name=name))
    summary = export(model, tmp_path, target=target)
    assert summary.guide_path.read_text().count(f"GPUTarget::{renamed});") == 3 * bool(renamed)
    assert f"_{(renamed or 'g720').lower()}_MP2;" in summary.tuner_path.read_text()


def test_tuner_csv_of_a_fifth_gen_gpu_keeps_its_choices_and_its_rows(tmp_path):
    text = (DATA / "acl-tuner" / "with-n64.csv").read_text()
    (recorded := tmp_path / "run.csv").write_text(text.replace("g610", "5th Gen"))
    winners = [(x, x.default_config) for x in read_tuner_layers(recorded) if x.shape.m == 96]
    model = model_of(winners, Device("cpu"))
    summary = export(model, tmp_path, target="g720", tuner_csvs=[recorded])
    assert summary.renamed == ("g720",)
    assert {each.reason for each in summary.layers} == {Reason.NO_FASTER}
    assert set(text.replace("g610", "g720").split()) < set(summary.tuner_path.read_text().split())


def test_query_takes_the_gpu_to_be_renamed_and_says_so(tmp_path, caplog):
    export(model_of([(LAYER, R)], Device("Mali-G725")), tmp_path)
    [row] = query(tmp_path, LAYER, "Mali-G725").itertuples()
    assert (row.target, row.decided_by) == ("g720", "file") and "set_target" in caplog.text
    assert query(None, LAYER, "Mali-G725")["target"].item() == "5th Gen"


def test_name_is_diagnosed_from_any_kernels_key(tmp_path):
    mlgo = read_mlgo(export(model_of([(LAYER, R)], Device("Mali-G725")), tmp_path))
    assert "GPUTarget::G720" in name_problem(mlgo, ["pooling_layer_f32_5th Gen_MP2"])
    assert not name_problem(mlgo, ["activation_layer_f32_midgard_MP2"])


def test_table_that_lists_no_extensions_leaves_mmul_alone(tmp_path):
    summary = export(train(DATA / "g720-mmul.csv"), tmp_path)
    assert [each.reason for each in summary.layers] == [Reason.MMUL]
    [row] = query(tmp_path, [(128, 576, 576)]).itertuples()
    assert (row.decided_by, row.strategy) == ("acl", "mmul")


def test_query_fails_on_a_file_that_makes_acl_fail_and_export_mends_it(run_cli, tmp_path):
    text = (DATA / "acl-tuner" / "n64.mlgo").read_text().replace("g610", "g720")
    (tmp_path / "heuristics.mlgo").write_text(text)
    (shapes := tmp_path / "shapes.csv").write_text("128,64,576,1\n")
    failed = run_cli("query", tmp_path, "-g", shapes)
    assert failed.returncode == 1 and ",error," in failed.stdout and "fail" in failed.stderr
    export(model_of([(Layer((128, 64, 576)), R)], Device("Mali-G720")), tmp_path)
    assert query(tmp_path, shapes)["strategy"].item() == "mmul"


@pytest.mark.parametrize(("release", "is_unread"), [("v52.3.0", False), ("v53.1.0", True)])
def test_unread_release_is_said_to_be_so_and_keeps_f16_mmul(tmp_path, caplog, release, is_unread):
    model = model_of([(Layer((m, 64, 128), "f16"), S) for m in (48, 49)], general=S)
    summary = export(model, tmp_path, target="g720", acl_version=release, cover="all")
    frame = query(
        tmp_path, [(m, 64, 128) for m in (48, 49, 50)], data_type="f16", acl_version=release
    )
    assert frame["strategy"].tolist() == ["reshaped", *["mmul" if is_unread else "reshaped"] * 2]
    assert {"newer than v52.3.0" in text for text in (str(summary), caplog.text)} == {is_unread}
