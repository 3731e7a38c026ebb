"""What the coordinator and the journal cost: `python -m benchmarks.orchestration TABLE`."""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from math import prod
from multiprocessing import get_context
from pathlib import Path

import pandas as pd
from msgspec.structs import replace

from gemm_tuner.acl.kernel_names import acl_kernel_name
from gemm_tuner.files.csv_output import write_csv
from gemm_tuner.measure.session import Session, opened_pools, setup_of
from gemm_tuner.problem.geometry import global_size, roles
from gemm_tuner.problem.measurement import Launch, Observation, Resources, Status
from gemm_tuner.results.sources import load_one
from gemm_tuner.results.table import CONFIG_COLUMNS, SHAPE_COLUMNS
from gemm_tuner.runners.base import FixedPool
from gemm_tuner.runners.choice import RunnerChoice
from gemm_tuner.sweep.plan import plan_sweep
from gemm_tuner.sweep.run import sweep_sessions
from tests.sweep.simulated import SimulatedRunner


class StandIn(SimulatedRunner):
    """Answers at once, with records as long as the real runner's."""

    def answer(self, request):
        experiment = request.experiment
        time_us = 100 + prod(experiment.shape) / 1e7
        launches = tuple(
            Launch(
                role,
                acl_kernel_name(experiment, role),
                global_size(experiment, role),
                (8, 2, 1),
                tuple(round(time_us * random.uniform(1, 1.01), 3) for _ in range(4)),
                round(time_us * random.uniform(1, 1.2), 3),
                Resources(64, 0),
            )
            for role in roles(experiment)
        )
        return Observation(experiment, Status.OK, request.purpose, launches, device_us=1234.567)


def timed(label, experiments, *arguments):
    """Runs one command. Its CPU time and memory include those of the driver's process."""
    started = time.monotonic()
    command = [sys.executable, "-m", "gemm_tuner", *map(str, arguments)]
    with tempfile.TemporaryFile("w+") as messages:
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=messages)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            messages.seek(0)
            sys.exit(messages.read())
    wall_s, cpu_s = time.monotonic() - started, usage.ru_utime + usage.ru_stime
    print(
        f"{label:<52}{experiments:>9,}{wall_s:>8.2f}{cpu_s:>8.2f}"
        f"{experiments / wall_s:>10,.0f}{usage.ru_maxrss / 1024:>7.0f}",
        flush=True,
    )


def write_job(frame, scratch, name):
    """The table, and the shapes and configs that sweep all of it."""
    parts = {
        "table": frame,
        "shapes": frame[SHAPE_COLUMNS].drop_duplicates(),
        "configs": frame[CONFIG_COLUMNS].drop_duplicates(),
    }
    for part, rows in parts.items():
        with (scratch / f"{name}-{part}.csv").open("w") as file:
            write_csv(rows, file)


def prepare(table, scratch, times):
    """Writes both jobs, and a finished sweep of the large one in the local device's name."""
    frame = load_one(table).frame[[*SHAPE_COLUMNS, *CONFIG_COLUMNS, "reshape_lhs_us", "gemm_us"]]
    write_job(frame, scratch, "small")
    batches = (frame["b"] + 100 * copy for copy in range(times))
    copies = [frame.assign(b=b, gemm_us=frame["gemm_us"] * b / frame["b"]) for b in batches]
    write_job(pd.concat(copies), scratch, "large")
    runner = StandIn()
    with opened_pools(RunnerChoice()) as (pool,):
        runner.setup = replace(setup_of(pool), board="")
    plan = plan_sweep(scratch / "large-shapes.csv", scratch / "large-configs.csv")
    with Session(scratch / "finished", FixedPool(runner)) as session:
        sweep_sessions(plan, [session])
    return len(frame)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="the reference table")
    parser.add_argument("--times", type=int, default=10, help="the large job's size, in tables")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        # In a process of its own: a command's peak memory starts from that of its parent.
        with ProcessPoolExecutor(1, get_context("spawn")) as helper:
            small = helper.submit(prepare, arguments.table, scratch, arguments.times).result()
        large = small * arguments.times

        def sweep(job, folder, *more):
            inputs = "-g", scratch / f"{job}-shapes.csv", "-c", scratch / f"{job}-configs.csv"
            return "sweep", *inputs, "-o", scratch / folder, *more

        def replay(job):
            return sweep(job, job, "-t", "none", "--replay", scratch / f"{job}-table.csv")

        print(f"{'Command':<52}{'rows':>9}{'wall s':>8}{'CPU s':>8}{'a second':>10}{'MiB':>7}")
        timed("sweep --replay -t none", small, *replay("small"))
        timed("sweep --replay -t none", large, *replay("large"))
        timed("the same again, with nothing left to do", large, *replay("large"))
        timed("resuming on the device, -t none", large, *sweep("large", "finished", "-t", "none"))
        timed("resuming, and writing every Arm-style file", large, *sweep("large", "finished"))
        timed("resuming, with those files in place", large, *sweep("large", "finished"))
        timed("results", large, "results", scratch / "finished")
        timed("sweep --list", large, *sweep("large", "finished", "--list"))


if __name__ == "__main__":
    main()
