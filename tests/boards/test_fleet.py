"""Runners on a real Dask cluster, as the coordinator sees them."""

import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from subprocess import PIPE, Popen

import pytest

from gemm_tuner.problem.errors import InputError, TunerError
from gemm_tuner.problem.measurement import Status, Timing, TunerMode
from gemm_tuner.runners.base import RunnerCrashed, RunnerLost
from gemm_tuner.runners.binaries.runner import ProgramRunner
from gemm_tuner.runners.choice import RunnerChoice
from gemm_tuner.runners.pools import open_pools
from tests.boards.rig import HERE, has_ended, request
from tests.processes import wait_for
from tests.runtimes import measure


@pytest.fixture
def open_fleet(cluster, programs):
    with ExitStack() as stack:

        def open_with(binaries=programs.folder, via=()):
            pools = open_pools(RunnerChoice(scheduler=cluster.address, binaries=binaries, via=via))
            for pool in pools:
                stack.callback(pool.close)
            return pools

        yield open_with


def test_workers_are_grouped_by_gpu_and_share_no_device(cluster, open_fleet):
    cluster.add("Mali-G610", "Mali-G52")
    cluster.add("Mali-G610", host="127.0.0.1")
    pools = {pool.runners()[0].setup.device.name: pool for pool in open_fleet()}
    assert {name: len(pool.runners()) for name, pool in pools.items()} == {
        "Mali-G610": 1,
        "Mali-G52": 1,
    }


def test_a_runner_streams_is_killed_dies_and_is_replaced(cluster, programs, open_fleet):
    cluster.add("Mali-G610")
    [pool] = open_fleet()
    [runner] = pool.runners()
    with pytest.raises(InputError, match="-m off"):
        runner.prepare([request(timing=Timing(TunerMode.OFF))], print)
    programs.set(faults="=13, hang")

    for stop, failure in ((runner.kill, RunnerCrashed), (lambda: cluster.kill(0), RunnerLost)):
        programs.set(runs="")
        runner.ready()
        answers = runner.measure([request(m=12), request(m=13)])
        assert next(answers).status is Status.OK
        with ThreadPoolExecutor() as threads:
            hung = threads.submit(next, answers)
            pid = programs.pid_of("13,32,16")
            stop()
            assert isinstance(hung.exception(), failure)
        wait_for(lambda pid=pid: has_ended(pid), limit_s=15)

    assert not pool.runners()
    with pytest.raises(RunnerLost):
        runner.ready()
    cluster.add("Mali-G610")
    [newcomer] = wait_for(pool.runners)
    assert next(newcomer.measure([request()])).status is Status.OK


def test_a_kill_waits_for_no_frozen_worker_and_overtakes_no_later_work(
    cluster, programs, open_fleet
):
    cluster.add("Mali-G610")
    [pool] = open_fleet()
    [runner] = pool.runners()
    programs.set(delay="0.3")
    cluster.workers[0].send_signal(signal.SIGSTOP)
    for _ in range(100):
        runner.kill()
    cluster.workers[0].send_signal(signal.SIGCONT)
    runner.ready()
    assert next(runner.measure([request()])).status is Status.OK


def test_a_worker_serves_one_run_at_a_time(cluster, open_fleet, tmp_path, caplog):
    cluster.add("Mali-G610")
    with pytest.raises(InputError, match=r"no worker .* no such folder"):
        open_fleet(tmp_path / "missing")
    [first] = open_fleet()
    with ThreadPoolExecutor() as threads:
        second = threads.submit(open_fleet)
        wait_for(lambda: "another run is using it" in caplog.text)
        assert next(first.runners()[0].measure([request()])).status is Status.OK
        assert not second.done()
        first.close()
        assert len(second.result()[0].runners()) == 1


def test_a_dead_coordinator_frees_the_device_even_from_a_hung_kernel(cluster, programs, open_fleet):
    cluster.add("Mali-G610")
    programs.set(faults="=13, hang")
    script = """
import sys
from tests.boards.test_fleet import RunnerChoice, open_pools, request
[pool] = open_pools(RunnerChoice(scheduler=sys.argv[1], binaries=sys.argv[2]))
next(pool.runners()[0].measure([request(m=13)]))
"""
    command = [sys.executable, "-c", script, cluster.address, programs.folder]
    with Popen(command, cwd=HERE.parent.parent) as coordinator:
        try:
            pid = programs.pid_of("13,32,16")
        finally:
            coordinator.kill()
    wait_for(lambda: has_ended(pid), limit_s=15)
    [pool] = open_fleet()
    assert next(pool.runners()[0].measure([request()])).status is Status.OK


def test_a_runner_has_the_capabilities_that_its_worker_reports(phone, cluster, open_fleet):
    cluster.add(None)
    [pool] = open_fleet()
    [runner] = pool.runners()
    assert runner.capabilities == ProgramRunner.capabilities
    assert runner.build_key(request()) is None
    pool.close()

    [runner] = open_fleet(binaries=None, via=["adb"])[0].runners()
    assert runner.setup.board == f"{phone.via}:0"
    assert runner.capabilities.builds
    assert runner.build_key(request())
    assert measure(runner, [request()])[0].status is Status.OK
    assert runner.build_key(request()) is None


def test_a_scheduler_that_is_not_there_is_named(monkeypatch):
    monkeypatch.setattr("gemm_tuner.runners.fleet.client.CONNECT_LIMIT_S", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(TunerError, match="no Dask scheduler answers"):
            open_pools(RunnerChoice(scheduler=f"127.0.0.1:{unused.getsockname()[1]}"))
    with pytest.raises(InputError, match="--scheduler"):
        open_pools(RunnerChoice(scheduler="http://127.0.0.1:x"))


def test_leaving_a_scheduler_that_has_died_prints_no_traceback(scheduler):
    script = """
import sys, time
from gemm_tuner.runners.fleet.client import connect
client = connect(sys.argv[1])
print(flush=True)
while client.status == "running":
    time.sleep(0.02)
client.close()
"""
    with scheduler.running():
        command = [sys.executable, "-c", script, scheduler.address]
        client = Popen(command, stdout=PIPE, stderr=PIPE, text=True)
        client.stdout.readline()
    assert (client.communicate()[1], client.returncode) == ("", 0)
