"""`tune` into a folder that already holds something."""

import logging

import pytest

from gemm_tuner.heuristic.model import load_model
from gemm_tuner.problem.errors import InputError
from gemm_tuner.tune.run import tune
from tests.search.landscape import CONFIGS, LAYERS

LAYER, TWO_CONFIGS = LAYERS[0], CONFIGS[:2]


def test_a_file_that_cannot_be_added_to_is_refused_before_measuring(plug_in, tmp_path):
    (tmp_path / "heuristics.mlgo").write_text("# mine")
    runner = plug_in()
    with pytest.raises(InputError, match=r"line 1.*--replace"):
        tune(LAYER, tmp_path, configs=TWO_CONFIGS)
    assert not runner.asked


@pytest.mark.parametrize("name", ["model.json", "report.html"])
@pytest.mark.parametrize("has_journal", [False, True])
def test_the_users_own_file_is_not_replaced(plug_in, tmp_path, name, has_journal):
    if has_journal:
        plug_in()
        tune(LAYER, tmp_path, configs=TWO_CONFIGS)
    (tmp_path / name).write_text('{"mine": 1}')
    runner = plug_in()
    with pytest.raises(InputError, match=f"{name} was not written by a run in that folder"):
        tune(LAYERS[1], tmp_path, configs=TWO_CONFIGS)
    assert (tmp_path / name).read_text() == '{"mine": 1}'
    assert not runner.asked


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("model.json", lambda whole: whole[:100]),
        ("model.json", lambda whole: whole.replace(b'"shape"', b'"sh\xffpe"')),
        ("model.json", lambda whole: whole.replace(b'"config"', b'"confih"')),
        ("report.html", lambda whole: bytes(len(whole))),
    ],
)
def test_a_damaged_file_is_made_again_from_the_journal(plug_in, tmp_path, name, damage):
    plug_in()
    tune(LAYER, tmp_path, configs=TWO_CONFIGS)
    (tmp_path / name).write_bytes(damaged := damage((tmp_path / name).read_bytes()))
    tune(LAYER, tmp_path, configs=TWO_CONFIGS)
    assert load_model(tmp_path / "model.json").layers and (tmp_path / name).read_bytes() != damaged
    assert (tmp_path / f"{name}.damaged1").read_bytes() == damaged


def test_a_truncated_tuner_csv_is_noticed_before_measuring(plug_in, tmp_path):
    (tmp_path / "acl_tuner.csv").write_text("lws\nim2col_f32_g610_MP4;8;1;1\ngemm_mm_resh")
    runner = plug_in()
    with pytest.raises(InputError, match=r"acl_tuner.csv, line 3"):
        tune(LAYER, tmp_path, configs=TWO_CONFIGS)
    assert not runner.asked


def test_layers_from_earlier_runs_are_said_to_be_merged(plug_in, tmp_path, caplog):
    caplog.set_level(logging.INFO, "gemm_tuner")
    plug_in()
    for _ in range(2):
        tune(LAYERS[:2], tmp_path, configs=TWO_CONFIGS)
    assert "merged" not in caplog.text
    assert len(tune(LAYERS[2], tmp_path, configs=TWO_CONFIGS).devices[0].gains.layers) == 3
    assert "also holds 2 layers from earlier runs" in caplog.text


def test_an_exported_tuner_csv_is_not_silently_taken_for_acls_defaults(plug_in, tmp_path, caplog):
    plug_in()
    tune(LAYER, tmp_path / "first", configs=TWO_CONFIGS)
    exported = tmp_path / "first/acl_tuner.csv"
    (tmp_path / "acl_tuner.csv").write_bytes(exported.read_bytes())
    tune(tmp_path / "acl_tuner.csv", tmp_path / "second", configs=TWO_CONFIGS)
    assert "no tuning file loaded" not in caplog.text
    tune(exported, tmp_path / "second", configs=TWO_CONFIGS)
    assert "give a CSV that ACL wrote with no tuning file loaded" in caplog.text
