"""Progress bars, on standard error."""

import logging
import sys
from typing import NoReturn

from tqdm import tqdm


def _new_bar(description: str, done: int, total: int, unit: str) -> "tqdm[NoReturn]":
    """Shown along with our messages, so not by default in a script. A log file gets few updates."""
    is_terminal = sys.stderr.isatty()
    return tqdm(
        desc=description,
        initial=done,
        total=total,
        unit=f" {unit}",
        disable=not logging.getLogger("gemm_tuner").isEnabledFor(logging.INFO),
        mininterval=0.2 if is_terminal else 10.0,
        miniters=0,
        smoothing=0.02,
        leave=False,
        delay=1.0,
    )


class Bar:
    """Appears only while there is something left to do, so that its rate counts no other work."""

    def __init__(self, description: str, unit: str) -> None:
        self._description, self._unit = description, unit
        self._bar: tqdm[NoReturn] | None = None

    def show(self, done: int, total: int) -> None:
        if self._bar is None and done < total:
            self._bar = _new_bar(self._description, done, total, self._unit)
        if self._bar is not None:
            self._bar.total = total
            self._bar.update(done - self._bar.n)
            if done == total:
                self.close()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None
