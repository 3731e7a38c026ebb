"""What `tune` shows while it runs: one bar, and few enough messages to leave the summary room."""

import logging
import os
import sys
import threading
import time
from math import ceil, inf
from typing import Self

from gemm_tuner.files.screen import HEIGHT, WIDTH, clipped, wrapped
from gemm_tuner.measure.outlook import OUTLOOK

REDRAW_S, NOTICE_S = 0.25, 4.0
FIRST_LINE_S, MOST_GAP_S = 10.0, 300.0  # in a log, each line waits twice as long as the last
MESSAGE_LINES = 7
_CELLS = 20
# What these say of the user's inputs stays on the screen. Of the others, only warnings do.
_READERS = tuple(f"gemm_tuner.{package}." for package in ("inputs", "files", "acl"))


class Live(logging.Handler):
    """Stands in for the usual handler of our messages. With -v they all stay."""

    def __init__(self, budget_s: float | None, has_program: bool) -> None:
        super().__init__()
        self._log, self._started = logging.getLogger("gemm_tuner"), time.monotonic()
        # A program's own runs come on top of the budget and of the search.
        self._deadline = inf if has_program or not budget_s else self._started + budget_s
        self._has_program = has_program
        self._is_terminal = sys.stderr.isatty()
        self._shows_all = self._log.isEnabledFor(logging.DEBUG)
        self._lines = self._logged = self._hidden = 0
        self._notice, self._noticed_at = "", -inf
        self._done = 0.0
        self._closed = threading.Event()
        self._drawer = threading.Thread(target=self._draw_until_closed, daemon=True)

    @property
    def room(self) -> int:
        """The lines of the screen that are left."""
        taken = min(self._lines + self._logged, MESSAGE_LINES + 1)
        return HEIGHT if self._shows_all else HEIGHT - taken

    def __enter__(self) -> Self:
        self._usual, self._log.handlers = self._log.handlers, [self]
        OUTLOOK.watch()
        self._drawer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._drawer.join()
        OUTLOOK.is_watched, self._log.handlers = False, self._usual
        self._write("")
        if self._hidden:
            self._print(f"Messages not shown: {self._hidden:,}. -v shows them all.")

    def emit(self, record: logging.LogRecord) -> None:
        text = self.format(record)
        if self._shows_all:
            self._print(text)
        elif record.levelno < logging.WARNING and not record.name.startswith(_READERS):
            self._notice, self._noticed_at = text, time.monotonic()
        elif self._lines + (whole := wrapped(text, MESSAGE_LINES)).count("\n") < MESSAGE_LINES:
            self._print(whole)
        else:
            self._hidden += 1
            self._notice, self._noticed_at = text, time.monotonic()

    def _print(self, text: str) -> None:
        self._lines += text.count("\n") + 1
        self._write(f"{text}\n")

    def _write(self, text: str) -> None:
        """On a terminal, in place of the bar."""
        try:
            sys.stderr.write("\r\033[K" * self._is_terminal + text)
            sys.stderr.flush()
        except OSError:  # a closed terminal must not cost the run
            self._closed.set()

    def _draw_until_closed(self) -> None:
        pause_s = REDRAW_S if self._is_terminal else FIRST_LINE_S
        while not self._closed.wait(pause_s):
            if self._is_terminal:
                self._write(self._bar(_columns() - len("^C ")))  # which must not wrap the line
            else:
                line = ". ".join(self._facts(pause_s))
                self._write(line[:1].upper() + " ".join(line[1:].splitlines()) + "\n")
                self._logged += 1
                pause_s = min(2 * pause_s, MOST_GAP_S)

    def _bar(self, width: int) -> str:
        spent_s = time.monotonic() - self._started
        if (left_s := self._left_s()) < inf and not self._has_program:
            self._done = max(self._done, spent_s / (spent_s + max(left_s, 0.05 * spent_s)))
        cells = max(min(_CELLS, width // 8), 1)
        # Without an estimate, one mark wanders.
        marks = "#" * ceil(self._done * cells) or "." * (int(spent_s / REDRAW_S) % cells) + "#"
        bar = f"[{marks:.<{cells}}] {spent_s:.0f} s"
        return clipped(f"{bar}  {'. '.join(self._facts(NOTICE_S))}", width)

    def _facts(self, notice_s: float) -> list[str]:
        """The figures come first, since a narrow terminal cuts the end."""
        figures = []
        if speedup := OUTLOOK.speedup:
            gain = f"GEMMs {speedup:.1f}× faster" if speedup >= 1.05 else "little gain"
            figures.append(f"{gain} so far")
        if 0 < (left_s := self._left_s()) < inf:
            # A budget is used up, but the limit on a CPU seldom is.
            is_limit = self._deadline == inf and OUTLOOK.deadline < OUTLOOK.ends
            left = f"{'at most' if is_limit else 'about'} {_roughly(left_s)} left"
            figures.append(left + " to search" * self._has_program)
        is_news = time.monotonic() - self._noticed_at < notice_s
        return [*filter(None, [", ".join(figures)]), self._notice if is_news else OUTLOOK.stage]

    def _left_s(self) -> float:
        limit = OUTLOOK.deadline if self._deadline == inf else self._deadline
        return min(limit, OUTLOOK.ends) - time.monotonic()


def _columns() -> int:
    try:
        return min(os.get_terminal_size(sys.stderr.fileno()).columns or WIDTH, WIDTH)
    except OSError:
        return WIDTH


def _roughly(seconds: float) -> str:
    """Rounded up."""
    if seconds > 90:
        return f"{ceil(seconds / 60)} min"
    step = 5 if seconds <= 30 else 15
    return f"{step * ceil(seconds / step)} s"
