"""Whether our kernels rank configs as ACL's do, against a table of ACL's own times.

Follows that table's method: each kernel's time is the best of five local sizes, each the median
of three launches. Sizes that do not divide the global size are skipped.
"""

import argparse
import tempfile
from contextlib import closing
from itertools import groupby
from pathlib import Path

import pandas as pd

from benchmarks.reference_job import Job
from gemm_tuner.problem.experiment import DataType, Experiment
from gemm_tuner.problem.geometry import Role, global_size, roles
from gemm_tuner.problem.measurement import DRIVER_LWS, Build, Request, Status, Timing
from gemm_tuner.report.compare import compare
from gemm_tuner.runners.choice import RunnerChoice
from gemm_tuner.runners.pools import open_pools

LOCAL_SIZES = DRIVER_LWS, (8, 2, 1), (8, 8, 1), (32, 4, 1), (2, 32, 1)


def requests_for(experiment, build, launches):
    def fitting(role):
        gws = global_size(experiment, role)
        return [lws for lws in LOCAL_SIZES if not any(map(lambda g, x: x and g % x, gws, lws))]

    sizes = {role: fitting(role) for role in roles(experiment)}
    for turn in range(max(map(len, sizes.values()))):
        pinned = tuple((role, each[min(turn, len(each) - 1)]) for role, each in sizes.items())
        yield Request(experiment, timing=Timing(iterations=launches), build=build, pinned=pinned)


def row(experiment, observations):
    times = {Role.RESHAPE_LHS: [], Role.GEMM: []}
    for observation in observations:
        if observation.status is not Status.OK:
            raise SystemExit(f"{experiment}: {observation.status}: {observation.reason}")
        for launch in observation.launches:
            times[launch.role].append(launch.median_us)
    best = {f"{role}_us": min(each, default=0) for role, each in times.items()}
    return experiment.shape._asdict() | experiment.config._asdict() | best


def measure(job, build, launches):
    experiments = [Experiment(s, c, DataType.F32) for s in job.shapes for c in job.configs]
    requests = [request for each in experiments for request in requests_for(each, build, launches)]
    with closing(open_pools(RunnerChoice())[0]) as pool:
        (runner,) = pool.runners()
        print(f"device: {runner.setup.device.name}; {build} builds; {len(job.shapes)} shapes")
        runner.prepare(requests, lambda *_: None)
        grouped = groupby(runner.measure(requests), lambda each: each.experiment)
        return pd.DataFrame([row(*group) for group in grouped])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table")
    parser.add_argument("--build", type=Build, default=Build.EXACT, choices=list(Build))
    parser.add_argument("--every", type=int, default=1, help="take every Nth shape")
    parser.add_argument("--launches", type=int, default=3, help="more make our side less noisy")
    parser.add_argument("--keep", type=Path, help="a CSV file for our times")
    options = parser.parse_args()
    job = Job.of(options.table)
    ours = measure(
        job._replace(shapes=job.shapes[:: -options.every]), options.build, options.launches
    )
    with tempfile.TemporaryDirectory() as scratch:
        path = options.keep or Path(scratch, "ours.csv")
        ours.to_csv(path, index=False)
        comparison = compare(path, options.table)
    for strategy, lost in comparison.time_lost.items():
        print(f"time lost by the table's times, choosing by ours: {strategy} {lost:.1%}")
    print(f"median rank correlation: {comparison.rank_correlation:.3f}")
    print(f"our best time over the table's: {comparison.speedup:.3f}")


if __name__ == "__main__":
    main()
