"""A timeline of builds and launches, in the Trace Event format that Perfetto opens."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import msgspec

from gemm_tuner.files.writing import replace_file, require_writable
from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.problem.measurement import LaunchSpan, Observation

_TRACKS = ("builds", "experiments", "launches")


@dataclass
class _Stretch:
    """Launches that share a context, and so a device clock."""

    spans: list[LaunchSpan] = field(default_factory=list)
    # From that clock to ours. Each answer bounds it, since a launch ends before we hear of it.
    offset_ns: float = math.inf


@dataclass
class _Tracks:
    mark_ns: int  # when its next build or experiment begins
    built: int = 0
    events: list[dict[str, object]] = field(default_factory=list)
    stretches: list[_Stretch] = field(default_factory=lambda: [_Stretch()])


def _event(
    track: str, name: str, start_ns: float, end_ns: float, **details: object
) -> dict[str, object]:
    place = {"ph": "X", "cat": track, "tid": _TRACKS.index(track) + 1}
    times = {"ts": start_ns / 1000, "dur": (end_ns - start_ns) / 1000}
    return {"name": name, **place, **times, "args": details}


class Trace:
    """Each board is a process with three tracks. One thread at a time may speak for a board."""

    def __init__(self) -> None:
        self._origin_ns = time.monotonic_ns()
        self._boards: dict[str, _Tracks] = {}

    def resumed(self, board: str) -> None:
        """The board starts on a batch, after a pause that belongs to no span."""
        self._advance(board)[0].stretches.append(_Stretch())

    def built(self, board: str, built: int, total: int) -> None:
        """Takes a runner's build progress."""
        own, start_ns = self._advance(board)
        if built > own.built:
            name = f"build {own.built + 1} to {built} of {total}"
            own.events.append(_event("builds", name, start_ns, own.mark_ns))
        own.built = built

    def answered(self, board: str, name: str, observation: Observation) -> None:
        own, start_ns = self._advance(board)
        stretch = own.stretches[-1]
        details = {"status": observation.status, "purpose": observation.purpose}
        own.events.append(_event("experiments", name, start_ns, own.mark_ns, **details))
        if observation.timeline:
            stretch.spans += observation.timeline
            last_end_ns = max(span.end_ns for span in observation.timeline)
            stretch.offset_ns = min(stretch.offset_ns, own.mark_ns - last_end_ns)
        else:  # a runner that gives only lengths, such as ACL's programs
            own.events[-1]["args"] = details | {
                f"{launch.name} (µs)": launch.samples_us for launch in observation.launches
            }

    def write(self, path: Path) -> None:
        events: list[dict[str, object]] = []
        for pid, (board, own) in enumerate(list(self._boards.items()), 1):
            names = [
                {"ph": "M", "name": "thread_name", "tid": tid, "args": {"name": track}}
                for tid, track in enumerate(_TRACKS, 1)
            ]
            names.append({"ph": "M", "name": "process_name", "args": {"name": board or "device"}})
            launches = (
                _event("launches", name, start + each.offset_ns, end + each.offset_ns, lws=lws)
                for each in own.stretches
                for name, lws, start, end in each.spans
            )
            events += ({**event, "pid": pid} for event in chain(names, own.events, launches))
        replace_file(path, msgspec.json.encode({"traceEvents": events, "displayTimeUnit": "ns"}))

    def _advance(self, board: str) -> tuple[_Tracks, int]:
        """Moves the board's mark to the present, and gives the old one."""
        now_ns = time.monotonic_ns() - self._origin_ns
        own = self._boards.setdefault(board, _Tracks(now_ns))
        start_ns, own.mark_ns = own.mark_ns, now_ns
        return own, start_ns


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
