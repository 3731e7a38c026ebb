"""`-j auto` beside fixed counts of builders, cold, and what parallel building does to the times."""

import argparse
import tempfile

import joblib
import numpy as np

from benchmarks.cold import cold_command
from benchmarks.reference_job import Job
from gemm_tuner.results.sources import load_one
from gemm_tuner.results.table import EXPERIMENT_COLUMNS


def sweep(job, builders):
    """The wall seconds, and each experiment's log time."""
    with tempfile.TemporaryDirectory() as scratch:
        run = cold_command("sweep", *job.write(scratch), "-o", f"{scratch}/o", "-j", builders)
        frame = load_one(f"{scratch}/o").frame.sort_values(EXPERIMENT_COLUMNS)
    return run.seconds, np.log(frame["time_us"].to_numpy())


def compare(job, counts, repeats):
    runs = {count: [] for count in [*counts, "auto"]}
    for _ in range(repeats):
        for count, done in runs.items():
            done.append(sweep(job, count))
    seconds = {count: np.median([each[0] for each in done]) for count, done in runs.items()}
    print(f"{job.experiments} experiments:", *(f"-j {c} {s:.2f} s;" for c, s in seconds.items()))
    print(
        f"  auto over the best fixed count: {seconds['auto'] / min(map(seconds.get, counts)):.2f}"
    )
    return {count: done[0][1] for count, done in runs.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    parser.add_argument("--every", type=int, default=1, help="take every Nth shape")
    parser.add_argument("--repeats", type=int, default=1)
    options = parser.parse_args()
    job, cores = Job.of(options.table), joblib.cpu_count()
    shapes = job.shapes[:: -options.every]
    compare(Job(shapes[:1], job.configs[::40]), sorted({1, 2, min(cores, 4)}), options.repeats)
    counts = sorted({1, max(cores // 2, 1), cores})
    times = compare(Job(shapes, job.configs), counts, options.repeats)
    for label, other in (("-j 1", 1), ("-j auto, as the noise", "auto")):
        change = times[cores] - times[other]
        print(
            f"  times with -j {cores} against {label}: {np.expm1(np.median(change)):+.1%} in the "
            f"median, {np.expm1(np.median(np.abs(change))):.1%} for a typical experiment"
        )


if __name__ == "__main__":
    main()
