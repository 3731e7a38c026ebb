"""A cold sweep of a table's shapes and configs, with default settings and every check."""

import argparse
import tempfile
import time
from collections import Counter
from pathlib import Path

from benchmarks.reference_job import Job, cold_command
from gemm_tuner.problem.measurement import Purpose
from gemm_tuner.results.sources import load_observations

ARM_SCRIPT_RATE = 1.5  # experiments a second, measured on an H100


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    parser.add_argument("--every", type=int, default=1, help="take every Nth shape")
    parser.add_argument("--keep", type=Path, help="an empty folder for the results")
    options = parser.parse_args()
    job = Job.of(options.table)
    job = job._replace(shapes=job.shapes[:: options.every])

    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch, "out")
        seconds, done = cold_command("sweep", *job.write(scratch), "-o", folder, "-v")
        ended = time.time()
        recorded, _ = load_observations(folder)
    print(done.stderr)
    # The reference kernel's first checks are the first launches, and are journalled just after.
    measuring_s = ended - min(each.at for each in recorded)
    observations = [r.observation for r in recorded if r.observation.purpose is not Purpose.DRIFT]
    kernel_s = sum(each.device_us for each in observations) / 1e6
    rate = job.experiments / seconds
    print(f"device: {recorded[0].setup.device.name}")
    print(f"statuses: {dict(Counter(str(each.status) for each in observations))}")
    print(f"{job.experiments} experiments in {seconds:.1f} s: {rate:.0f} a second")
    print(f"{rate / ARM_SCRIPT_RATE:.0f}× the rate of Arm's script on an H100")
    print(f"timed kernels ran for {kernel_s:.1f} s, not counting checks and RHS reshapes:")
    print(f"{kernel_s / measuring_s:.1%} of the {measuring_s:.1f} s from the first launch to exit")


if __name__ == "__main__":
    main()
