"""A board's temperature and GPU clock, and the pause that lets it cool."""

import logging
import re
import threading
import time
from collections.abc import Callable

from gemm_tuner.problem.measurement import Condition

log = logging.getLogger(__name__)

# A little below 85 °C, a common point for boards to start throttling.
HOT_C = 80.0
COOL_C = 70.0
THROTTLING_STATUS = 2  # Android's THERMAL_STATUS_MODERATE
COOLING_LIMIT_S = 600.0
POLL_S = 5.0
SENSORS_COMMAND = (
    "grep -sH . /sys/class/thermal/thermal_zone*/type /sys/class/thermal/thermal_zone*/temp "
    "/sys/class/devfreq/*gpu*/cur_freq /sys/class/devfreq/*mali*/cur_freq; "
    "dumpsys thermalservice 2>/dev/null | grep 'Thermal Status'"
)


def parse_sensors(text: str) -> tuple[Condition, bool]:
    """What `SENSORS_COMMAND` found, and whether Android says that it is throttling."""
    names = dict(re.findall(r"thermal_zone(\d+)/type:(.*)", text))
    readings = [
        (names.get(zone, "").lower(), int(millidegrees) / 1000)
        for zone, millidegrees in re.findall(r"thermal_zone(\d+)/temp:(\d+)", text)
        if 0 < int(millidegrees) < 150_000  # a sensor that is off reports nonsense
    ]
    gpu = [degrees for name, degrees in readings if re.search("gpu|g3d|mali", name)]
    chip = [degrees for name, degrees in readings if re.match(r"(soc|cpu)[_-]thermal", name)]
    clock = re.search(r"cur_freq:(\d+)", text)
    status = re.search(r"Thermal Status: (\d+)", text)
    condition = Condition(max(gpu or chip, default=None), int(clock[1]) / 1e6 if clock else None)
    return condition, bool(status and int(status[1]) >= THROTTLING_STATUS)


class Thermostat:
    def __init__(self, board: str, run: Callable[[str], str]) -> None:
        """`run` gives the output of a shell command on the board."""
        self._board, self._run = board, run
        self._stays_hot = False  # it did not cool last time, so another pause would be in vain

    def wait_until_cool(self, stop: threading.Event) -> Condition:
        condition, hot = self._read(HOT_C)
        if not hot or self._stays_hot:
            self._stays_hot = hot
            return condition
        degrees = f" ({condition.temperature_c:.0f} °C)" if condition.temperature_c else ""
        log.info("%s is hot%s: pausing until it has cooled", self._board, degrees)
        deadline = time.monotonic() + COOLING_LIMIT_S
        while hot and not stop.wait(POLL_S):
            condition, hot = self._read(COOL_C)
            if hot and time.monotonic() > deadline:
                log.warning("%s is still hot. Carrying on all the same", self._board)
                self._stays_hot = True
                break
        return condition

    def _read(self, limit_c: float) -> tuple[Condition, bool]:
        condition, throttling = parse_sensors(self._run(SENSORS_COMMAND))
        return condition, throttling or (condition.temperature_c or 0) >= limit_c
