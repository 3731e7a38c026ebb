"""A timeline of builds and launches, in the Trace Event format that Perfetto opens."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from gemm_tuner.files import replace_file, require_writable
from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.problem.measurement import Observation

_TRACKS = ("builds", "experiments", "launches")


class Trace:
    """Each board is a process with three tracks, and is told of by one thread."""

    def __init__(self) -> None:
        self._origin = time.monotonic()
        self._events: list[dict[str, object]] = []
        self._boards: dict[str, int] = {}
        self._marks_us: dict[str, float] = {}  # when each board's next span begins
        self._built: dict[str, int] = {}

    def resumed(self, board: str) -> None:
        """The board starts on something now, after a pause that belongs to no span."""
        self._advance(board)

    def built(self, board: str, built: int, total: int) -> None:
        """Takes a runner's build progress."""
        start_us, end_us = self._advance(board)
        if (count := built - self._built.get(board, 0)) > 0:
            name = f"build {count} of {total} kernels"
            self._span(board, "builds", name, start_us, end_us - start_us)
        self._built[board] = built

    def answered(self, board: str, observation: Observation, name: str = "") -> None:
        """The launches' lengths are the device's own. They are drawn back to back."""
        start_us, end_us = self._advance(board)
        details = {"status": observation.status, "purpose": observation.purpose}
        name = name or str(observation.experiment)
        self._span(board, "experiments", name, start_us, end_us - start_us, **details)

    def write(self, path: Path) -> None:
        names: list[dict[str, object]] = []
        for board, pid in self._boards.items():
            names.append({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": board}})
            names += [
                {"ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": {"name": track}}
                for tid, track in enumerate(_TRACKS, 1)
            ]
        replace_file(path, msgspec.json.encode({"traceEvents": names + self._events}))

    def _advance(self, board: str) -> tuple[float, float]:
        now_us = round((time.monotonic() - self._origin) * 1e6)
        start_us, self._marks_us[board] = self._marks_us.get(board, now_us), now_us
        return start_us, now_us

    def _span(
        self,
        board: str,
        track: str,
        name: str,
        start_us: float,
        length_us: float,
        **details: object,
    ) -> None:
        pid = self._boards.setdefault(board or "device", len(self._boards) + 1)
        where = {"ph": "X", "cat": track, "pid": pid, "tid": _TRACKS.index(track) + 1}
        self._events.append(
            {**where, "name": name, "ts": start_us, "dur": length_us, "args": details}
        )


@contextmanager
def tracing(path: str | Path | None) -> Iterator[Trace | None]:
    """Writes the file however the work ends. No path, no trace."""
    if path is None:
        yield None
        return
    path = Path(path)
    if path.is_dir():
        raise InputError(expected("--trace", "a file's name", f"the folder {path}"))
    require_writable(path.parent)
    trace = Trace()
    try:
        yield trace
    finally:
        trace.write(path)
