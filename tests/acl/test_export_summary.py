"""What an export takes, and what its summary and its load lines tell users."""

import pytest

from gemm_tuner.export.folder import export
from gemm_tuner.export.query import query
from gemm_tuner.heuristic.model import save_model
from gemm_tuner.heuristic.train import Training
from gemm_tuner.problem.device import Device
from gemm_tuner.problem.errors import InputError
from gemm_tuner.problem.experiment import Layer, Shape
from tests.acl.models import model_of, reshaped, rhs_only
from tests.tuning_files import chosen_configs

LAYER = Layer(Shape(96, 64, 128))
R, S = rhs_only(3, 8, 4, 64, 1, 1, 0), reshaped(4, 4, 4, 2, 2, 1, 1, 1, 0)
MODEL = model_of([(LAYER, R)])
ON_CPU = model_of([(LAYER, R)], Device("cpu", compute_units=2, max_work_group_size=64))
TUNER_ON = "tuner(true)", "save_to_file", "--enable-tuner", '"TuningLevel", 2}}});', "level 2"


def test_times_and_cores_of_another_device_are_pointed_out(tmp_path):
    text = str(export(ON_CPU, tmp_path, target="g610"))
    assert "not from a Mali. A real g610" in text and "Only a GPU with 2 cores, like cpu" in text
    assert "These times" not in str(export(MODEL, tmp_path))


def test_every_load_line_leaves_acls_tuner_on(tmp_path):
    text = export(MODEL, tmp_path).guide_path.read_text()
    assert all(each in text for each in TUNER_ON)


def test_a_guide_of_the_users_own_is_never_replaced(tmp_path):
    guide = export(MODEL, tmp_path).guide_path
    assert export(MODEL, tmp_path).guide_path == guide == tmp_path / "LOADING.md"
    guide.write_text("mine")
    summary = export(MODEL, tmp_path, replace=True)
    assert guide.read_text() == "mine" and "reload_from_file" in summary.guide_path.read_text()
    assert f"as {summary.guide_path.name} shows" in str(summary)


def test_the_guide_keeps_the_renaming_of_a_gpu_that_the_file_keeps(tmp_path):
    export(model_of([(LAYER, R)], Device("Mali-G925")), first := tmp_path / "first")
    merged = export([first / "heuristics.mlgo", MODEL], tmp_path / "second")
    assert "GPUTarget::G720" in merged.guide_path.read_text()
    assert "GPUTarget::G720" in export(MODEL, first).guide_path.read_text()
    assert "set_target" not in export(MODEL, first, replace=True).guide_path.read_text()


def test_names_stay_text_in_the_guide(tmp_path):
    device = Device("<b>\n# [x](y)", compute_units=2)
    folder = tmp_path / '"; ```'
    text = export(model_of([(LAYER, R)], device), folder, target="g610").guide_path.read_text()
    assert r"\<b\> # \[x\](y)" in text and folder.name not in text


def test_shapes_that_are_equal_in_float32_are_pointed_out(tmp_path):
    def summary(step):
        winners = [(Layer(Shape(m, 64, 8)), R) for m in (2**24, 2**24 + step)]
        return str(export(model_of(winners), tmp_path))

    assert "16777216,64,8,1 and 16777217,64,8,1 share one config" in summary(1)
    assert "one config" not in summary(2)


def test_training_is_exported_as_its_model(tmp_path):
    summary = export(Training(MODEL, {}, ()), tmp_path)
    assert chosen_configs(summary.mlgo_path, None, LAYER, raw=True) == [R]


@pytest.mark.parametrize("subfolder", ["", "board"])
def test_folders_stand_for_the_files_in_them(tmp_path, subfolder):
    with pytest.raises(InputError, match=r"a folder with a model\.json"):
        export(tmp_path, tmp_path / "out")
    (tmp_path / subfolder).mkdir(exist_ok=True)
    save_model(MODEL, tmp_path / subfolder / "model.json")
    export(tmp_path, tmp_path / "out")
    assert query(tmp_path / "out", LAYER, "Mali-G610")["m0"].tolist() == [3]
