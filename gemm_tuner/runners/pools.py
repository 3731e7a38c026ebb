"""The one place that turns a choice into runners."""

from gemm_tuner.runners.attached import open_attached
from gemm_tuner.runners.base import FixedPool, Pool
from gemm_tuner.runners.choice import RunnerChoice


def open_pools(choice: RunnerChoice) -> list[Pool]:
    """One pool for each kind of GPU and driver. The caller closes them."""
    if choice.runner:
        return [FixedPool(choice.runner)]
    if choice.replay:
        from gemm_tuner.runners.replay import ReplayRunner

        return [FixedPool(ReplayRunner(choice.replay))]
    if choice.scheduler:
        from gemm_tuner.runners.fleet import open_fleet

        return open_fleet(choice)
    runners = open_attached(choice)
    devices = dict.fromkeys(runner.setup.device for runner in runners)
    return [FixedPool(*(r for r in runners if r.setup.device == device)) for device in devices]
