"""`tune` beside Kernel Tuner, both cold: the time until a network's GEMMs are near their best.

    python -m benchmarks.race -g resnet50 --exact TABLE --generic TABLE -o DIR

The tables are from `benchmarks.full_sweep` on this kind of device: we time exact builds, and
Kernel Tuner generic ones. race_rule.py scores both, and race_replay.py chose the default strategy.
Our clock starts with the command; kernel_tuner_side.py says what theirs leaves out.
"""

import argparse
import json
import time
from pathlib import Path
from statistics import median

import pandas as pd

from benchmarks.cold import empty_caches
from benchmarks.kernel_tuner_side import Setting, cold_trials
from benchmarks.race_rule import NEAR, Course
from benchmarks.tune_device import tune
from gemm_tuner.problem.measurement import Build, Purpose
from gemm_tuner.results.sources import load_observations

LEVELS = 0.1, 0.05, 0.03, NEAR
SCORING_S = 6  # is kept back from the limit


def our_run(given, seed, course):
    """The whole command's seconds, and (seconds, experiment) for all that it timed."""
    folder = given.output / f"run{seed}"
    options = ["--seed", seed, *(["-c", given.configs] if given.configs else [])]
    with empty_caches() as environment:
        run = tune(given.shapes, folder, options, environment)
    recorded, _ = load_observations(folder)
    if (name := recorded[0].setup.device.name) != course.device.name:
        raise SystemExit(f"the tables are of {course.device.name}, and this is {name}")
    timed = (x for x in recorded if x.observation.launches)
    dated = sorted(
        (each.at - run.started_at, each.observation.experiment)
        for each in timed
        if each.observation.purpose is not Purpose.DRIFT
    )
    tried = {experiment for _, experiment in dated}
    print(
        f"  within {NEAR:.0%} after {course.arrival(dated, NEAR)}; {course.lost(tried):.2%} lost "
        f"after all {len(tried):,} experiments, of which the table lacks "
        f"{len(tried - course.time_us.keys())}",
        flush=True,
    )
    return run.seconds, dated


def their_run(given, course, limit_s):
    """The trials, and whether the limit ended them."""
    setting = Setting(
        given.strategy, given.options, given.evaluations, given.carry, seed=given.seed
    )
    started = time.monotonic()
    trials = cold_trials(course.offers(), setting, course.device.name, limit_s)
    is_cut_short = time.monotonic() - started >= limit_s
    if not trials:
        raise SystemExit(f"Kernel Tuner tried nothing in the {limit_s:.0f} s that were left")
    pd.DataFrame(trials).to_csv(given.output / "kernel_tuner.csv", index=False)
    tried = [each.experiment for each in trials]
    builds = len({*map(course.generic_kernel, tried)})
    seconds = sum(each.seconds for each in trials)
    fidelity = median(each.time_us / course.time_us[each.experiment] for each in trials)
    print(
        f"Kernel Tuner, {setting}{', cut short' * is_cut_short}:\n"
        f"  {len(trials):,} evaluations and {builds:,} builds in {seconds:.1f} s, "
        f"{course.lost(tried):.2%} lost after all; "
        f"its times are {fidelity:.2f} of the table's"
    )
    return trials, is_cut_short


def verdict(ours, theirs):
    if not ours.has_arrived:
        return "no ratio"
    return f"{'' if theirs.has_arrived else 'over '}{theirs.seconds / ours.seconds:.1f}×"


def main():
    started = time.monotonic()
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("-g", "--shapes", required=True)
    parser.add_argument("-c", "--configs", help="ours, if the tables hold only some shipped ones")
    parser.add_argument("-o", "--output", type=Path, required=True)
    for build in Build:
        parser.add_argument(f"--{build}", metavar="TABLE", required=True)
    parser.add_argument("--runs", type=int, default=3, help="of ours; the median counts")
    parser.add_argument("--limit", type=float, default=170, help="seconds, for everything")
    parser.add_argument("--strategy", default="random_sample")
    parser.add_argument("--options", type=json.loads, default={}, help="the strategy's, as JSON")
    parser.add_argument("--carry", action="store_true", help="start at the last layer's best")
    parser.add_argument("--evaluations", type=int, default=160, help="the most for each layer")
    parser.add_argument("--seed", type=int, default=1, help="Kernel Tuner's; 1 is a median one")
    given = parser.parse_args()
    exact, generic = Course(given.exact), Course(given.generic)
    if (exact.builds, generic.builds) != ({Build.EXACT}, {Build.GENERIC}):
        parser.error("expected each table to hold only its own kind of build")

    runs = [our_run(given, seed, exact) for seed in range(given.runs)]
    left_s = given.limit - SCORING_S - (time.monotonic() - started)
    trials, is_cut_short = their_run(given, generic, left_s)
    print(f"device: {exact.device.name}")
    for near in LEVELS:
        arrivals = [exact.arrival(dated, near) for _, dated in runs]
        ours = sorted(arrivals, key=lambda x: (not x.has_arrived, x.seconds))[len(runs) // 2]
        theirs = generic.uniform_arrival(trials, near, is_cut_short)
        print(
            f"Within {near:.0%}: gemm-tuner {ours} ({', '.join(map(str, arrivals))}), Kernel Tuner "
            f"{theirs} with {theirs.evaluations} evaluations a layer: {verdict(ours, theirs)}"
        )
    whole = ours._replace(seconds=median(seconds for seconds, _ in runs))
    print(f"Our whole command: {whole.seconds:.2f} s, which makes it {verdict(whole, theirs)}")


if __name__ == "__main__":
    main()
