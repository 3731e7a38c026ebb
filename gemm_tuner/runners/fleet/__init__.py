"""Runners on the workers of a Dask cluster."""

from importlib.util import find_spec

from gemm_tuner.problem.errors import InputError
from gemm_tuner.runners.base import Pool
from gemm_tuner.runners.choice import RunnerChoice


def open_fleet(choice: RunnerChoice) -> list[Pool]:
    """One pool for each kind of GPU and driver that the cluster has now."""
    if not find_spec("distributed"):
        raise InputError("--scheduler needs Dask: install gemm-tuner with its [fleet] extra")
    from gemm_tuner.runners.fleet.pool import Fleet

    return Fleet(choice).open_pools()
