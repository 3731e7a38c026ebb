"""One device, used directly and through the agent behind a delayed pipe.

Sweeps have warm caches, and their rate is from the first answer to the last. Their times and
winners are judged by one more direct sweep, so the direct row shows the noise. `tune` starts cold,
and its time is the whole command's. Each figure is the median of the rounds.
"""

import argparse
import os
import shlex
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.cold import GEMM_TUNER, cold_command, timed
from benchmarks.reference_job import Job
from gemm_tuner.problem.measurement import Purpose
from gemm_tuner.results.sources import load_observations, load_one
from gemm_tuner.results.table import CONFIG_COLUMNS, LAYER_COLUMNS


def stand_in_for_ssh(scratch):
    """The port is the delay in milliseconds. The board keeps its agent, as a real one would."""
    relay = [sys.executable, "-IS", str(Path(__file__).with_name("delayed_link.py"))]
    script = f'#!/bin/sh\nXDG_CACHE_HOME={scratch}/board exec {shlex.join(relay)} "$@"\n'
    Path(scratch, "ssh").write_text(script)
    Path(scratch, "ssh").chmod(0o755)
    os.environ["PATH"] = f"{scratch}{os.pathsep}{os.environ['PATH']}"


def via(delay_ms):
    return ["--via", f"ssh://board:{delay_ms}"] if delay_ms else []


def sweep(job_options, folder, delay_ms):
    """The rate, and each experiment's time."""
    timed([*GEMM_TUNER, "sweep", *job_options, "-t", "none", "-o", folder, *via(delay_ms)], None)
    recorded, _ = load_observations(folder)
    times = [each.at for each in recorded if each.observation.purpose is not Purpose.DRIFT]
    frame = load_one(folder).frame.set_index([*LAYER_COLUMNS, *CONFIG_COLUMNS])
    return len(times) / (max(times) - min(times)), frame["time_us"].dropna()


def agreement(times, judge):
    ratios = np.log(times / judge).dropna()
    winners = times.groupby(LAYER_COLUMNS).idxmin()
    losses = judge[winners].to_numpy() / judge.groupby(LAYER_COLUMNS).min().to_numpy()
    return {
        "times, median ratio": np.exp(ratios.median()),
        "typical difference, %": 100 * np.expm1(ratios.abs().median()),
        "winners lose, %": 100 * np.expm1(np.log(losses).mean()),
    }


def tune(options, folder, delay_ms):
    done = cold_command("tune", *shlex.split(options), "-v", "-o", folder, *via(delay_ms))
    Path(folder, "log.txt").write_text(done.output)
    frame = load_one(folder).frame
    best_us = (frame["time_us"] * frame["count"]).groupby([frame[x] for x in LAYER_COLUMNS]).min()
    return {"tune, s": done.seconds, "tune measured": len(frame), "tuned GEMMs, µs": best_us.sum()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    parser.add_argument("--every", type=int, default=10, help="sweep every Nth shape")
    parser.add_argument("--most-work", type=float, default=np.inf, help="multiply-adds of a shape")
    parser.add_argument("--every-config", type=int, default=1)
    parser.add_argument("--tune", default="-g resnet50", help="tune's options")
    parser.add_argument("--delays", type=int, nargs="+", default=[0, 2, 20], help="0 is direct")
    parser.add_argument("--sweeps", type=int, default=1, help="rounds of them")
    parser.add_argument("--tunes", type=int, default=1, help="rounds of them")
    parser.add_argument("--keep", type=Path, help="an empty folder for the results")
    options = parser.parse_args()
    job = Job.of(options.table)
    shapes = [shape for shape in job.shapes if np.prod(shape, dtype=float) <= options.most_work]
    job = Job(shapes[:: options.every], job.configs[:: options.every_config])

    rows = defaultdict(list)

    def note(delay_ms, figures):
        print(f"{delay_ms} ms:", {name: round(float(x), 3) for name, x in figures.items()})
        rows[f"{delay_ms} ms" if delay_ms else "direct"].append(figures)

    with tempfile.TemporaryDirectory() as scratch:
        stand_in_for_ssh(scratch)
        out, job_options = options.keep or Path(scratch), job.write(scratch)
        if options.sweeps:
            _, judge = sweep(job_options, out / "judge", 0)
        for number in range(options.sweeps):
            for delay_ms in options.delays:
                rate, times = sweep(job_options, out / f"sweep-{delay_ms}-{number}", delay_ms)
                note(delay_ms, {"experiments a second": rate} | agreement(times, judge))
        for number in range(options.tunes):
            for delay_ms in options.delays:
                note(delay_ms, tune(options.tune, out / f"tune-{delay_ms}-{number}", delay_ms))
    print(f"{len(job.shapes)} shapes × {len(job.configs)} configs; tune {options.tune}")
    print(pd.DataFrame({name: pd.DataFrame(x).median() for name, x in rows.items()}).round(3))


if __name__ == "__main__":
    main()
