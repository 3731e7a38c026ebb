"""Spares a config that is far behind its layer's leader the search and the repeats."""

from collections.abc import Callable
from math import inf

from msgspec.structs import replace

from gemm_tuner.problem.experiment import layer_key
from gemm_tuner.problem.measurement import HOPELESS, Observation, Purpose, Request, Status, Timing
from gemm_tuner.runners.opencl.timer import Waiting

# Each launch in turn must take so many times the leader's time, and so many microseconds.
# A disturbance and a poor local size explain about 12 times each, and a busy host can stall one.
_AT_ONCE, _TWICE = (10_000, 250_000), (200, 5_000)
_SUSPICIOUS = 20
_TURNS_OF_AN_EXPERIMENT = 2


class Leaders:
    """Each layer's best time in this process, and how each kernel last compared with it.

    Waiting for a single launch costs as much Python as a short experiment. So only a kernel that is
    new, or was far behind, gets one first.
    """

    def __init__(self) -> None:
        self._best_us: dict[object, float] = {}
        self._latest: dict[object, tuple[object, float]] = {}

    def time(
        self, request: Request, kernel: object, time: Callable[[Request], Waiting[Observation]]
    ) -> Waiting[Observation]:
        """`time` measures a request of this experiment, whose GEMM kernel is `kernel`."""
        layer, spent_us = layer_key(request.experiment), 0.0
        if request.purpose is Purpose.FULL and request.pinned is None and self._is_doubted(kernel):
            once = Timing(request.timing.mode, iterations=1)
            single = replace(request, purpose=Purpose.SCREENING, timing=once, pinned=())
            for is_second in (False, True):
                look = yield from time(single)
                if look.status is not Status.OK:
                    break
                spent_us += look.device_us
                self._note(layer, kernel, look)
                for _ in range(_TURNS_OF_AN_EXPERIMENT if look.time_us > _TWICE[1] else 0):
                    yield None  # the leader may be among those in flight
                if self._is_behind(layer, look, *(_TWICE if is_second else _AT_ONCE)):
                    return replace(look, reason=HOPELESS, device_us=spent_us)
                if not self._is_behind(layer, look, *_TWICE):
                    break
        observation = yield from time(request)
        if observation.status is Status.OK:
            self._note(layer, kernel, observation)
        if spent_us:
            return replace(observation, device_us=round(observation.device_us + spent_us, 3))
        return observation

    def _is_doubted(self, kernel: object) -> bool:
        if (latest := self._latest.get(kernel)) is None:
            return True
        layer, time_us = latest
        return time_us > _SUSPICIOUS * self._best_us[layer]

    def _is_behind(self, layer: object, look: Observation, factor: int, least_us: int) -> bool:
        return look.time_us > max(factor * self._best_us[layer], least_us)

    def _note(self, layer: object, kernel: object, observation: Observation) -> None:
        self._latest[kernel] = layer, (time_us := observation.time_us)
        if time_us < self._best_us.get(layer, inf):
            self._best_us[layer] = time_us
