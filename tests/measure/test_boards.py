"""Several boards: in one pool, and in separate folders."""

import threading
from collections import defaultdict
from contextlib import closing

import pytest
from msgspec.structs import replace

from gemm_tuner.journal.reading import read_journal
from gemm_tuner.measure import session as sessions
from gemm_tuner.measure.session import Session
from gemm_tuner.problem.errors import InputError
from gemm_tuner.problem.measurement import Condition, Purpose
from gemm_tuner.results.sources import load_one, load_results
from gemm_tuner.results.table import experiments_of
from gemm_tuner.runners.base import FixedPool, RunnerLost
from gemm_tuner.sweep.run import sweep
from tests.sweep.faulty import failures, recorded, run_sweep, some_plan
from tests.sweep.simulated import DEVICE, SimulatedRunner, some_requests, true_time_us


def shapes_of(runner):
    return {each.experiment.shape for each in runner.asked if each.purpose is not Purpose.DRIFT}


def scales(sources):
    """For each shape, the distinct ratios of its reported times to the true ones."""
    frame, found = load_one(sources).frame, defaultdict(set)
    for experiment, time_us in zip(experiments_of(frame), frame["time_us"], strict=True):
        found[experiment.shape].add(round(time_us / true_time_us(experiment), 2))
    return found.values()


def test_boards_work_side_by_side_and_a_shape_stays_on_one_across_calls_and_runs(tmp_path):
    together = threading.Barrier(3, timeout=60)

    class Meeting(SimulatedRunner):
        def answer(self, request):
            if request.purpose is Purpose.FULL and len(self.asked) == 4:
                together.wait()
            return super().answer(request)

    boards = [Meeting(f"{tmp_path}/{name}") for name in "abc"]
    requests = some_requests(12, 10)
    for calls in ([requests[::3], requests[1::3]], [requests[2::3]]):
        with Session(tmp_path, FixedPool(*boards)) as session:
            for call in calls:
                assert [o.experiment for o in session.measure(call)] == [r.experiment for r in call]
        boards.reverse()
    assert sorted(shape for board in boards for shape in shapes_of(board)) == sorted(
        {request.experiment.shape for request in requests}
    )


class Dying(SimulatedRunner):
    def ready(self):
        if len(self.asked) > 29:
            raise RunnerLost("the worker is gone")
        return super().ready()

    def answer(self, request):
        if len(self.asked) > 29:
            raise RunnerLost("the connection dropped")
        return super().answer(request)


def test_a_board_that_joins_finishes_the_work_of_one_that_died(tmp_path):
    first, second = Dying(f"{tmp_path}/a"), SimulatedRunner(f"{tmp_path}/b", slowness=0.5)

    class Fleet:
        asked_while_empty = 0

        def runners(self):
            if len(first.asked) <= 20:
                return [first]
            self.asked_while_empty += 1
            return [second] if self.asked_while_empty > 3 else []

    with Session(tmp_path, Fleet()) as session:
        session.measure(some_requests(5, 12))
    assert failures(tmp_path, some_plan(5, 12)) == {}
    assert len(shapes_of(first) & shapes_of(second)) == 1
    assert all(len(each) == 1 for each in scales(tmp_path))


def test_losing_the_last_board_is_an_error_that_keeps_the_measurements(tmp_path):
    with pytest.raises(RunnerLost, match="no board is left to measure on: the worker is gone"):
        run_sweep(tmp_path, some_plan(5, 12), Dying())
    assert len(recorded(tmp_path)) >= 15


def test_a_faster_board_does_not_choose_the_winner_of_a_shape_that_ranges_cut(tmp_path):
    run_sweep(tmp_path / "a", some_plan(3, 20, count=30), SimulatedRunner(f"{tmp_path}/a"))
    fast = SimulatedRunner(f"{tmp_path}/b", slowness=0.95)
    run_sweep(tmp_path / "b", some_plan(3, 20, first=30), fast)
    assert list(scales([tmp_path / "a", tmp_path / "b"])) == [{1.0}, {1.0}, {0.95}]
    assert "scaled to one speed" in load_one(tmp_path).notes[0]


def test_the_ranges_that_no_folder_holds_are_named(tmp_path):
    for first, count in (5, 20), (31, 9):
        run_sweep(
            tmp_path / str(first), some_plan(5, 10, first=first, count=count), SimulatedRunner()
        )
    (note,) = load_one([tmp_path / "5", tmp_path / "31"]).notes
    assert note.endswith("lacks 21 of its 50 experiments: -i 0 -n 5, -i 25 -n 6, -i 40 -n 10.")


def test_each_kind_of_gpu_gets_its_own_folder_and_results(tmp_path, monkeypatch):
    devices = [DEVICE, replace(DEVICE, name="Mali-G52 r1p0")]
    monkeypatch.setattr(
        sessions, "open_pools", lambda _: [FixedPool(SimulatedRunner(device=d)) for d in devices]
    )
    assert [each.measured for each in sweep(some_plan(), tmp_path)] == [24, 24]
    assert {table.setup.device for table in load_results(tmp_path)} == set(devices)
    with pytest.raises(InputError, match="device 'Mali-G52 r1p0' against 'Mali-G610 r0p0'"):
        load_one(tmp_path)
    devices.pop()
    assert [each.measured for each in sweep(some_plan(), tmp_path)] == [0]


def test_the_condition_of_the_board_is_noted(tmp_path):
    class Warm(SimulatedRunner):
        def ready(self):
            super().ready()
            return Condition(61.5, 800.0)

    with closing(Session(tmp_path, FixedPool(Warm()))) as session:
        session.measure(some_requests(1, 1))
    assert read_journal(tmp_path / "journal.jsonl").conditions[0].condition == Condition(61.5, 800)
