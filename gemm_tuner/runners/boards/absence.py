"""Waiting for a board that is unplugged, or restarting."""

import logging
import threading
import time
from collections.abc import Callable

from gemm_tuner.runners.base import RunnerCrashed, RunnerLost

log = logging.getLogger(__name__)

AWAY_LIMIT_S = 600.0
RETRY_S = 2.0


def wait_for_board(name: str, connect: Callable[[], object], stop: threading.Event) -> None:
    deadline = time.monotonic() + AWAY_LIMIT_S
    away = False
    while not stop.is_set():
        try:
            connect()
        except RunnerLost as error:
            if time.monotonic() > deadline:
                raise RunnerLost(f"{error} (for {AWAY_LIMIT_S / 60:.0f} minutes)") from None
            if not away:
                log.warning("Waiting up to %.0f minutes for a board: %s", AWAY_LIMIT_S / 60, error)
            away = True
            stop.wait(RETRY_S)
        else:
            if away:
                log.info("%s is back", name)
            return
    raise RunnerCrashed("stopped while waiting for the board")
