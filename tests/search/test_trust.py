"""What `tune` believes, claims and states, when readings and builds cannot be relied on."""

from pathlib import Path
from threading import Event

import pytest
from msgspec.structs import replace

from gemm_tuner import api
from gemm_tuner.measure.device_lock import DeviceLock
from gemm_tuner.runners.base import Building
from gemm_tuner.search.disturbance import Disturbance
from tests.search.landscape import CONFIGS, LAYERS, time_us
from tests.search.unsteady import Unsteady, score
from tests.sweep.simulated import SimulatedRunner
from tests.tuning_files import chosen_configs

CASES = Path(__file__).parent / "cases"
FEW = LAYERS[3::3]


def tune(runner, layers, folder, **options):
    return api.tune(layers, folder, choice=api.RunnerChoice(runner=runner), **options)


def claims(folder, layers):
    return chosen_configs(folder / "heuristics.mlgo", "g610", layers)


@pytest.mark.parametrize("condition", [{"share": 0.3}, {"share": 0.5, "reference_too": True}])
def test_disturbed_experiments_move_neither_the_winners_nor_the_gain(tmp_path, condition):
    lost, true_gain, stated = score(Unsteady(1, **condition), FEW, tmp_path)
    assert lost < 0.05
    assert stated.speedup == pytest.approx(true_gain, rel=0.01)


def test_one_noisy_timing_does_not_eliminate_the_winner(tmp_path):
    true_us = dict(zip(CONFIGS, [8.7, 10, 10.2, 12], strict=False))

    class Runner(SimulatedRunner):
        def answer(self, request):
            answer, config = super().answer(request), request.experiment.config
            if config != CONFIGS[0] or sum(x.experiment.config == config for x in self.asked) > 1:
                return answer
            launch = replace(answer.launches[0], samples_us=(18.9, 24.0, 15.6, 7.0))
            return replace(answer, launches=(launch,))

    layer = replace(FEW[0], default_config=CONFIGS[3])
    tune(Runner(time_us=lambda x: true_us.get(x.config, 9)), layer, tmp_path, configs=CONFIGS[:4])
    assert claims(tmp_path, [layer]) == [CONFIGS[0]]


def test_the_gain_is_that_of_fresh_timings_and_a_winner_that_they_refute_is_dropped(tmp_path):
    layers = [replace(layer, default_config=CONFIGS[1]) for layer in FEW[:2]]

    class Runner(SimulatedRunner):
        def answer(self, request):
            is_winner = request.experiment.config == CONFIGS[0]
            in_proof = 1.6 if request.experiment.shape == layers[0].shape else 2.1
            self.slowness = in_proof if is_winner and request.purpose is api.Purpose.PROOF else 1
            return super().answer(request)

    runner = Runner(time_us=lambda x: 100 if x.config == CONFIGS[0] else 200)
    gains = tune(runner, layers, tmp_path, configs=CONFIGS[:1]).devices[0].gains
    assert gains.speedup == pytest.approx(400 / 360)
    assert gains.low < 1 < gains.high  # the two contexts disagree by far more than that gain
    assert runner.contexts == 2
    assert claims(tmp_path, layers) == [CONFIGS[0], None]
    assert api.gains(tmp_path).speedup == gains.speedup
    assert (tmp_path / "acl_tuner.csv").read_text().count(
        "gemm_mm"
    ) == 2  # ACL's choice has one too


def test_another_gpus_tuner_csv_does_not_stand_in_for_this_malis_choice(tmp_path):
    key = "gemm_mm_reshaped_only_rhs_nt_f32_g77_MP9"
    layer = replace(FEW[0], default_config=CONFIGS[1], tuner_key=key)
    runner = SimulatedRunner(time_us=lambda x: 100 if x.config in CONFIGS[:2] else 50)
    tune(runner, layer, tmp_path, configs=CONFIGS[:1])
    assert claims(tmp_path, FEW[:1]) == [None]
    assert api.winners(tmp_path)["time_us"].item() == pytest.approx(50)


def test_of_two_that_tie_the_one_that_is_quick_untuned_wins(tmp_path):
    class Runner(SimulatedRunner):
        def answer(self, request):
            answer = super().answer(request)
            (launch,) = answer.launches
            if launch.untuned_us and request.experiment.config == CONFIGS[0]:
                launch = replace(launch, untuned_us=2 * launch.untuned_us)
            return replace(answer, launches=(launch,))

    times_us = dict(zip(CONFIGS, [1000, 1002, 1500], strict=False))
    layer = replace(FEW[0], default_config=CONFIGS[2])
    tune(Runner(time_us=lambda x: times_us.get(x.config, 9)), layer, tmp_path, configs=CONFIGS[:2])
    assert claims(tmp_path, [layer]) == [CONFIGS[1]]


def test_an_unsettled_search_claims_nothing_now_or_in_a_later_export(table, tmp_path):
    choice = api.RunnerChoice(replay=table)
    tuning = api.tune(LAYERS, tmp_path, choice=choice, budget="2%", target="g610")
    api.export(tmp_path / "model.json", tmp_path / "a", target="g610")
    api.export(api.train(api.results(tuning)), tmp_path / "b", target="g610")
    assert not any(any(claims(tmp_path / each, LAYERS)) for each in ("", "a", "b"))
    api.tune(LAYERS, tmp_path, choice=choice, target="g610")
    assert all(claims(tmp_path, LAYERS))


def test_a_sweep_that_covers_part_of_a_layer_does_not_settle_it(tmp_path):
    plan = api.plan_sweep(FEW[:2], CONFIGS[:4], count=6)
    api.sweep(plan, tmp_path, choice=api.RunnerChoice(runner=SimulatedRunner()), extension=None)
    assert api.winners(tmp_path)["settled"].tolist() == [True, False]


def test_a_table_without_acls_choice_gives_no_gain(tmp_path):
    table = CASES / "gain-baseline.csv"
    text = str(api.tune(table, tmp_path, choice=api.RunnerChoice(replay=table), budget="100%"))
    assert "The gain over ACL's own choices for a g610 is not known." in text


def test_a_time_that_no_gpu_could_reach_is_a_failure(tmp_path):
    table = CASES / "impossible-time.csv"
    tuning = api.tune(table, tmp_path, choice=api.RunnerChoice(replay=table), budget="100%")
    assert api.winners(tuning)["m0"].tolist() == [4]
    assert api.results(table)["status"].tolist() == ["ok", "ok", "run_failed"]


def test_a_build_that_never_ends_holds_up_nothing_else(tmp_path):
    class Runner(SimulatedRunner):
        capabilities = api.Capabilities(builds=True)

        def build_key(self, request):
            config = request.experiment.config
            return config if config.m0 == 8 and config.n0 == 2 else None

        def building(self):
            return Building(0.001, builders=2, stalled=1)

        def prepare(self, requests, progress):
            assert not any(map(self.build_key, requests))

    tuning = tune(Runner(time_us=time_us), FEW, tmp_path, configs=CONFIGS)
    assert tuning.devices[0].gains.compared == len(FEW)
    assert not tuning.devices[0].effort.is_provisional


def test_a_device_that_another_process_keeps_ends_a_budgeted_run(tmp_path, monkeypatch):
    monkeypatch.setattr("gemm_tuner.search.run.FIRST_TIME_S", 0.2)
    monkeypatch.setattr("gemm_tuner.search.run.LEAST_OPENING_S", 0.2)
    runner = SimulatedRunner(board=str(tmp_path))
    with DeviceLock(str(tmp_path)).held(Event()), pytest.raises(api.TunerError, match="no experi"):
        tune(runner, FEW, tmp_path, configs=CONFIGS, budget="0.2s")
    assert not runner.asked


def test_one_lucky_reading_does_not_make_a_device_look_noisy():
    disturbance = Disturbance()
    disturbance.note(0, [10.2, 12.0, 12.1, 11.9, 12.0, 12.2, 11.8, 12.0])
    assert 0 < disturbance.scatter < 0.01
    disturbance.note(0, [12, 11, 13, 12, 10.5, 13.5, 11.5, 12.5])
    assert disturbance.scatter > 0.05


def test_a_job_too_large_for_its_budget_starts_with_the_costliest_layers(tmp_path, monkeypatch):
    monkeypatch.setattr("gemm_tuner.search.candidates.LAYERS_A_PART", 3)
    tuning = tune(
        SimulatedRunner(time_us=time_us), LAYERS, tmp_path, configs=CONFIGS, budget="0.2s"
    )
    by_work = sorted(LAYERS, key=lambda layer: layer.shape.m * layer.shape.n)
    assert set(api.winners(tuning)["m"]) == {layer.shape.m for layer in by_work[-3:]}
    assert len(api.winners(tuning)) == 3 and tuning.devices[0].effort.is_provisional
