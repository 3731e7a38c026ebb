"""Progress, on standard error: a bar on a terminal, and now and then a line in a log."""

import logging
import sys
import time

from tqdm import tqdm

from gemm_tuner.measure.outlook import OUTLOOK

log = logging.getLogger(__name__)

LINE_EVERY_S = 10.0
_LINE = "{desc}: {n:,} of {total:,}{unit}, {rate_noinv_fmt}, {remaining} left"


class _Drawn:
    def __init__(self, description: str, unit: str, done: int, total: int) -> None:
        self._bar = tqdm(
            desc=description,
            initial=done,
            total=total,
            unit=unit,
            mininterval=0.2,
            miniters=0,
            smoothing=0.02,
            leave=False,
            delay=1.0,
        )
        self._handlers = list(logging.getLogger("gemm_tuner").handlers)
        for handler in self._handlers:
            handler.addFilter(self._make_room)

    def _make_room(self, _: logging.LogRecord) -> bool:
        """A message takes the bar's line, and the next update draws the bar below it."""
        self._bar.clear()
        return True

    def show(self, done: int, total: int) -> None:
        self._bar.total = total
        self._bar.update(done - self._bar.n)

    def close(self) -> None:
        for handler in self._handlers:
            handler.removeFilter(self._make_room)
        self._bar.close()


class _Logged:
    def __init__(self, description: str, unit: str, done: int, total: int) -> None:
        self._description, self._unit, self._initial = description, unit, done
        self._started = self._logged_at = time.monotonic()

    def show(self, done: int, total: int) -> None:
        if (now := time.monotonic()) - self._logged_at >= LINE_EVERY_S:
            self._logged_at = now
            line = tqdm.format_meter(
                *(done, total, now - self._started),
                prefix=self._description,
                unit=self._unit,
                bar_format=_LINE,
                initial=self._initial,
            )
            log.info("%s", " ".join(line.split()))

    def close(self) -> None:
        """Lines need no clearing."""


class Bar:
    """Appears only while there is something left to do, so that its rate counts no other work.

    It is shown along with our messages, so not by default in a script. `tune` has its own bar.
    """

    def __init__(self, description: str, unit: str) -> None:
        self._description, self._unit = description, f" {unit}"
        self._display: _Drawn | _Logged | None = None

    def show(self, done: int, total: int) -> None:
        if done >= total:
            self.close()
        elif self._display:
            self._display.show(done, total)
        elif log.isEnabledFor(logging.INFO) and not OUTLOOK.is_watched:
            kind = _Drawn if sys.stderr.isatty() else _Logged
            self._display = kind(self._description, self._unit, done, total)

    def close(self) -> None:
        if self._display:
            self._display.close()
            self._display = None
