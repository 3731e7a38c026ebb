"""How many building workers pay for themselves."""

from math import ceil
from typing import NamedTuple

SAMPLES = 3  # builds that are timed before deciding; their median counts
# Drivers open contexts largely one after another, so each further worker adds to the wait.
SERIAL_SHARE_OF_START = 0.1
WORTHWHILE = 0.9  # a gain of less than a tenth is within the estimate's error
MEMORY_SHARE = 0.25  # of what is free: workers stay, and the operands need room too


class Costs(NamedTuple):
    start_s: float  # of a worker, up to an open context
    build_s: float  # of one kernel
    worker_bytes: int


def predicted_seconds(builds: int, workers: int, running: int, costs: Costs) -> float:
    """The running workers build while the others start."""
    new = max(workers - running, 0)
    start_s = costs.start_s * (1 + SERIAL_SHARE_OF_START * (new - 1)) if new else 0.0
    left = max(builds - min(workers, running) * start_s / costs.build_s, 0)
    return start_s + ceil(left / workers) * costs.build_s


def best_worker_count(builds: int, running: int, costs: Costs, cores: int, free_bytes: int) -> int:
    fit = running + int(MEMORY_SHARE * free_bytes / costs.worker_bytes)
    counts = range(running, max(min(cores, fit, builds), running) + 1)
    seconds = {count: predicted_seconds(builds, count, running, costs) for count in counts}
    best = min(seconds, key=seconds.__getitem__)
    return best if seconds[best] < WORTHWHILE * seconds[running] else running
