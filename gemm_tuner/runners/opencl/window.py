"""How many experiments are in flight: enough that the device need not wait for us."""

from math import ceil, inf, prod

from gemm_tuner.problem.measurement import Request

# Short experiments take about as long as Python does for them, so their queue is deeper.
_LEAST, _MOST, _SHORT_S = 3, 12, 0.0025
# Through a link, each waits for two or three answers, and adb adds a wait of its own.
_ROUND_TRIPS, _QUICKEST_S, _MOST_FOR_A_LINK = 4, 0.0004, 128
_SEARCH_LAUNCHES = 6


def in_the_link(round_trip_s: float) -> int:
    """The most experiments that a link adds to those in flight."""
    return min(ceil(_ROUND_TRIPS * round_trip_s / _QUICKEST_S), _MOST_FOR_A_LINK)


class Window:
    """Bounds the work too, or the oldest experiment could run out of time behind the others."""

    def __init__(self, round_trip_s: float) -> None:
        self._most = _MOST + in_the_link(round_trip_s)
        self._most_s = _MOST * _SHORT_S + _ROUND_TRIPS * round_trip_s
        self._s_per_product = inf  # the least that was seen

    def has_room(self, count: int, work: int) -> bool:
        """For the last of so many experiments, whose `work_of` adds up to this."""
        return count <= _LEAST or (
            count <= self._most and work * self._s_per_product < self._most_s
        )

    def note(self, work: int, device_us: float) -> None:
        if device_us:
            self._s_per_product = min(self._s_per_product, device_us / 1e6 / work)


def work_of(request: Request) -> int:
    launches = request.timing.iterations + _SEARCH_LAUNCHES * (request.pinned is None)
    return launches * prod(request.experiment.shape)
