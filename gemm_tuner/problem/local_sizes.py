"""The local work sizes that ACL uses untuned, and those that its tuner tries."""

from functools import lru_cache
from itertools import product
from math import prod
from typing import NamedTuple

from gemm_tuner.problem.device import Device
from gemm_tuner.problem.experiment import Experiment
from gemm_tuner.problem.geometry import Role, Size3, tile_counts
from gemm_tuner.problem.measurement import DRIVER_LWS, TunerMode

_TUNER_LIMITS = (64, 32, 32)
_RAPID = ((1, 2, 8), (1, 2), (1, 2))


class LaunchLimits(NamedTuple):
    work_group_size: int  # the built kernel's, which can be below the device's
    work_item_sizes: Size3
    non_uniform: bool

    def allow(self, lws: Size3, gws: Size3) -> bool:
        return lws == DRIVER_LWS or (
            prod(lws) <= self.work_group_size
            and all(
                0 < local <= min(total, limit) and (self.non_uniform or total % local == 0)
                for local, total, limit in zip(lws, gws, self.work_item_sizes, strict=True)
            )
        )


def is_midgard(device: Device) -> bool:
    return device.name.startswith("Mali-T")


def untuned_lws(experiment: Experiment, role: Role, device: Device) -> Size3:
    """What ACL asks for. Like any local size, it gives way to the driver's if it does not fit."""
    if role is not Role.GEMM:
        return (128, 1, 1) if is_midgard(device) else DRIVER_LWS
    columns, _, batches = tile_counts(experiment)
    if batches != 1:
        return 4, 4, 2
    return (2, 16, 1) if columns > 256 else (32, 4, 1)


def _axis_values(mode: TunerMode, gws: Size3, axis: int) -> list[int]:
    values = range(1, min(gws[axis], _TUNER_LIMITS[axis]) + 1)
    if mode is TunerMode.EXHAUSTIVE:
        return list(values)
    if mode is TunerMode.RAPID:
        return [value for value in _RAPID[axis] if value in values]
    slack = 1 if axis < 2 and gws[2] > 16 else 0
    return [value for value in values if value.bit_count() == 1 or gws[axis] % value <= slack]


@lru_cache(maxsize=512)
def tuner_sizes(mode: TunerMode, gws: Size3, limits: LaunchLimits) -> tuple[Size3, ...]:
    if mode is TunerMode.OFF:
        return ()
    xs, ys, zs = (_axis_values(mode, gws, axis) for axis in range(3))
    return tuple(lws for lws in product(xs, ys, zs) if lws != (1, 1, 1) and limits.allow(lws, gws))
