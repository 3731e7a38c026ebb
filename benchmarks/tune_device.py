"""Cold runs of `tune` on this machine's device: their time, their agreement, and what they lose.

    python -m benchmarks.tune_device TABLE -o DIR [-d TYPE] [--table-configs] [--no-sweep]

The shapes are TABLE's. The candidates are the shipped configs, as by default, or TABLE's. They are
then all measured as `sweep` does, into DIR/sweep, which resumes. The least of many noisy times is
too low, so the runs' choices and the sweep's winners are timed again: interleaved, in exact builds.
"""

import argparse
import shutil
from pathlib import Path

import numpy as np

from benchmarks.heuristic import TARGET
from benchmarks.reference_job import Job, cold_command
from gemm_tuner.inputs.configs import shipped_configs
from gemm_tuner.measure.session import open_sessions
from gemm_tuner.problem.experiment import DataType, Layer
from gemm_tuner.problem.measurement import Build, Purpose, Request, Timing
from gemm_tuner.search.measurer import Measurer
from gemm_tuner.search.space import Space
from tests.tuning_files import chosen_configs

PASSES = 4


def cold_run(options, folder, seed, layers):
    shutil.rmtree(folder, ignore_errors=True)
    seconds, done = cold_command("tune", *options, "-o", folder, "--seed", seed, "-v")
    (folder / "log.txt").write_text(done.stderr + done.stdout)
    lines = (line for line in done.stdout.splitlines() if line.startswith(("Measured", "Gain")))
    print(f"Run {seed}: {seconds:.1f} s (target 30 s).", *lines, sep="\n  ", flush=True)
    configs = chosen_configs(folder / "heuristics.mlgo", TARGET, layers)
    return [layer.run_with(config) for layer, config in zip(layers, configs, strict=True)]


def timed_again(bench, candidates):
    """Log times, NaN for the other candidates."""
    space, session = bench.space, bench.session
    heat = [
        Request(space.experiment(c), Purpose.FINAL, Timing(), Build.EXACT, bench.known.pins[c])
        for c in sorted(set(candidates))
    ]
    requests = sorted([*heat, *reversed(heat)] * (PASSES // 2), key=lambda r: r.experiment.shape)
    samples = {}
    for answer in session.measure(requests):
        samples.setdefault(space.find(answer.experiment), []).append(answer.time_us)
    times = np.full(len(space), np.nan)
    times[list(samples)] = np.log([np.median(each) for each in samples.values()])
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("-d", "--type", type=DataType, default=DataType.F32)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--table-configs", action="store_true")
    parser.add_argument("--no-sweep", action="store_true", help="compare only the runs")
    arguments = parser.parse_args()
    job, folder, data_type = Job.of(arguments.table), arguments.output, arguments.type
    layers = [Layer(shape, data_type) for shape in job.shapes]
    options = job.write(folder)[: 4 if arguments.table_configs else 2]
    options += ["-d", data_type, "--target", TARGET]
    runs = [cold_run(options, folder / f"run{n}", n, layers) for n in range(arguments.runs)]

    configs = job.configs if arguments.table_configs else shipped_configs(data_type)
    with open_sessions(folder / "sweep") as (session,):
        space = Space.of(layers, {data_type: configs}, session.runner)
        bench = Measurer(session, space)
        ledger = bench.known
        choices = np.array([[space.find(experiment) for experiment in run] for run in runs])
        wanted = np.unique(choices) if arguments.no_sweep else np.arange(len(space))
        due = wanted[~ledger.tried[wanted]].tolist()
        bench.measure([Request(space.experiment(candidate)) for candidate in due], np.inf)
        leaders = ledger.fastest(ledger.full, 1)
        again = timed_again(bench, [*choices.ravel().tolist(), *leaders.tolist()])
    means = again[choices].mean(axis=1)
    if len(runs) > 1:
        print(f"The runs' choices differ by {np.expm1(np.ptp(means)):.2%} (target 1%)")
    if not arguments.no_sweep:
        lost = ", ".join(f"{np.expm1(mean - again[leaders].mean()):.2%}" for mean in means)
        print(f"Lost against the winners of all {len(space):,} candidates (target 2%): {lost}")


if __name__ == "__main__":
    main()
