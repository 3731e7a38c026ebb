"""`tune --app` on whole networks in real ACL, checked by a measurement that it had no part in.

    python -m benchmarks.networks FOLDER [NETWORK ...] [-o DIR]

FOLDER holds ACL's benchmark_graph_* programs. The fresh measurement has ACL tune itself anew, and
then alternates runs with and without the exported files. Times are sums of kernel times.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

from gemm_tuner.acl.tuner_csv.table import TunerTable
from gemm_tuner.api import TunerError, tune
from gemm_tuner.program.runs import NO_ANSWERS, Files, Program
from gemm_tuner.program.verify import read_files

NETWORKS = ["resnet50", "mobilenet_v2", "squeezenet_v1_1", "mobilenet"]
TUNINGS = 2  # each has two pairs of runs
SLOWER = 1.05


def fresh_runs(program, ours):
    before, after = [], []
    program.warm_up(ours)
    for _ in range(TUNINGS):
        acls = Files(NO_ANSWERS, program.tune(Files(NO_ANSWERS, TunerTable())))
        for runs, files in (before, acls), (after, ours), (after, ours), (before, acls):
            runs.append(program.time(files))
    return before, after


def measure(path, folder, budget):
    started = time.monotonic()
    stated = tune(folder=folder, app=[path], budget=budget).verification.kernels
    return f"tune took {time.monotonic() - started:.0f} s. {check(path, folder, stated.ratio)}"


def check(path, folder, stated):
    with Program([path]) as program:
        program.keep_history(folder / "fresh.jsonl")
        sides = fresh_runs(program, read_files(folder))
    before_us, after_us = (np.mean([sum(run.breakdown()) for run in runs]) for runs in sides)
    before, after = (
        np.mean([[x.time_us for x in run.gemms()] for run in runs], 0) for runs in sides
    )
    whole = np.divide(*(np.mean([run.time_us for run in runs]) for runs in sides))
    gain = before_us / after_us
    return (
        f"{before_us:,.0f} µs before, {after_us:,.0f} after: {gain:.3f}× "
        f"(GEMMs {before.sum() / after.sum():.3f}×, wall clock {whole:.3f}×). "
        f"Stated: {stated:.3f}×, {stated / gain - 1:+.1%} off. "
        f"GEMM launches over 5% slower: {(after > SLOWER * before).sum()} of {len(after)} "
        f"(worst {(after / before).max():.3f}×)"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("networks", nargs="*", default=NETWORKS)
    parser.add_argument("-o", "--output", type=Path, help="a new folder, to keep the results")
    parser.add_argument("--budget", help="for the search")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.networks:
            path = str(options.folder.resolve() / f"benchmark_graph_{name}")
            try:
                line = measure(path, Path(options.output or scratch, name), options.budget)
            except TunerError as error:
                line = f"failed: {error}"
            print(f"{name}: {line}", flush=True)


if __name__ == "__main__":
    main()
