"""Starting from earlier results, tuning files and the memory of a GPU."""

from math import prod

import pytest
from msgspec.structs import replace

from gemm_tuner import api
from gemm_tuner.tune import memory
from tests.search.landscape import CONFIGS, LAYERS, lost, time_us, write_table
from tests.sweep.simulated import DEVICE, SimulatedRunner
from tests.tuning_files import chosen_configs

KNOWN, NEW = LAYERS[::2], LAYERS[1::2]
FEW = LAYERS[3::3]
ODD = api.Config.from_fields(api.Strategy.RESHAPED_RHS_ONLY, 3, 3, 3, 3, 0, 0, 0)


def tune(layers, folder, time_us=time_us, device=DEVICE, **options):
    """What it timed."""
    runner = SimulatedRunner(time_us=time_us, device=device)
    options.setdefault("configs", CONFIGS)
    api.tune(layers, folder, choice=api.RunnerChoice(runner=runner), **options)
    return {x.experiment for x in runner.asked if x.purpose is not api.Purpose.DRIFT}


def winners(folder):
    return chosen_configs(folder / "heuristics.mlgo", "g610", FEW)


def odd_wins(experiment):
    """No model would guess it, and it is not among the shipped configs."""
    return time_us(experiment) / (20 if experiment.config == ODD else 1)


def test_results_for_other_layers_make_a_small_share_enough(table, tmp_path):
    prior, choice = write_table(tmp_path / "old.csv", KNOWN), api.RunnerChoice(replay=table)
    api.tune(NEW, tmp_path, choice=choice, target="g610", budget="20%", prior=prior)
    assert lost(tmp_path, NEW) < 0.02


def test_a_misleading_prior_is_overruled_by_measurements(tmp_path):
    tune(FEW, tmp_path / "old", lambda each: 1e8 / time_us(each))
    timed = tune(FEW, tmp_path / "new", prior=tmp_path / "old", cold=True)
    assert lost(tmp_path / "new", FEW) < 0.02
    for folder in "old", "new":
        assert {*map(api.Layer.run_with, FEW, winners(tmp_path / folder))} <= timed


@pytest.mark.parametrize("source", ["old", "old/heuristics.mlgo", "old/model.json", "files"])
def test_an_old_winner_is_timed_again_even_if_it_is_no_candidate(tmp_path, source):
    tune(FEW, tmp_path / "old", odd_wins, configs=[ODD])
    api.export(tmp_path / "old", tmp_path / "files")
    updated = replace(DEVICE, driver="newer")
    tune(FEW, tmp_path / "new", odd_wins, updated, prior=[tmp_path / source], cold=True)
    assert winners(tmp_path / "new") == [ODD] * len(FEW)


def test_new_results_do_not_push_a_better_answer_out_of_the_folders_file(tmp_path):
    tune(FEW, tmp_path / "old", odd_wins, replace(DEVICE, compute_units=9), configs=[ODD])
    api.export(tmp_path / "old", tmp_path / "files")
    tune(FEW, tmp_path / "files", odd_wins, configs=None, budget="2%")
    assert winners(tmp_path / "files") == [ODD] * len(FEW)


@pytest.mark.parametrize(
    ("options", "is_recalled"),
    [
        ({"device": replace(DEVICE, driver="newer")}, True),
        ({"device": replace(DEVICE, compute_units=2)}, False),
        ({"cold": True}, False),
        ({"configs": CONFIGS}, False),
    ],
)
def test_a_gpus_winners_are_remembered_across_drivers(tmp_path, options, is_recalled):
    tune(FEW, tmp_path / "old", odd_wins, configs=[ODD])
    timed = tune(FEW, tmp_path / "new", odd_wins, budget="2%", **{"configs": None} | options)
    assert any(each.config == ODD for each in timed) == is_recalled


def test_the_memory_leads_to_the_best_of_other_layers_sooner(tmp_path):
    def reached(timed):
        return prod(min(time_us(x) for x in timed if x.shape == layer.shape) for layer in NEW)

    tune(KNOWN, tmp_path / "first", budget="30%")
    warm = tune(NEW, tmp_path / "warm", budget="4%")
    cold = tune(NEW, tmp_path / "cold", budget="4%", cold=True)
    assert reached(warm) < reached(cold) / 1.05 ** len(NEW)


def test_the_memory_stays_small_and_survives_damage(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "MOST_LESSONS", 2)
    tune(FEW, tmp_path / "old")
    setup, (path,) = SimulatedRunner().setup, memory.cache_home().rglob("*.msgpack")
    whole = path.read_bytes()
    assert len(memory.recall(setup)) == 2
    for place in range(0, len(whole), 7):
        path.write_bytes(whole[:place] + b"\0" + whole[place + 1 :])
        assert all(min(x.shape) and min(x.configs[0][1:4]) for x in memory.recall(setup))
    path.write_bytes(whole[:100])
    tune(FEW, tmp_path / "new")
    assert len(memory.recall(setup)) == 2


@pytest.mark.parametrize("name", ["absent", "bad.mlgo"])
def test_a_prior_that_cannot_be_read_is_named(run_cli, table, tmp_path, name):
    (tmp_path / "bad.mlgo").write_text("<header>")
    job = "-gbert_tiny", "--replay", table, "--target", "g610", "-o", tmp_path / "out"
    done = run_cli("tune", *job, "--prior", tmp_path / name)
    assert done.returncode == 2
    assert name in done.stderr
