"""A cold sweep of a table's shapes and configs, with default settings and every check.

python -m benchmarks.sweep_speed TABLE [--every N] [--arm FOLDER] [--against FOLDER]
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path
from statistics import fmean, median, pstdev

from benchmarks.arm_script import SCRIPT, time_sample
from benchmarks.cold import cold_command
from benchmarks.reference_job import Job
from gemm_tuner.problem.measurement import Purpose
from gemm_tuner.results.sources import load_observations


def sweep(job, code, keep):
    """The wall seconds, and the device."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = keep or Path(scratch, "out")
        run = cold_command("sweep", *job.write(scratch), "-o", folder, "-v", code=code)
        (folder / "log.txt").write_text(run.output)
        recorded, _ = load_observations(folder)
    # The reference kernel's first checks are the first launches, and are journalled just after.
    measuring_s = run.started_at + run.seconds - min(each.at for each in recorded)
    observations = [r.observation for r in recorded if r.observation.purpose is not Purpose.DRIFT]
    kernel_s = sum(each.device_us for each in observations) / 1e6
    print(
        f"{code or 'This code'}: {job.experiments:,} experiments in {run.seconds:.1f} s, "
        f"{job.experiments / run.seconds:.1f} a second: "
        f"{dict(Counter(str(each.status) for each in observations))}\n"
        f"  timed kernels ran for {kernel_s:.1f} s, not counting checks and RHS reshapes: "
        f"{kernel_s / measuring_s:.1%} of the {measuring_s:.1f} s from the first launch to exit",
        flush=True,
    )
    return run.seconds, recorded[0].setup.device


def folder_with(name):
    def folder(text):
        if not Path(text, name).exists():
            raise argparse.ArgumentTypeError(f"expected a folder with {name}; got {text}")
        return Path(text).resolve()

    return folder


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table")
    parser.add_argument("--every", type=int, default=1, help="take every Nth shape")
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a new folder for the results and logs")
    parser.add_argument("--against", type=folder_with("gemm_tuner"), help="other code, in turns")
    parser.add_argument("--arm", type=folder_with(SCRIPT), help="Arm's script and its programs")
    parser.add_argument("--sample", type=int, default=24, help="experiments for Arm's script")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.keep and options.keep.exists():
        parser.error(f"--keep: {options.keep} exists, so the sweeps would resume")
    job = Job.of(options.table)
    job = job._replace(shapes=job.shapes[:: options.every])

    codes = {"this": None} | ({"other": options.against} if options.against else {})
    runs = {name: [] for name in codes}
    for repeat in range(options.repeats):
        for name in reversed(codes) if repeat % 2 else codes:
            keep = options.keep and options.keep.resolve() / f"{name}{repeat}"
            seconds, device = sweep(job, codes[name], keep)
            runs[name].append(seconds)
    ours_s = median(runs["this"])
    print(f"device: {device.name}")
    if options.against:
        other_s = median(runs["other"])
        print(f"{ours_s:.1f} s against {other_s:.1f} s: {ours_s / other_s:.3f} of the time")
    if options.arm:
        sample = time_sample(options.arm, job, device, options.sample, options.seed)
        for name, each in zip(("cold", "again, with its kernels cached"), sample, strict=True):
            print(
                f"  {name}: {fmean(each):.2f} ± {pstdev(each) / len(each) ** 0.5:.2f} s each, so "
                f"the sweep has {fmean(each) * job.experiments / ours_s:.1f}× its rate"
            )


if __name__ == "__main__":
    main()
