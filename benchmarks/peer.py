"""`sweep` beside Kernel Tuner: the same source, local size, iterations and checks, both cold."""

import argparse
import tempfile
from math import prod

from benchmarks.cold import cold_command
from benchmarks.kernel_tuner_side import Offer, Setting, cold_trials, is_tunable
from benchmarks.reference_job import Job
from gemm_tuner.problem.experiment import Layer
from gemm_tuner.problem.geometry import size_text
from gemm_tuner.results.sources import load_one

LWS = 8, 2, 1


def spread(items, count):
    return [items[index * len(items) // count] for index in range(count)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    parser.add_argument("--shapes", type=int, default=20)
    parser.add_argument("--configs", type=int, default=72)
    parser.add_argument("--small", action="store_true", help="the smallest shapes, for a CPU")
    options = parser.parse_args()
    table = Job.of(options.table)
    shapes = [shape for shape in table.shapes if shape.m >= 16 and shape.n >= 64]  # 8×2 fits
    shapes = sorted(shapes, key=prod)[: options.shapes] if options.small else shapes
    configs = list(filter(is_tunable, table.configs))
    job = Job(spread(shapes, options.shapes), spread(configs, options.configs))

    with tempfile.TemporaryDirectory() as scratch:
        arguments = *job.write(scratch), "--lws", size_text(LWS), "-o", f"{scratch}/out"
        ours_s = cold_command("sweep", *arguments).seconds
        results = load_one(f"{scratch}/out")
    name = results.setup.device.name
    offers = {
        layer: {config: Offer(layer.run_with(config), LWS) for config in job.configs}
        for layer in map(Layer, job.shapes)
    }
    trials = cold_trials(offers, Setting("brute_force", iterations=5, checks=True), name)
    assert (results.frame["status"] == "ok").sum() == len(trials) == job.experiments
    theirs_s = sum(each.seconds for each in trials)
    print(f"device: {name}; {len(job.shapes)} shapes × {len(job.configs)} configs")
    print(f"gemm-tuner {ours_s:.2f} s, Kernel Tuner {theirs_s:.2f} s: {theirs_s / ours_s:.1f}×")


if __name__ == "__main__":
    main()
