"""Times Arm's cl_gemm_benchmark.sh on a random sample of a job's experiments."""

import random
import tempfile
from itertools import product
from pathlib import Path
from typing import NamedTuple

from benchmarks.cold import empty_caches, timed
from gemm_tuner.acl.programs import config_arguments
from gemm_tuner.acl.result_files import read_result_groups
from gemm_tuner.problem.errors import InputError
from gemm_tuner.problem.experiment import DataType, Experiment
from gemm_tuner.problem.measurement import Status

SCRIPT = "cl_gemm_benchmark.sh"


class Sample(NamedTuple):
    """The seconds of each experiment that ran.

    In a whole job the driver's cache holds some of the kernels, so its rate lies between these.
    """

    cold_s: list[float]
    cached_s: list[float]  # of a second pass, with every kernel in the driver's cache


def run_script(programs, experiment, environment, device):
    """The seconds, or None if the script left no time for this experiment."""
    with tempfile.TemporaryDirectory() as scratch:
        for name, numbers in (
            ("shapes", experiment.shape),
            ("configs", config_arguments(experiment)),
        ):
            Path(scratch, name).write_text(",".join(map(str, numbers)) + "\n")
        options = "-s", experiment.config.strategy, "-e", programs, "-g", "shapes", "-c", "configs"
        command = "bash", programs / SCRIPT, *options, "-o", "out"
        # Its status is that of its last test, which fails unless the strategy is `reshaped`.
        run = timed(command, environment, scratch, may_fail=True)
        try:
            (group,) = read_result_groups(Path(scratch, "out"))
        except InputError:
            print(f"Arm's script wrote no result for {experiment}:\n{run.output[-500:]}")
            return None
    (answer,), version = group.observations, group.setup.device.version
    if version != device.version:
        raise SystemExit(f"Arm's script ran on {version!r}, and the sweep on {device.version!r}")
    if answer.status is not Status.OK or answer.experiment != experiment:
        print(f"Arm's script did not time {experiment}: {answer.status} {answer.reason[:200]}")
        return None
    return run.seconds


def time_sample(programs, job, device, count, seed):
    pairs = list(product(job.shapes, job.configs))
    chosen = random.Random(seed).sample(pairs, min(count, len(pairs)))
    experiments = [Experiment(shape, config, DataType.F32) for shape, config in chosen]
    with empty_caches() as environment:
        cold = {each: run_script(programs, each, environment, device) for each in experiments}
        cached = [run_script(programs, each, environment, device) for each in cold if cold[each]]
    sample = Sample([*filter(None, cold.values())], [*filter(None, cached)])
    if not all(sample):
        raise SystemExit("Arm's script timed none of the sample")
    print(f"Arm's script timed {len(sample.cold_s)} of {len(experiments)} random experiments")
    return sample
