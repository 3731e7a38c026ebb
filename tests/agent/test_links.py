"""Our kernels on boards: through a real sshd, a real adbd, and the stand-in for adb."""

import io
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import pandas as pd
import psutil
import pytest

from gemm_tuner import api
from gemm_tuner.measure.cost import Patience
from gemm_tuner.measure.device_lock import DeviceLock
from gemm_tuner.measure.session import Session
from gemm_tuner.problem.experiment import DataType, Experiment, Shape
from gemm_tuner.problem.measurement import Request, Status
from gemm_tuner.profile.problems import Gemm
from gemm_tuner.profile.run import profile
from gemm_tuner.runners import heat
from gemm_tuner.runners.base import RunnerLost
from gemm_tuner.runners.boards import absence, shell
from gemm_tuner.runners.choice import RunnerChoice
from gemm_tuner.runners.machine import HERE
from gemm_tuner.runners.opencl.runner import OpenClRunner
from gemm_tuner.runners.pools import open_pools
from tests.boards.rig import Phone
from tests.opencl.drivers import in_native_kernel
from tests.opencl.test_faults import REQUESTS, SPIN, statuses
from tests.processes import is_gone, wait_for
from tests.runtimes import measure, runner_on

NATIVE = REQUESTS[0].experiment.config
SHAPES = [Shape(8 + size, 8, 8 + size % 3) for size in range(24)]
MANY = [Request(Experiment(shape, NATIVE, DataType.F32)) for shape in SHAPES]
PATIENCE = Patience(cooling_s=0)


@pytest.fixture
def open_pool(monkeypatch):
    monkeypatch.setattr(absence, "RETRY_S", 0.05)
    with ExitStack() as stack:

        def open_one(*via, **choice):
            (pool,) = open_pools(RunnerChoice(via=via, **choice))
            return stack.enter_context(closing(pool))

        yield open_one


@pytest.fixture(params=["sshd", "real_phone"])
def board(request):
    return request.getfixturevalue(request.param)


def agents(board):
    found = []
    for process in board.processes():
        with suppress(psutil.Error):
            found += [process] * (process.name().startswith("linux-") and not is_gone(process))
    return found


def wait_until_one_spins(board):
    before = {each: each.cpu_times().user for each in agents(board)}
    wait_for(lambda: any(each.cpu_times().user > used + 0.3 for each, used in before.items()))


def test_a_lost_link_blames_nobody_and_leaves_nothing_running(board, open_pool, tmp_path):
    pool = open_pool(board.via)
    (runner,) = pool.runners()
    real_measure, losses = runner.measure, []

    def measure_until_lost(requests):
        if len(requests) > 1 and not losses:
            losses.extend(agents(board))
            if hasattr(board, "unplug"):
                board.unplug()
            else:
                board.power_off()
                board.start()
        return real_measure(requests)

    runner.measure = measure_until_lost
    with Session(tmp_path / "out", pool, patience=PATIENCE) as session:
        assert statuses(session.measure(MANY)) == [Status.OK] * len(MANY)
    assert '"alone":true' not in (tmp_path / "out/journal.jsonl").read_text()
    assert losses and all(map(is_gone, losses))
    pool.close()
    wait_for(lambda: not agents(board))
    assert len(list(board.root.glob("**/gemm-tuner/agent-*/*"))) == 1


def test_only_the_experiment_that_restarts_the_phone_is_blamed(phone, open_pool, tmp_path):
    pool = open_pool(phone.via, jobs=1)
    (runner,) = pool.runners()
    stream = runner.context.stream

    def stream_or_restart(function, *arguments, **options):
        if function.endswith(":measure") and REQUESTS[1] in arguments[0]:
            phone.unplug()
        yield from stream(function, *arguments, **options)

    runner.context.stream = stream_or_restart
    with Session(tmp_path / "out", pool, patience=PATIENCE) as session:
        assert statuses(session.measure(REQUESTS)) == [Status.OK, Status.CRASHED, Status.OK]


def test_a_hung_kernel_dies_with_the_pc(customise, board, tmp_path):
    customise(in_native_kernel(SPIN))
    (tmp_path / "configs.csv").write_text("3,2,2\n")
    arguments = "sweep", "-gbert_tiny", "-snative", "-cconfigs.csv", "--via", board.via
    with subprocess.Popen([sys.executable, "-m", "gemm_tuner", *arguments], cwd=tmp_path) as pc:
        journal = tmp_path / "out/journal.jsonl"
        wait_for(lambda: journal.exists() and '"started"' in journal.read_text())
        wait_until_one_spins(board)
        pc.kill()
    wait_for(lambda: not agents(board), limit_s=15)  # sooner than silence would end them


def test_a_time_limit_on_a_silent_link_blames_nobody(phone, open_pool, monkeypatch):
    monkeypatch.setattr(shell, "SILENCE_S", 3)
    (runner,) = open_pool(phone.via).runners()
    measure(runner, REQUESTS)
    (phone.root / "silent").touch()
    threading.Timer(0.2, runner.kill).start()
    with pytest.raises(RunnerLost):
        list(runner.measure(REQUESTS))
    wait_for(lambda: not agents(phone))
    (phone.root / "silent").unlink()
    assert statuses(measure(runner, REQUESTS)) == [Status.OK] * 3


def test_a_phone_whose_sysfs_is_closed_is_left_to_cool(phone, open_pool, monkeypatch, caplog):
    caplog.set_level("INFO")
    monkeypatch.setattr(heat, "POLL_S", 0.05)
    phone.tool("dumpsys", "echo 'Thermal Status: 3'")
    (runner,) = open_pool(phone.via).runners()
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(runner.ready)
        wait_for(lambda: "is hot" in caplog.text)
        assert not waiting.done()
        phone.tool("dumpsys", "echo 'Thermal Status: 0'")


def test_runs_from_anywhere_take_turns_on_the_boards_device(tools, monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with (
        runner_on(agent=True) as first,
        runner_on(agent=True) as second,
        ThreadPoolExecutor() as threads,
    ):
        with DeviceLock(f"{HERE.name}:0").held(threading.Event()):  # a run on the board itself
            waiting = threads.submit(first.ready)
            with pytest.raises(TimeoutError):
                waiting.result(0.2)
        waiting.result()
        waiting = threads.submit(second.ready)
        with pytest.raises(TimeoutError):
            waiting.result(0.2)
        first.rest()
        waiting.result()
        waiting = threads.submit(first.ready)
        second.close()
        waiting.result()


def test_the_memory_that_counts_is_the_boards(customise, tools):
    customise(
        "from gemm_tuner.runners.agent.connection import Connection\n"
        "Connection.free_bytes = lambda _: 100 << 20\n"
    )
    large = Request(Experiment(Shape(8192, 8192, 8), NATIVE, DataType.F32))
    with runner_on(agent=True) as runner:
        refused, rest = measure(runner, [large, REQUESTS[0]])
    assert "only 100 MiB are free" in refused.reason
    assert rest.status is Status.OK


def test_two_phones_share_a_sweep(phone, tmp_path):
    phones = phone, Phone(phone.root.parent, "another")
    choice = RunnerChoice(via=[each.via for each in phones])
    (summary,) = api.sweep(api.plan_sweep(SHAPES, [NATIVE]), tmp_path / "out", choice=choice)
    assert summary.statuses == {"ok": len(SHAPES)}
    journal = (tmp_path / "out/journal.jsonl").read_text()
    assert all(f'"{each.via}:0"' in journal for each in phones)


def test_profile_runs_on_a_phone(real_phone, run_cli):
    problem = "gemm", "--m", "1100", "--n", "1000", "--k", "2", "--kernels", "native_4x4x4"
    done = run_cli("profile", *problem, "--via", real_phone.via, "--format", "csv")
    assert list(pd.read_csv(io.StringIO(done.stdout))["verdict"]) == ["ok"], done.stderr


def test_profile_outlives_a_cable_that_is_pulled_before_its_first_case(phone, monkeypatch):
    monkeypatch.setattr(absence, "RETRY_S", 0.05)
    build, pulls = OpenClRunner.build, [phone.unplug]

    def build_after_a_pull(*arguments):
        if pulls:
            pulls.pop()()
        build(*arguments)

    monkeypatch.setattr(OpenClRunner, "build", build_after_a_pull)
    done = profile([Gemm(4, 4, 4)], kernels="native_2x2x2", choice=RunnerChoice(via=phone.via))
    assert (pulls, done.frame["verdict"].tolist()) == ([], ["ok"])


def test_tune_searches_through_the_agent_and_runs_the_program_there(real_phone, network, tmp_path):
    choice = RunnerChoice(via=real_phone.via)
    tuning = api.tune(app=network.command(), folder=tmp_path / "out", budget="1s", choice=choice)
    results = api.load_one(tmp_path / "out")
    assert (results.setup.runner, results.setup.board) == ("opencl", f"{real_phone.via}:0")
    assert (results.frame["status"] == "ok").any()
    assert tuning.verification.board == real_phone.via
