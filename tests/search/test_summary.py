"""What `tune` claims, above all when it has measured little."""

import re

import pytest
from msgspec.structs import replace

from gemm_tuner import api
from gemm_tuner.measure.session import open_sessions
from gemm_tuner.problem.measurement import Build, Observation, Purpose, Request, Status
from gemm_tuner.runners.choice import RunnerChoice
from gemm_tuner.tune.run import tune
from tests.search.landscape import CONFIGS, LAYERS, time_us
from tests.sweep.simulated import SimulatedRunner

FEW = LAYERS[3::3]


def test_a_tiny_budget_is_called_too_little(plug_in, tmp_path):
    plug_in()
    text = str(tune(FEW, tmp_path, budget="0.000001s"))
    assert "Provisional: the budget ended" in text and "a larger --budget" in text
    assert "interval" not in text


def test_a_small_share_is_provisional_until_the_search_settles(table, tmp_path):
    def summary(budget):
        choice = RunnerChoice(replay=table, target="g610")
        return str(tune(FEW, tmp_path, choice=choice, budget=budget))

    assert "Provisional" in summary("3%")
    assert "Provisional" in summary("10%")
    assert "Provisional" not in summary(None)
    assert "Provisional" not in summary("3%")  # the folder holds far more by now


def test_the_gain_is_provisional_if_the_finals_are_interrupted(plug_in, tmp_path, monkeypatch):
    def hold_finals(*_):
        raise KeyboardInterrupt

    plug_in()
    monkeypatch.setattr("gemm_tuner.search.run.hold_finals", hold_finals)
    text = str(tune(replace(FEW[0], default_config=CONFIGS[-1]), tmp_path, configs=CONFIGS[:2]))
    assert re.search(r"Provisional: the run was interrupted.\nSo far the GEMMs are [\d.]+×", text)
    assert "interval" not in text


@pytest.mark.parametrize(("build", "compared"), [(Build.EXACT, 1), (Build.GENERIC, 0)])
def test_a_winner_is_compared_only_with_a_baseline_built_alike(plug_in, tmp_path, build, compared):
    plug_in(SimulatedRunner(time_us=lambda e: 100 if e.config == CONFIGS[0] else 500))
    layer = replace(FEW[0], default_config=CONFIGS[1])
    with open_sessions(tmp_path) as (session,):
        session.note_layers([layer])
        session.measure([Request(layer.run_with(CONFIGS[0]), build=build)])
        session.measure([Request(layer.run_with(CONFIGS[1]), build=Build.EXACT)])
    assert api.gains(tmp_path).compared == compared


@pytest.mark.parametrize("failing", [1, 2])
def test_a_default_that_cannot_be_timed_is_named_with_its_reason(plug_in, tmp_path, failing):
    layers = [replace(layer, default_config=CONFIGS[-1]) for layer in FEW[:2]]
    refused = [layer.run_with(CONFIGS[-1]) for layer in layers[:failing]]

    class Runner(SimulatedRunner):
        def answer(self, request):
            if request.experiment in refused and request.purpose is not Purpose.DRIFT:
                return Observation.failed(request, Status.UNSUPPORTED, "no images")
            return super().answer(request)

    plug_in(Runner(time_us=time_us))
    lines = str(tune(layers, tmp_path, configs=CONFIGS[:2]).devices[0]).splitlines()
    named = [line for line in lines if "cannot be timed" in line]
    for line, each in zip(named, refused, strict=True):
        assert line.endswith(f"ACL's choice, {each.config}, cannot be timed here: no images")
        assert str(each.shape) in line and "×" not in line


def test_winners_and_gains_take_a_folder(plug_in, tmp_path):
    plug_in()
    (device,) = tune(FEW, tmp_path, configs=CONFIGS[::16]).devices
    assert api.winners(str(tmp_path))["config"].tolist() == device.gains.layers["config"].tolist()
    assert api.gains(str(tmp_path)).speedup == device.gains.speedup
