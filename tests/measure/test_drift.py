import logging
import os

import numpy as np
import pytest

from gemm_tuner.measure.session import Session
from gemm_tuner.problem.measurement import Purpose
from gemm_tuner.results.sources import load_one
from gemm_tuner.results.table import experiments_of
from gemm_tuner.runners.base import FixedPool
from tests.sweep.faulty import failures, run_sweep, some_plan
from tests.sweep.simulated import SimulatedRunner, some_requests, true_time_us

PLAN = some_plan(12, 48)


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)  # a thousand tiny batches would each sync


class Drifting(SimulatedRunner):
    """`slowness_at` takes the number of requests so far."""

    def __init__(self, slowness_at, **options):
        super().__init__(**options)
        self._slowness_at = slowness_at

    def answer(self, request):
        self.slowness = self._slowness_at(len(self.asked))
        return super().answer(request)


def time_lost(sources):
    frame = load_one(sources).frame
    frame = frame.assign(true=[true_time_us(each) for each in experiments_of(frame)])
    shapes = frame.groupby("m")
    chosen = frame.loc[shapes["time_us"].idxmin(), "true"].to_numpy()
    return np.exp(np.log(chosen / shapes["true"].min().to_numpy()).mean()) - 1


@pytest.mark.parametrize("batch_s", [1e-9, 1e6])
@pytest.mark.parametrize("drop_at", [9, 150, 400])
def test_a_drop_to_half_speed_costs_under_one_percent(tmp_path, drop_at, batch_s, caplog):
    caplog.set_level(logging.INFO, "gemm_tuner.measure")
    run_sweep(tmp_path / "steady", PLAN, SimulatedRunner(noise=0.01), batch_s=batch_s)
    runner = Drifting(lambda count: 2 if count > drop_at else 1, noise=0.01)
    run_sweep(tmp_path / "drop", PLAN, runner, batch_s=batch_s)
    assert failures(tmp_path / "drop", PLAN) == {}
    assert time_lost(tmp_path / "drop") <= time_lost(tmp_path / "steady") + 0.01
    assert "changed speed" in caplog.text
    assert "dropped because the device changed speed" in load_one(tmp_path / "drop").notes[0]
    frame = load_one(tmp_path / "drop").frame
    scales = frame["time_us"] / [true_time_us(each) for each in experiments_of(frame)]
    assert (scales.groupby(frame["m"]).agg(lambda each: each.max() / each.min()) < 1.1).all()


def test_a_device_that_recovers_is_waited_for(tmp_path):
    class Cooling(SimulatedRunner):
        checks_while_hot = 0

        def answer(self, request):
            is_hot = len(self.asked) > 100 and self.checks_while_hot < 4
            self.checks_while_hot += is_hot and request.purpose is Purpose.DRIFT
            self.slowness = 2 if is_hot else 1
            return super().answer(request)

    run_sweep(tmp_path, PLAN, runner := Cooling())
    frame = load_one(tmp_path).frame
    assert runner.checks_while_hot == 4
    assert list(frame["time_us"]) == pytest.approx(
        list(map(true_time_us, experiments_of(frame))), 1e-3
    )


def test_callers_never_see_what_a_drift_made_void(tmp_path):
    requests, seen = some_requests(2, 20), []
    runner = Drifting(lambda count: 2 if count > 50 else 1)
    with Session(tmp_path, FixedPool(runner)) as session:
        first = session.measure(requests, seen.append)
        again = session.measure(requests, seen.append)
        assert session.past == seen == first + again
    assert [each.time_us for each in again] == pytest.approx([each.time_us for each in first], 1e-3)


def test_resuming_on_a_slower_day_keeps_each_shape_on_one_scale(tmp_path):
    run_sweep(tmp_path, some_plan(1, 48, count=10), SimulatedRunner())
    run_sweep(tmp_path, some_plan(1, 48), SimulatedRunner(slowness=1.5))
    frame = load_one(tmp_path).frame
    assert list(frame["time_us"]) == pytest.approx(
        list(map(true_time_us, experiments_of(frame))), 1e-3
    )


def test_noise_and_single_spikes_are_not_taken_for_drift(tmp_path):
    runner = Drifting(lambda count: 5 if count % 7 == 0 else 1, noise=0.03)
    run_sweep(tmp_path, some_plan(4, 48), runner, batch_s=1e-9)
    assert load_one(tmp_path).notes == ()


def test_a_device_that_never_settles_does_not_hang_the_sweep(tmp_path):
    run_sweep(tmp_path, PLAN, Drifting(lambda count: 1.005**count), batch_s=1e6)
    assert failures(tmp_path, PLAN) == {}
    assert any("kept although" in note for note in load_one(tmp_path).notes)


def test_a_restless_device_is_named_once_and_its_changes_are_counted(tmp_path, caplog):
    caplog.set_level(logging.INFO, "gemm_tuner.measure.drift")
    runner = Drifting(lambda count: 1 + count // 40 % 2)
    summary = run_sweep(tmp_path, some_plan(4, 48), runner, batch_s=1e-9, cooling_s=0.01)
    assert summary.speed_changes > 5
    assert f"changes of the device's speed: {summary.speed_changes}" in str(summary)
    assert len(caplog.messages) == 1
    assert all(line.startswith("Mali-G610 r0p0 ") for line in caplog.messages)
    assert "pausing" not in caplog.text
