"""Lets processes take turns on a device, whatever folders they write to."""

import fcntl
import logging
import os
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from gemm_tuner.runners.base import lock_name

log = logging.getLogger(__name__)

_POLL_S = 0.01
_QUIET_S = 5.0


class CalledOff(Exception):
    """The coordinator has called the work off."""


def _open_shared(path: Path) -> int:
    """Read-only, which is enough to lock, so that other users can take part."""
    try:
        file = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_EXCL)
    except FileExistsError:
        return os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
    os.fchmod(file, 0o444)
    return file


class DeviceLock:
    def __init__(self, board: str) -> None:
        """A runner without a board, such as a replay, has no device to share."""
        self._board = board
        self._has_said = False
        self._stem = Path(tempfile.gettempdir()) / lock_name(board)

    @contextmanager
    def held(self, stop: threading.Event) -> Iterator[None]:
        with ExitStack() as device:
            if self._board:
                # Whoever waits holds the gate, so the one who just left cannot cut back in.
                with self._locked(".gate", stop):
                    device.enter_context(self._locked(".lock", stop))
            yield

    @contextmanager
    def _locked(self, suffix: str, stop: threading.Event) -> Iterator[None]:
        file = _open_shared(self._stem.with_suffix(suffix))
        started = time.monotonic()
        try:
            while not _try_lock(file):
                if stop.wait(_POLL_S):
                    raise CalledOff
                if not self._has_said and time.monotonic() - started > _QUIET_S:
                    self._has_said = True
                    log.info("Taking turns with another gemm-tuner on the device %s", self._board)
            yield
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # closing is not enough if the user's script forked
            os.close(file)


def _try_lock(file: int) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
