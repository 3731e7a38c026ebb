import pytest

from gemm_tuner.journal.effort import Stop
from gemm_tuner.journal.file import JOURNAL_NAME
from gemm_tuner.journal.reading import read_journal
from gemm_tuner.problem.errors import InputError
from gemm_tuner.problem.measurement import Purpose
from gemm_tuner.runners.choice import RunnerChoice
from gemm_tuner.tune.run import tune
from tests.search.landscape import CONFIGS, LAYERS, lost

FEW = LAYERS[::4]


def replay(table, folder, layers=LAYERS, **options):
    return tune(layers, folder, choice=RunnerChoice(replay=table, target="g610"), **options)


def journalled(folder):
    observations = (line.observation for line in read_journal(folder / JOURNAL_NAME).observed)
    return [each.experiment for each in observations if each.purpose is not Purpose.DRIFT]


def test_a_share_asks_for_so_many_rows_once_and_exports_nearly_the_best(table, tmp_path):
    tuning = replay(table, tmp_path, budget="10%")
    asked = journalled(tmp_path)
    assert len(asked) == len(set(asked)) == len(LAYERS) * len(CONFIGS) // 10
    assert tuning.devices[0].effort.stop is Stop.SHARE
    assert lost(tmp_path) < 0.02
    assert {"model.json", "report.html", "acl_tuner.csv"} < {x.name for x in tmp_path.iterdir()}


def test_the_default_stops_early_within_a_percent(table, tmp_path):
    effort = replay(table, tmp_path).devices[0].effort
    assert effort.stop is Stop.SETTLED
    assert effort.measured < effort.candidates / 2
    assert lost(tmp_path) < 0.01
    assert replay(table, tmp_path).devices[0].effort.measured == effort.measured


def test_a_seed_decides_the_run(table, tmp_path):
    for name, seed in ("a", 1), ("b", 1), ("c", 2):
        replay(table, tmp_path / name, FEW, budget="10%", seed=seed)
    assert journalled(tmp_path / "a") == journalled(tmp_path / "b") != journalled(tmp_path / "c")


def test_a_larger_share_carries_on_up_to_the_whole_table(table, tmp_path):
    replay(table, tmp_path, FEW, budget="5%")
    first = journalled(tmp_path)
    tuning = replay(table, tmp_path, FEW, budget="100%")
    everything = journalled(tmp_path)
    assert everything[: len(first)] == first
    assert len(everything) == len(set(everything)) == len(FEW) * len(CONFIGS)
    assert tuning.devices[0].effort.stop is Stop.EXHAUSTED
    assert lost(tmp_path, FEW) < 0.005


def test_shapes_that_the_table_lacks_are_named(table, tmp_path, caplog):
    caplog.set_level("INFO")
    replay(table, tmp_path, [LAYERS[0], (7, 7, 7)], configs=CONFIGS[:2])
    assert "Not tuning 7,7,7,1 f32: none of the configs that ACL would take" in caplog.text
    assert {each.config for each in journalled(tmp_path)} == set(CONFIGS[:2])
    with pytest.raises(InputError, match=r"no layer can be tuned.*7,7,7,1"):
        replay(table, tmp_path / "none", (7, 7, 7))
