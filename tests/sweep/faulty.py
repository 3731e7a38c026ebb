"""A runner whose driver is a real process, and sweeps in processes that can be killed."""

import json
import multiprocessing
import resource
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

from gemm_tuner.journal.reading import read_journal
from gemm_tuner.measure.cost import Patience
from gemm_tuner.measure.session import Session
from gemm_tuner.problem.errors import TunerError
from gemm_tuner.problem.measurement import Observation, Purpose, Status
from gemm_tuner.runners.base import FixedPool, RunnerCrashed
from gemm_tuner.sweep.plan import plan_sweep
from gemm_tuner.sweep.run import sweep_sessions
from tests.sweep.simulated import SimulatedRunner, some_configs, some_shapes

DRIVER = Path(__file__).with_name("fake_driver.py")
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload([__name__])  # a hundred starts then take no time


class ProcessRunner(SimulatedRunner):
    """`faults` maps an experiment's text to what `fake_driver.py` does with it."""

    def __init__(self, board="", *, faults=None, seconds=0.0):
        super().__init__(board)
        self._arguments = json.dumps(faults or {}), str(seconds)
        self.child = None

    def ready(self):
        if self.child is None or self.killed.is_set():
            self.close()
            command = [sys.executable, "-I", "-S", DRIVER, *self._arguments]
            self.child = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
            )
        return super().ready()

    def measure(self, requests):
        self.asked += requests
        with suppress(BrokenPipeError):
            self.child.stdin.write(
                json.dumps([str(r.experiment) for r in requests]).encode() + b"\n"
            )
            self.child.stdin.flush()
        for request in requests:
            status = Status(self._read())
            failure = Observation.failed(request, status, "simulated")
            yield self.answer(request) if status is Status.OK else failure
        self._read()

    def _read(self):
        if line := self.child.stdout.readline():
            return line.decode().strip()
        raise RunnerCrashed(f"the driver ended with {self.child.wait()}")

    def kill(self):
        super().kill()
        if self.child:
            self.child.kill()

    def close(self):
        self.kill()
        if self.child:
            self.child.wait()
            self.child.stdout.close()
            with suppress(BrokenPipeError):
                self.child.stdin.close()


def some_plan(shapes=3, configs=8, **options):
    return plan_sweep(some_shapes(shapes), some_configs(configs), **options)


def run_sweep(folder, plan, *runners, extension=None, retry_failed=False, trace=None, **patience):
    options = {"retry_failed": retry_failed, "patience": Patience(**patience), "trace": trace}
    with closing(FixedPool(*runners)) as pool, Session(folder, pool, **options) as session:
        (summary,) = sweep_sessions(plan, [session], extension)
    return summary


def _sweep_here(folder, plan, make_runner, file_limit, options):
    if file_limit:
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_limit, file_limit))
    try:
        run_sweep(folder, plan, make_runner(), **options)
    except KeyboardInterrupt:
        sys.exit(130)
    except TunerError as error:
        (folder / "error").write_text(str(error))
        sys.exit(3)


def start_sweep(folder, plan, make_runner, file_limit=None, **options):
    arguments = folder, plan, make_runner, file_limit, options
    process = _processes.Process(target=_sweep_here, args=arguments, daemon=True)
    process.start()
    return process


def exit_code(process):
    process.join(120)
    return process.exitcode


def journal_bytes(folder):
    path = folder / "journal.jsonl"
    return path.read_bytes() if path.exists() else b""


def recorded(folder):
    """The journal's observations, without the drift checks."""
    observations = (line.observation for line in read_journal(folder / "journal.jsonl").observed)
    return [each for each in observations if each.purpose is not Purpose.DRIFT]


def failures(folder, plan):
    """Asserts that the journal has each experiment exactly once, and gives those that failed."""
    observations = recorded(folder)
    assert sorted(each.experiment for each in observations) == sorted(plan.experiments())
    return {each.experiment: each.status for each in observations if each.status is not Status.OK}
