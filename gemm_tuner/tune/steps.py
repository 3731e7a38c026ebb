"""The steps of `tune`: their names for the progress bar, and their cost for `-v`."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from gemm_tuner.measure.outlook import OUTLOOK

log = logging.getLogger(__name__)


@contextmanager
def timed(step: str) -> Iterator[None]:
    started, outer, OUTLOOK.stage = time.monotonic(), OUTLOOK.stage, step
    yield
    OUTLOOK.stage = outer
    log.debug("%s took %.2f s", step, time.monotonic() - started)
