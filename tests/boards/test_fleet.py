"""Members of a real Dask cluster, as the coordinator sees them."""

import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from importlib.util import find_spec
from subprocess import PIPE, Popen

import pytest

from gemm_tuner.problem.errors import InputError, TunerError
from gemm_tuner.problem.measurement import Status, Timing, TunerMode
from gemm_tuner.runners.base import RunnerCrashed, RunnerLost
from gemm_tuner.runners.choice import RunnerChoice
from gemm_tuner.runners.pools import open_pools
from tests.boards.rig import has_ended, request
from tests.capabilities import need
from tests.processes import wait_for


@pytest.fixture
def open_fleet(cluster, programs):
    with ExitStack() as stack:

        def open_with(binaries=programs.folder):
            pools = open_pools(RunnerChoice(scheduler=cluster.address, binaries=binaries))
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


def test_a_member_streams_is_killed_dies_and_is_replaced(cluster, programs, open_fleet):
    cluster.add("Mali-G610")
    [pool] = open_fleet()
    [member] = pool.runners()
    with pytest.raises(InputError, match="-m off"):
        member.prepare([request(timing=Timing(TunerMode.OFF))], print)
    programs.set(faults="=13, hang")

    for stop, failure in ((member.kill, RunnerCrashed), (lambda: cluster.kill(0), RunnerLost)):
        programs.set(runs="")
        member.ready()
        answers = member.measure([request(m=12), request(m=13)])
        assert next(answers).status is Status.OK
        with ThreadPoolExecutor() as threads:
            hung = threads.submit(next, answers)
            pid = programs.pid_of("13,32,16")
            stop()
            assert isinstance(hung.exception(), failure)
        wait_for(lambda pid=pid: has_ended(pid), limit_s=15)

    assert not pool.runners()
    with pytest.raises(RunnerLost):
        member.ready()
    cluster.add("Mali-G610")
    [newcomer] = wait_for(pool.runners)
    assert next(newcomer.measure([request()])).status is Status.OK


def test_a_kill_waits_for_no_frozen_worker_and_overtakes_no_later_work(
    cluster, programs, open_fleet
):
    cluster.add("Mali-G610")
    [pool] = open_fleet()
    [member] = pool.runners()
    programs.set(delay="0.3")
    cluster.workers[0].send_signal(signal.SIGSTOP)
    for _ in range(100):  # at a second each, the worker's lease would run out
        member.kill()
    cluster.workers[0].send_signal(signal.SIGCONT)
    member.ready()
    assert next(member.measure([request()])).status is Status.OK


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


def test_a_scheduler_that_is_not_there_is_named(monkeypatch):
    monkeypatch.setattr("gemm_tuner.runners.fleet.line.CONNECT_LIMIT_S", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(TunerError, match="no Dask scheduler answers"):
            open_pools(RunnerChoice(scheduler=f"127.0.0.1:{unused.getsockname()[1]}"))
    with pytest.raises(InputError, match="--scheduler"):
        open_pools(RunnerChoice(scheduler="http://127.0.0.1:x"))


def test_leaving_a_scheduler_that_has_died_prints_no_traceback():
    need(find_spec("distributed"), "Dask")
    script = """
import sys, time
from gemm_tuner.runners.fleet.line import connect
client = connect(sys.argv[1])
print(flush=True)
while client.status == "running":
    time.sleep(0.02)
client.close()
"""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    serve = [sys.executable, "-m", "distributed.cli.dask_scheduler", "--host", "127.0.0.1"]
    serve += ["--port", str(port), "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with Popen(serve, stderr=PIPE, text=True) as scheduler:
        try:
            next(line for line in scheduler.stderr if "Scheduler at" in line)
            command = [sys.executable, "-c", script, f"tcp://127.0.0.1:{port}"]
            client = Popen(command, stdout=PIPE, stderr=PIPE, text=True)
            client.stdout.readline()
        finally:
            scheduler.kill()
    assert (client.communicate()[1], client.returncode) == ("", 0)
