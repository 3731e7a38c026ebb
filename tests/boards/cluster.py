"""A real Dask cluster on loopback. Each worker is a process with an address of its own."""

import os
import shlex
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import distributed
import psutil

from tests.boards.rig import pose_as
from tests.processes import wait_for

# All workers share this machine's cores, so they do not watch themselves a hundred times a second.
QUIET = {
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "1s",
    "DASK_DISTRIBUTED__WORKER__MEMORY__MONITOR_INTERVAL": "5s",
}

DASK = [sys.executable, "-m", "dask"]
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Scheduler:
    """The manual's command, in a process that can be killed and started again."""

    def __init__(self):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        self.address = f"tcp://127.0.0.1:{self._port}"

    @contextmanager
    def running(self):
        command = [*DASK, "scheduler", *LOOPBACK, "--port", str(self._port)]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                next(line for line in process.stderr if "Scheduler at" in line)
                yield
            finally:
                process.kill()

    @contextmanager
    def restarting_worker(self):
        """The manual's loop. Dask's worker exits with status 0 when it loses its scheduler."""
        worker = shlex.join([*DASK, "worker", self.address, *LOOPBACK])
        loop = f"while sleep 1; do {worker}; done"
        with subprocess.Popen(loop, shell=True, start_new_session=True) as process:
            try:
                yield
            finally:
                os.killpg(process.pid, signal.SIGKILL)


class Cluster:
    def __init__(self, root):
        self._root = root
        self._local = distributed.LocalCluster(
            n_workers=0,
            processes=False,
            protocol="tcp",
            dashboard_address="127.0.0.1:0",
            host="127.0.0.1",
        )
        self.address = self._local.scheduler_address
        self.workers = []

    def add(self, *gpus, host=None):
        """Starts one worker for each GPU name, which its agents will report unless it is None."""
        wanted = len(self._local.scheduler.workers) + len(gpus)
        for gpu in gpus:
            home = self._root / f"worker{len(self.workers)}"
            home.mkdir()
            command = [
                *(sys.executable, "-m", "distributed.cli.dask_worker", self.address),
                *("--host", host or f"127.0.0.{len(self.workers) + 1}", "--nthreads", "1"),
                *("--no-nanny", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"),
                *("--local-directory", home),
            ]
            environment = os.environ | QUIET | (pose_as(gpu, home) if gpu else {})
            with (home / "log").open("w") as log:
                self.workers.append(subprocess.Popen(command, env=environment, stderr=log))
        wait_for(lambda: len(self._local.scheduler.workers) >= wanted, limit_s=300)

    def owner_of(self, pid):
        ancestors = {parent.pid for parent in psutil.Process(pid).parents()}
        return next(i for i, worker in enumerate(self.workers) if worker.pid in ancestors)

    def kill(self, number):
        remaining = len(self._local.scheduler.workers) - 1
        self.workers[number].kill()
        self.workers[number].wait()
        wait_for(lambda: len(self._local.scheduler.workers) <= remaining)

    def close(self):
        for worker in self.workers:
            worker.kill()
            worker.wait()
        self._local.close()
