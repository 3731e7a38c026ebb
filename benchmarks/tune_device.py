"""Cold runs of `tune` on this machine's device, timed as whole commands.

    python -m benchmarks.tune_device -g resnet50 -o DIR [-d TYPE] [--cores 4] [--then NETWORK]

Each run has its own seed, and a new folder in DIR with its `-v` log. With `--sweep`, the runs'
files are then scored as `benchmarks.file_loss` does it.
"""

import argparse
import os
import shutil
from pathlib import Path
from statistics import median

from benchmarks import file_loss
from benchmarks.cold import GEMM_TUNER, empty_caches, timed
from benchmarks.reference_job import Job


def tune(shapes, folder, options, environment, cores=None):
    shutil.rmtree(folder, ignore_errors=True)
    allowed = sorted(os.sched_getaffinity(0))
    if cores and cores > len(allowed):
        raise SystemExit(f"--cores: expected at most {len(allowed)}; got {cores}")
    pinning = ["taskset", "-c", ",".join(map(str, allowed[:cores]))] if cores else []
    arguments = "tune", "-g", shapes, "-o", folder, "--target", file_loss.GPU, "-v", *options
    run = timed([*pinning, *GEMM_TUNER, *arguments], environment)
    (folder / "log.txt").write_text(run.output)
    lines = (line for line in run.output.splitlines() if "candidates" in line or "faster" in line)
    print(f"{folder}: {run.seconds:.2f} s", *lines, sep="\n  ", flush=True)
    return run


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    given = parser.add_mutually_exclusive_group(required=True)
    given.add_argument("-g", "--shapes", help="as for `tune`")
    given.add_argument("--table", help="take the shapes of this table of timings")
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("-d", "--type", default="f32")
    parser.add_argument("--cores", type=int)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--then", metavar="SHAPES", help="tuned after each run, with its caches")
    file_loss.add_options(parser, is_required=False)
    given = parser.parse_args()
    shapes = given.shapes or Job.of(given.table).write(given.output)[1]
    options = ["-d", given.type, *(["-c", given.configs] if given.configs else [])]

    stages = {"run": shapes} | ({"then": given.then} if given.then else {})
    seconds = {stage: [] for stage in stages}
    for seed in range(given.runs):
        with empty_caches() as environment:
            for stage, own in stages.items():
                folder = given.output / f"{stage}{seed}"
                run = tune(own, folder, [*options, "--seed", seed], environment, given.cores)
                seconds[stage].append(run.seconds)
    cores = given.cores or len(os.sched_getaffinity(0))
    for (stage, own), caches in zip(stages.items(), ("cold", "with the caches kept"), strict=False):
        print(f"{own}, {given.type}, {cores} cores, {caches}: {median(seconds[stage]):.2f} s")
    if given.sweep:
        file_loss.score([given.output / f"run{seed}" for seed in range(given.runs)], given)


if __name__ == "__main__":
    main()
