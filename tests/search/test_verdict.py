"""A folder gives the same verdict later as `tune` gave at its end."""

import pytest
from msgspec.structs import replace

from gemm_tuner import api
from gemm_tuner.acl.targets import GpuChoice
from gemm_tuner.journal.file import JOURNAL_NAME
from gemm_tuner.problem.measurement import Observation, Purpose, Status
from gemm_tuner.report.fates import NO_WINNER, NOT_MEASURED
from gemm_tuner.report.verdict import Finding, NextStep, Unfinished, judge
from gemm_tuner.results.ranking import rank
from tests.search.landscape import CONFIGS, LAYERS, time_us
from tests.sweep.simulated import DEVICE, SimulatedRunner

FEW, SOME_CONFIGS = LAYERS[3::3], CONFIGS[::8]
WORDS = "provisional", "headline", "interval", "basis", "claims", "warnings", "step"


def read_later(folder):
    model = api.train(folder, evaluate=False).model
    return judge(rank(folder), model, folder, GpuChoice())


def tuned(layers, folder, **options):
    (device,) = api.tune(layers, folder, **{"configs": SOME_CONFIGS} | options).devices
    now, later = device.verdict, read_later(folder)
    assert [getattr(now, name) for name in WORDS] == [getattr(later, name) for name in WORDS]
    assert now.layers.equals(later.layers)
    return later


def interrupt(*_):
    raise KeyboardInterrupt


def test_a_finished_run_has_an_interval_and_savings_that_add_up(plug_in, tmp_path):
    plug_in()
    verdict = tuned(FEW, tmp_path)
    assert (verdict.finding, verdict.step, verdict.warnings) == (Finding.FASTER, NextStep.LOAD, ())
    assert verdict.interval and not verdict.provisional
    saved_us = verdict.gains.baseline_us - verdict.gains.time_us
    assert verdict.layers["saved_us"].sum() == pytest.approx(saved_us)


@pytest.mark.parametrize("step", ["search.run.hold_finals", "tune.device.prove"])
def test_an_interrupted_run_is_provisional_until_resumed(plug_in, tmp_path, monkeypatch, step):
    plug_in()
    with monkeypatch.context() as patch:
        patch.setattr(f"gemm_tuner.{step}", interrupt)
        verdict = tuned(FEW, tmp_path)
    assert (verdict.unfinished, verdict.step) == (Unfinished.INTERRUPTED, NextStep.CARRY_ON)
    assert verdict.headline.startswith("So far") and not verdict.interval
    assert not tuned(FEW, tmp_path).provisional


def test_a_killed_run_is_provisional(plug_in, tmp_path):
    plug_in()
    tuned(FEW, tmp_path)
    lines = (journal := tmp_path / JOURNAL_NAME).read_text().splitlines(keepends=True)
    journal.write_text("".join(line for line in lines if '"stopped"' not in line))
    assert read_later(tmp_path).unfinished is Unfinished.INTERRUPTED


def test_half_a_sweep_is_provisional(tmp_path):
    plan = api.plan_sweep(FEW, SOME_CONFIGS, count=len(SOME_CONFIGS))
    api.sweep(plan, tmp_path, choice=api.RunnerChoice(runner=SimulatedRunner()), extension=None)
    verdict = read_later(tmp_path)
    assert verdict.step is NextStep.FINISH
    assert verdict.layers["reason"].tolist()[1:] == [NOT_MEASURED] * 2


def test_layers_that_fail_or_cannot_be_tuned_are_named_with_the_reason(plug_in, tmp_path):
    class Runner(SimulatedRunner):
        def answer(self, request):
            if request.experiment.shape == LAYERS[0].shape and request.purpose is not Purpose.DRIFT:
                return Observation.failed(request, Status.RUN_FAILED, "error -5")
            return super().answer(request)

    plug_in(Runner(time_us=time_us, device=replace(DEVICE, name="Mali-G715")))
    verdict = tuned([LAYERS[0], *FEW], tmp_path, acl_version="v24.08")
    reasons = verdict.layers.set_index("m")["reason"]
    assert (reasons[16], reasons[49]) == (NO_WINNER, api.Reason.CLAIMED)
    assert "MMUL" in reasons[196] and "MMUL" in reasons[784]
    assert verdict.claims == "The file changes 1 of 4 layers, and leaves 3 to ACL"
    failures, reach = verdict.warnings
    assert "experiments failed" in failures and "MMUL" in reach


def test_no_gain_is_stated_for_winners_that_the_file_no_longer_holds(plug_in, tmp_path):
    plug_in()
    tuned(FEW[0], tmp_path)
    verdict = tuned(replace(FEW[0], shape=FEW[0].shape._replace(m=50)), tmp_path, replace=True)
    assert verdict.layers["reason"].tolist() == [api.Reason.ABSENT, api.Reason.CLAIMED]
    assert (verdict.layers["saved_us"] > 0).tolist() == [False, True]
