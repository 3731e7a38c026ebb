"""Beside Kernel Tuner: the same kernel source, local size and iterations, with cold caches."""

import argparse
import os
import tempfile
from math import prod

from benchmarks.reference_job import Job, cold_command, run_cold
from gemm_tuner.problem.experiment import Strategy
from gemm_tuner.results.sources import load_one

CONFIGS = 72


def spread(items, count):
    return [items[index * len(items) // count] for index in range(count)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    parser.add_argument("--shapes", type=int, default=20)
    parser.add_argument("--small", action="store_true", help="the smallest shapes, for a CPU")
    parser.add_argument("--default-defines", action="store_true", help="Kernel Tuner as it comes")
    options = parser.parse_args()
    table = Job.of(options.table)
    shapes = [shape for shape in table.shapes if shape.m >= 16 and shape.n >= 64]  # 8×2 fits
    shapes = sorted(shapes, key=prod)[: options.shapes] if options.small else shapes
    configs = [config for config in table.configs if config.strategy is Strategy.RESHAPED_RHS_ONLY]
    job = Job(spread(shapes, options.shapes), spread(configs, CONFIGS))
    os.environ["POCL_WORK_GROUP_SPECIALIZATION"] = "0"  # as we set it for ourselves

    with tempfile.TemporaryDirectory() as scratch:
        files = job.write(scratch)
        ours_s, _ = cold_command("sweep", *files, "--lws", "8x2", "-o", f"{scratch}/out")
        results = load_one(f"{scratch}/out")
        assert (results.frame["status"] == "ok").sum() == job.experiments
        name = results.setup.device.name
        defines = "default" if options.default_defines else "none"
        theirs_s, done = run_cold("-m", "benchmarks.kernel_tuner_side", *files[1::2], name, defines)
    theirs_s -= float(done.stdout.split()[-1])
    print(f"device: {name}; {len(job.shapes)} shapes × {len(job.configs)} configs")
    print(f"gemm-tuner {ours_s:.2f} s, Kernel Tuner {theirs_s:.2f} s: {theirs_s / ours_s:.1f}×")


if __name__ == "__main__":
    main()
