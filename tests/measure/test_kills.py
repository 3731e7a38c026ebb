"""The sweep's own process is killed, interrupted or starved."""

import json
import os
import random
import signal
import time
from functools import partial

import psutil
import pytest

from gemm_tuner.journal.reading import read_journal
from gemm_tuner.measure.suspects import LOOKAHEAD, Suspects
from gemm_tuner.problem.measurement import Purpose, Status
from gemm_tuner.results.sources import load_one
from tests.processes import wait_for
from tests.sweep.faulty import (
    ProcessRunner,
    exit_code,
    failures,
    journal_bytes,
    recorded,
    run_sweep,
    some_plan,
    start_sweep,
)
from tests.sweep.simulated import SimulatedRunner


def suspects_in(folder):
    return Suspects(read_journal(folder / "journal.jsonl").unfinished).strikes


def test_a_hundred_random_kills_lose_nothing_and_blame_nobody(tmp_path):
    chance = random.Random(1)
    for name in "abcd":
        folder, plan = tmp_path / name, some_plan(30, 100)
        make_runner = partial(ProcessRunner, seconds=0.004)
        for _ in range(25):
            before = journal_bytes(folder)
            process = start_sweep(folder, plan, make_runner)
            children = wait_for(psutil.Process(process.pid).children)
            if chance.random() < 0.8:
                wait_for(lambda: journal_bytes(folder) != before)  # noqa: B023
            time.sleep(chance.uniform(0, 0.08))
            if chance.random() < 0.4:
                children[0].kill()
                time.sleep(chance.uniform(0, 0.05))
            assert process.is_alive()
            process.kill()
            process.join()
            assert journal_bytes(folder).startswith(before)
        survivors = recorded(folder)
        summary = run_sweep(folder, plan, SimulatedRunner())
        assert survivors
        assert summary.measured == len(plan) - len(survivors)
        assert failures(folder, plan) == {}


@pytest.mark.parametrize("seed", range(10))
def test_a_journal_cut_anywhere_resumes(tmp_path, seed):
    plan = some_plan()
    run_sweep(tmp_path, plan, SimulatedRunner())
    whole = journal_bytes(tmp_path)
    kept = whole[: random.Random(seed).randrange(len(whole))]
    (tmp_path / "journal.jsonl").write_bytes(kept + b"\0" * 100 * (seed % 2))
    finished = len(recorded(tmp_path))
    assert finished >= kept.count(b'"status"') - kept.count(b'"drift"') - 1
    assert run_sweep(tmp_path, plan, SimulatedRunner()).measured == len(plan) - finished
    assert failures(tmp_path, plan) == {}
    assert len(load_one(tmp_path).frame) == len(plan)


def test_ctrl_c_during_a_hung_kernel_is_prompt_and_suspects_nobody(tmp_path):
    plan = some_plan(1, 8)
    faults = {str(plan.experiments()[5]): "hang"}
    process = start_sweep(tmp_path, plan, partial(ProcessRunner, faults=faults), answer_s=600)
    wait_for(lambda: journal_bytes(tmp_path) and len(recorded(tmp_path)) == 5)
    (child,) = psutil.Process(process.pid).children()
    os.kill(process.pid, signal.SIGINT)
    assert exit_code(process) == 130
    assert not child.is_running()
    assert not suspects_in(tmp_path)
    assert run_sweep(tmp_path, plan, SimulatedRunner()).measured == 3


def test_a_full_disk_stops_with_a_message_and_the_same_command_carries_on(tmp_path):
    plan = some_plan(10, 20)
    assert exit_code(start_sweep(tmp_path, plan, ProcessRunner, file_limit=50_000)) == 3
    assert "journal.jsonl: File too large. What was measured" in (tmp_path / "error").read_text()
    kept = len(recorded(tmp_path))
    assert 0 < kept < len(plan)
    assert run_sweep(tmp_path, plan, SimulatedRunner()).measured == len(plan) - kept
    assert failures(tmp_path, plan) == {}


def test_an_experiment_that_takes_the_machine_down_is_blamed_on_its_second_strike(tmp_path):
    plan = some_plan()
    culprit = plan.experiments()[10]
    make_runner = partial(ProcessRunner, faults={str(culprit): "machine down"})
    codes = [exit_code(start_sweep(tmp_path, plan, make_runner)) for _ in range(3)]
    assert codes == [-signal.SIGKILL] * 3  # in a batch, then alone twice
    assert len(recorded(tmp_path)) == len(plan) - 2  # all but the rest of its config came first
    assert exit_code(start_sweep(tmp_path, plan, make_runner)) == 0
    assert failures(tmp_path, plan) == {culprit: Status.CRASHED}

    assert run_sweep(tmp_path, plan, SimulatedRunner()).measured == 0
    assert run_sweep(tmp_path, plan, SimulatedRunner(), retry_failed=True).measured == 1
    assert failures(tmp_path, plan) == {}


def test_a_config_that_takes_the_machine_down_on_every_shape_is_set_aside(tmp_path):
    plan = some_plan(20, 4)
    culprits = plan.experiments()[2::4]
    make_runner = partial(ProcessRunner, faults=dict.fromkeys(map(str, culprits), "machine down"))
    codes = [exit_code(start_sweep(tmp_path, plan, make_runner)) for _ in range(5)]
    assert codes == [-signal.SIGKILL] * 4 + [0]
    assert failures(tmp_path, plan) == dict.fromkeys(culprits, Status.CRASHED)
    assert run_sweep(tmp_path, plan, SimulatedRunner(), retry_failed=True).statuses == {"ok": 80}


def test_after_a_restart_the_whole_batch_is_suspected(tmp_path):
    plan = some_plan(1, 60)
    faults = {str(plan.experiments()[2]): "machine down"}
    exit_code(start_sweep(tmp_path, plan, partial(ProcessRunner, faults=faults), batch_s=1e6))
    assert len(suspects_in(tmp_path)) == LOOKAHEAD
    lines = [json.loads(line) for line in journal_bytes(tmp_path).splitlines()]
    next(line for line in lines if line["kind"] == "run")["process"]["booted_at"] -= 1000
    (tmp_path / "journal.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    (batch,) = read_journal(tmp_path / "journal.jsonl").unfinished
    assert len(suspects_in(tmp_path)) == len(batch.experiments) > LOOKAHEAD


def test_the_batch_of_a_live_process_is_not_suspected(tmp_path):
    plan = some_plan(1, 4)
    make_runner = partial(ProcessRunner, faults={str(plan.experiments()[0]): "hang"})
    process = start_sweep(tmp_path, plan, make_runner, answer_s=600)
    wait_for(lambda: b'"started"' in journal_bytes(tmp_path))
    assert not suspects_in(tmp_path)
    process.kill()
    process.join()
    assert plan.experiments()[0] in suspects_in(tmp_path)


def test_a_power_cut_costs_only_the_last_moments(tmp_path, monkeypatch):
    on_disk = [b""]
    monkeypatch.setattr(os, "fsync", lambda _: on_disk.append(journal_bytes(tmp_path)))
    plan = some_plan(1, 3)

    class Watching(SimulatedRunner):
        def answer(self, request):
            if request.purpose is Purpose.FULL:
                assert any(b'"started"' in content for content in on_disk)
                written = journal_bytes(tmp_path)
                wait_for(lambda: written in on_disk)  # in the middle of a batch too
            return super().answer(request)

    assert run_sweep(tmp_path, plan, Watching(), batch_s=1e6, answer_s=600).measured == 3
    assert on_disk[-1] == journal_bytes(tmp_path)


class Exclusive(SimulatedRunner):
    """Fails loudly if another process is timing on the same board."""

    def measure(self, requests):
        os.mkdir(self.setup.board)  # noqa: PTH102
        yield from super().measure(requests)
        os.rmdir(self.setup.board)  # noqa: PTH106


@pytest.mark.parametrize("folders", ["aa", "ab"])
def test_two_processes_take_turns_on_one_device(tmp_path, folders):
    make_runner = partial(Exclusive, str(tmp_path / "board"), seconds=0.002)
    plans = some_plan(10, 20, count=90), some_plan(10, 20, first=90)
    processes = [
        start_sweep(tmp_path / folder, plan, make_runner, batch_s=0.02)
        for folder, plan in zip(folders, plans, strict=True)
    ]
    assert [exit_code(process) for process in processes] == [0, 0]
    observations = [each for folder in set(folders) for each in recorded(tmp_path / folder)]
    assert sorted(each.experiment for each in observations) == sorted(
        some_plan(10, 20).experiments()
    )
    assert load_one([tmp_path / folder for folder in folders]).notes == ()
