"""Resuming, deadlines, and what a folder must not be mixed with."""

import json
import time

import pytest
from msgspec.structs import replace

from gemm_tuner.measure.session import Session
from gemm_tuner.measure.trace import tracing
from gemm_tuner.problem.errors import InputError, TunerError
from gemm_tuner.problem.experiment import Layer
from gemm_tuner.problem.measurement import Observation, Purpose, Status, Timing, TunerMode
from gemm_tuner.results.sources import load_one, load_results
from gemm_tuner.results.table import experiments_of
from gemm_tuner.runners.base import FixedPool
from gemm_tuner.runners.replay import ReplayRunner
from gemm_tuner.sweep import result_view
from gemm_tuner.sweep.plan import plan_sweep
from gemm_tuner.sweep.run import sweep_sessions
from tests.sweep.faulty import failures, run_sweep, some_plan
from tests.sweep.simulated import (
    DEVICE,
    SimulatedRunner,
    some_configs,
    some_requests,
    some_shapes,
    true_time_us,
)


def measured(runner):
    return [request for request in runner.asked if request.purpose is not Purpose.DRIFT]


def test_reordered_and_extended_files_repeat_nothing_and_mismatch_nothing(tmp_path):
    run_sweep(tmp_path, some_plan(3, 5), SimulatedRunner())
    plan = plan_sweep(some_shapes(4)[::-1] * 2, some_configs(7)[::-1])
    run_sweep(tmp_path, plan, runner := SimulatedRunner())
    assert len(measured(runner)) == 4 * 7 - 3 * 5
    assert failures(tmp_path, plan) == {}
    results = load_one(tmp_path)
    truth = [true_time_us(each) for each in experiments_of(results.frame)]
    assert list(results.frame["time_us"]) == pytest.approx(truth, 1e-3)
    assert results.notes == ()


def test_a_finished_sweep_asks_nothing_of_the_device_and_adds_nothing(tmp_path):
    run_sweep(tmp_path, some_plan(), SimulatedRunner())
    before = (tmp_path / "journal.jsonl").read_bytes()
    run_sweep(tmp_path, some_plan(), runner := SimulatedRunner())
    assert (runner.asked, runner.contexts) == ([], 0)
    assert (tmp_path / "journal.jsonl").read_bytes() == before


def test_an_exact_sweep_repeats_generic_measurements_but_not_the_other_way_round(tmp_path):
    run_sweep(tmp_path, some_plan(count=10), SimulatedRunner())
    assert run_sweep(tmp_path, some_plan(build="Exact"), SimulatedRunner()).measured == 24
    assert run_sweep(tmp_path, some_plan(), SimulatedRunner()).measured == 0
    assert set(load_one(tmp_path).frame["build"]) == {"exact"}


def test_a_screening_launch_does_not_count_as_swept(tmp_path):
    with Session(tmp_path, FixedPool(SimulatedRunner())) as session:
        session.measure([replace(each, purpose=Purpose.SCREENING) for each in some_requests(3, 8)])
    assert run_sweep(tmp_path, some_plan(), SimulatedRunner()).measured == 24


@pytest.mark.parametrize(
    ("change", "timing", "named"),
    [
        ({"device": replace(DEVICE, name="Mali-G52")}, Timing(), "device 'Mali-G610 r0p0' against"),
        ({"device": replace(DEVICE, driver="r44")}, Timing(), "driver 'simulated' against 'r44'"),
        ({"kernel_source": "2"}, Timing(), "kernel source '1' against '2'"),
        ({"runner": "acl"}, Timing(), "runner 'simulated' against 'acl'"),
        ({}, Timing(TunerMode.NORMAL), "mode 'rapid' against 'normal'"),
        ({}, Timing(iterations=9), "iterations 5 against 9"),
        ({}, Timing(local_sizes=((8, 2, 1),)), "local sizes '' against '8x2x1'"),
    ],
)
def test_another_kind_of_measurement_is_never_mixed_in(tmp_path, change, timing, named):
    other = SimulatedRunner()
    other.setup = replace(other.setup, **change)
    with Session(tmp_path, FixedPool(other), timing) as early:  # it found the folder empty
        run_sweep(tmp_path, some_plan(), SimulatedRunner())
        with pytest.raises(InputError, match=named):
            Session(tmp_path, FixedPool(other), timing)
        early.measure(some_requests(1, 2))
        assert len(early.results().frame) == 2
    assert [len(table.frame) for table in load_results(tmp_path)] == [24, 2]


def test_repeats_keep_their_order_and_building_happens_once(tmp_path):
    class Counting(SimulatedRunner):
        prepared = ()

        def prepare(self, requests, progress):
            self.prepared += tuple(each for each in requests if each.purpose is Purpose.FINAL)

    rivals = [replace(each, purpose=Purpose.FINAL) for each in some_requests(1, 3)]
    with Session(tmp_path, FixedPool(runner := Counting())) as session:
        observations = session.measure(rivals * 20)
        assert session.measure([]) == []
        assert list(session.results().frame["samples"]) == [80] * 3
    assert measured(runner) == list(runner.prepared) == rivals * 20
    assert [each.experiment for each in observations] == [each.experiment for each in rivals] * 20


def test_a_deadline_ends_even_a_hung_batch_and_blames_nobody(tmp_path):
    requests = some_requests(1, 6)

    class Hanging(SimulatedRunner):
        def answer(self, request):
            self.pause(None if request == requests[3] and self.contexts == 1 else 0)
            return super().answer(request)

    with Session(tmp_path, FixedPool(Hanging())) as session:
        assert session.measure(requests, deadline=time.monotonic() - 1) == []
        done = len(session.measure(requests, deadline=time.monotonic() + 0.5))
        assert done <= 3
        session.measure(requests[done:])
    assert failures(tmp_path, some_plan(1, 6)) == {}


def test_a_retry_forgives_only_what_it_has_measured_again(tmp_path):
    class Failing(SimulatedRunner):
        def answer(self, request):
            if request.purpose is Purpose.DRIFT:
                return super().answer(request)
            return Observation.failed(request, Status.WRONG_RESULT, "off by one")

    assert run_sweep(tmp_path, some_plan(1, 4), Failing()).has_only_failures
    run_sweep(tmp_path, some_plan(1, 4, count=3), SimulatedRunner(), retry_failed=True)
    assert sorted(load_one(tmp_path).frame["status"]) == ["ok"] * 3 + ["wrong_result"]


def test_layers_are_counted_once_however_often_the_sweep_resumes(tmp_path):
    (shape,) = some_shapes(1)
    layers = [Layer(shape, count=2, name="a", network="net"), Layer(shape, name="b", network="net")]
    for listed in layers, layers[::-1]:
        run_sweep(tmp_path, plan_sweep(listed, some_configs(1)), SimulatedRunner())
    results = load_one(tmp_path)
    assert results.frame[["network", "count"]].to_numpy().tolist() == [["net", 3]]
    assert {layer.name for layer in results.layers} == {"a", "b"}


def test_a_replay_gives_back_its_source_and_journals_only_what_was_asked(tmp_path):
    run_sweep(tmp_path / "real", plan_sweep(some_shapes(2)), SimulatedRunner(noise=0.01))
    original = load_one(tmp_path / "real").frame
    runner = ReplayRunner(tmp_path / "real")
    assert runner.experiments == experiments_of(original)
    run_sweep(tmp_path / "again", plan_sweep(some_shapes(2)[:1]), runner)
    replayed = load_one(tmp_path / "again").frame
    columns = ["m", "strategy", "status", "reason", "reshape_lhs_us", "gemm_us", "gemm_lws"]
    assert replayed[columns].equals(original[columns][: len(original) // 2])
    assert b'"drift"' not in (tmp_path / "again/journal.jsonl").read_bytes()


def test_a_trace_shows_builds_and_experiments(tmp_path):
    class Building(SimulatedRunner):
        def prepare(self, requests, progress):
            for built in (0, 2, 3) if len(requests) > 1 else ():
                progress(built, 3)

    with tracing(tmp_path / "trace.json") as trace:
        run_sweep(tmp_path, some_plan(1, 2), Building(), trace=trace)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    names = [event["name"] for event in events if event["ph"] == "X"]
    assert names[:2] == ["build 1 to 2 of 3", "build 3 to 3 of 3"]
    assert set(map(str, some_plan(1, 2).experiments())) < set(names)


def test_missing_result_files_are_restored_on_resuming(tmp_path):
    run_sweep(tmp_path, some_plan(), SimulatedRunner(), extension="json")
    files = {path: path.read_bytes() for path in tmp_path.glob("*.json")}
    assert len(files) == 24
    for path in list(files)[::5]:
        path.unlink()
    assert run_sweep(tmp_path, some_plan(), SimulatedRunner(), extension="json").measured == 0
    assert {path: path.read_bytes() for path in tmp_path.glob("*.json")} == files


def test_a_stopped_retry_leaves_no_result_file_with_the_old_verdict(tmp_path, monkeypatch):
    plan = some_plan(1, 4)
    run_sweep(tmp_path, plan, SimulatedRunner(time_us=lambda _: 0.0), extension="json")
    assert [b"run_failed" in path.read_bytes() for path in tmp_path.glob("*.json")] == [True] * 4

    def full(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(result_view, "write_result_file", full)
        with pytest.raises(TunerError, match=r"f32\.json: No space left on device\. What was"):
            run_sweep(tmp_path, plan, SimulatedRunner(), extension="json", retry_failed=True)
    run_sweep(tmp_path, plan, SimulatedRunner(), extension="json", retry_failed=True)
    assert [b"run_failed" in path.read_bytes() for path in tmp_path.glob("*.json")] == [False] * 4


def test_overlapping_sweeps_in_one_folder_give_one_row_and_one_file_each(tmp_path):
    with Session(tmp_path, FixedPool(SimulatedRunner())) as early:  # it found the folder empty
        run_sweep(tmp_path, some_plan(count=16), SimulatedRunner(), extension="json")
        sweep_sessions(some_plan(first=8), [early], "json")
    assert list(load_one(tmp_path).frame["samples"]) == [4] * 8 + [8] * 8 + [4] * 8
    assert len(list(tmp_path.glob("*.json"))) == 24
