"""The driver misbehaves. The culprit is recorded, and nobody else."""

import math
import time

import pytest
from msgspec.structs import replace

from gemm_tuner.measure.cost import Patience, Speed
from gemm_tuner.measure.drift import REFERENCE
from gemm_tuner.problem.experiment import Shape
from gemm_tuner.problem.measurement import Observation, Purpose, Request, Status, Timing, TunerMode
from gemm_tuner.results.sources import load_one
from gemm_tuner.runners.base import RunnerCrashed, RunnerLost
from gemm_tuner.sweep.plan import plan_sweep
from tests.sweep.faulty import ProcessRunner, failures, recorded, run_sweep, some_plan
from tests.sweep.simulated import SimulatedRunner, some_configs, true_time_us

PLAN = some_plan(4, 12)
CULPRIT = PLAN.experiments()[17]


@pytest.mark.parametrize(
    ("fault", "status"),
    [("segfault", Status.CRASHED), ("spoil", Status.RUN_FAILED), ("wrong", Status.WRONG_RESULT)],
)
def test_only_the_culprits_are_blamed(tmp_path, fault, status):
    culprits = [PLAN.experiments()[place] for place in (0, 17, 18, 47)]
    run_sweep(tmp_path, PLAN, ProcessRunner(faults=dict.fromkeys(map(str, culprits), fault)))
    assert failures(tmp_path, PLAN) == dict.fromkeys(culprits, status)


def test_a_kernel_that_never_returns_times_out(tmp_path):
    run_sweep(tmp_path, PLAN, ProcessRunner(faults={str(CULPRIT): "hang"}), answer_s=0.5)
    assert failures(tmp_path, PLAN) == {CULPRIT: Status.TIMEOUT}


@pytest.mark.parametrize("faults", [{"clean-up": True}, {str(CULPRIT): "crash on release"}])
def test_a_driver_that_crashes_on_clean_up_blames_nobody(tmp_path, faults):
    run_sweep(tmp_path, PLAN, runner := ProcessRunner(faults=faults))
    assert failures(tmp_path, PLAN) == {}
    assert runner.contexts > 1


def test_a_build_that_kills_the_driver_is_found(tmp_path):
    class Fragile(SimulatedRunner):
        def prepare(self, requests, progress):
            if any(request.experiment == CULPRIT for request in requests):
                raise RunnerCrashed("the compiler crashed")

    run_sweep(tmp_path, PLAN, Fragile())
    assert failures(tmp_path, PLAN) == {CULPRIT: Status.CRASHED}


def test_a_failure_that_does_not_come_back_is_not_recorded(tmp_path):
    class Glitching(SimulatedRunner):
        def answer(self, request):
            if request.experiment == CULPRIT and self.contexts == 1:
                return Observation.failed(request, Status.RUN_FAILED, "a glitch")
            return super().answer(request)

    run_sweep(tmp_path, PLAN, Glitching())
    assert failures(tmp_path, PLAN) == {}


class Wedging(SimulatedRunner):
    """After the culprit every launch fails, on fresh contexts too, until the board restarts."""

    is_wedged = False

    def answer(self, request):
        self.is_wedged |= request.experiment == CULPRIT
        if self.is_wedged:
            return Observation.failed(request, Status.RUN_FAILED, "GPU fault")
        return super().answer(request)


def test_a_device_that_stays_broken_ends_the_sweep_without_blaming_the_innocent(tmp_path):
    for _ in range(2):
        with pytest.raises(RunnerLost, match="fails even the reference kernel: GPU fault"):
            run_sweep(tmp_path, PLAN, Wedging())
    run_sweep(tmp_path, PLAN, Wedging())
    assert failures(tmp_path, PLAN) == {CULPRIT: Status.RUN_FAILED}


def test_a_pulled_cable_blames_nobody(tmp_path):
    class Unplugged(SimulatedRunner):
        def answer(self, request):
            if request.experiment == CULPRIT and self.contexts < 4:
                raise RunnerLost("no route to the board")
            return super().answer(request)

    run_sweep(tmp_path, PLAN, Unplugged())
    assert failures(tmp_path, PLAN) == {}


def test_a_bug_in_a_runner_surfaces(tmp_path):
    with pytest.raises(ZeroDivisionError):
        run_sweep(tmp_path, PLAN, SimulatedRunner(time_us=lambda _: 1 / 0))


def test_a_large_shape_on_a_slow_device_is_no_hang(tmp_path):
    class Slow(SimulatedRunner):
        def answer(self, request):
            time.sleep(0.5 if request.purpose is Purpose.FULL else 0)
            self.pause(0)
            return super().answer(request)

    plan = plan_sweep([Shape(2048, 2048, 2048)], some_configs(1))
    run_sweep(tmp_path, plan, runner := Slow(), answer_s=0.01)
    assert failures(tmp_path, plan) == {}
    assert sum(request.purpose is Purpose.FULL for request in runner.asked) == 1


def test_time_limits_grow_with_the_search_and_with_the_slowness_of_the_device():
    def limit_s(reference_us, mode):
        speed = Speed(Patience(answer_s=0))
        speed.note_reference(REFERENCE, reference_us, 0.0)
        return speed.limit_s([Request(CULPRIT, timing=Timing(mode))])

    assert limit_s(1000, TunerMode.RAPID) == pytest.approx(100 * limit_s(10, TunerMode.RAPID))
    assert limit_s(10, TunerMode.EXHAUSTIVE) > 100 * limit_s(10, TunerMode.RAPID)


def test_a_slow_link_is_not_taken_for_a_program_that_starts_for_each_request():
    def most_requests(builds_ahead):
        speed = Speed(Patience(), builds_ahead)
        speed.note_reference(REFERENCE, 100, wall_s=0.125)
        return speed.batch_size(math.inf).requests

    assert most_requests(builds_ahead=False) == 20
    assert most_requests(builds_ahead=True) > 1000


@pytest.mark.parametrize("bad", [0.0, -3.0, math.nan, math.inf])
def test_times_that_cannot_be_never_win(tmp_path, bad):
    runner = SimulatedRunner(time_us=lambda each: bad if each == CULPRIT else true_time_us(each))
    run_sweep(tmp_path, PLAN, runner)
    assert failures(tmp_path, PLAN) == {CULPRIT: Status.RUN_FAILED}
    assert load_one(tmp_path).frame["time_us"].min() > 5


def test_one_bad_sample_among_good_ones_is_dropped(tmp_path):
    class Stuttering(SimulatedRunner):
        def answer(self, request):
            observation = super().answer(request)
            (launch,) = observation.launches
            samples = (math.nan, *launch.samples_us[1:])
            return replace(observation, launches=(replace(launch, samples_us=samples),))

    run_sweep(tmp_path, PLAN, Stuttering())
    assert failures(tmp_path, PLAN) == {}
    assert {len(each.launches[0].samples_us) for each in recorded(tmp_path)} == {3}


@pytest.mark.parametrize("counts", [[None], [12, None], [24, None]], ids=str)
def test_a_config_that_hangs_on_two_shapes_is_set_aside_also_across_resumes(tmp_path, counts):
    hung = set()

    class Hanging(SimulatedRunner):
        def answer(self, request):
            if request.experiment.config == CULPRIT.config:
                hung.add(request.experiment.shape)
                self.pause(None)
            return super().answer(request)

    for count in counts:
        run_sweep(tmp_path, plan := some_plan(6, 12, count=count), Hanging(), answer_s=0.2)
    culprits = [each for each in plan.experiments() if each.config == CULPRIT.config]
    assert failures(tmp_path, plan) == dict.fromkeys(culprits, Status.TIMEOUT)
    assert len(hung) == 2
    assert sum("set aside" in each.reason for each in recorded(tmp_path)) == 4
    run_sweep(tmp_path, plan, SimulatedRunner(), retry_failed=True)
    assert failures(tmp_path, plan) == {}
