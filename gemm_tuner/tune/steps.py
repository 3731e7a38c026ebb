"""What each step of `tune` costs, for `-v`."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)


@contextmanager
def timed(step: str) -> Iterator[None]:
    started = time.monotonic()
    yield
    log.debug("%s took %.2f s", step, time.monotonic() - started)
