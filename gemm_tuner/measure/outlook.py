"""Where `tune` stands. It notes that here, as it would in a log, and the command line draws it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf

LEAST_DONE, LEAST_SEEN_S = 0.15, 1.0  # before that, the pace says nothing


class Outlook:
    def __init__(self) -> None:
        self.is_watched = False  # otherwise nobody need work out any figure
        self.stage = ""
        self.speedup: float | None = None  # so far
        self.ends = inf  # when all the searches are expected to, by `time.monotonic()`
        self.deadline = inf  # when they must
        self._started = time.monotonic()
        self._low, self._high = 0.0, 1.0  # the present search's part of all of them
        self._times_us: dict[float, tuple[float, float]] = {}  # for each part

    def watch(self) -> None:
        self.is_watched, self.stage, self.speedup = True, "Starting", None
        self.ends = self.deadline = inf

    def begin_searches(self) -> None:
        self._started, self.ends = time.monotonic(), inf

    def end_searches(self) -> None:
        self.ends = time.monotonic()

    def begin_device(self, stage: str, limit_s: float) -> None:
        """Gains on different devices do not add up."""
        self.stage, self.speedup, self._times_us = stage, None, {}
        self.deadline = time.monotonic() + limit_s if self._high == 1 else inf

    @contextmanager
    def part(self, number: int, count: int) -> Iterator[None]:
        """One of so many equal parts of the present one."""
        low, high = self._low, self._high
        self._low, self._high = (low + (high - low) * x / count for x in (number, number + 1))
        try:
            yield
        finally:
            self._low, self._high = low, high

    def tell(self, baseline_us: float, best_us: float, done: float) -> None:
        """Of the present part: its layers' times so far, and the share of its work that is done."""
        self._times_us[self._low] = baseline_us, best_us
        baseline_us, best_us = map(sum, zip(*self._times_us.values(), strict=True))
        self.speedup = baseline_us / best_us if best_us else None
        done = self._low + (self._high - self._low) * done
        if done >= LEAST_DONE and (spent_s := time.monotonic() - self._started) >= LEAST_SEEN_S:
            self.ends = self._started + spent_s / done


OUTLOOK = Outlook()
