"""Stands in for a damaged `run` line, which said what made the measurements after it."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from gemm_tuner.journal.file import DamagedLine
from gemm_tuner.journal.records import ObservationLine, Process, Run
from gemm_tuner.problem.device import UNKNOWN_GPU, Device
from gemm_tuner.problem.measurement import Purpose, Setup, Status, Timing

_UNKNOWN = Setup("unknown", Device(UNKNOWN_GPU))
_NOBODY = Process("", 0, 0, 0)


class LostRun(NamedTuple):
    run: Run
    line: int | None  # None if no damaged line came before its measurements
    is_placed: bool  # its device, kernels and timing are known

    @property
    def cause(self) -> str:
        if self.line:
            return f"line {self.line}, which described a run, is damaged"
        return "the line that described a run is missing"

    def __str__(self) -> str:
        unknown = "" if self.is_placed else ", without knowing the device and settings"
        return f"{self.cause}. Its measurements are kept{unknown}"


def recover_run(
    observed: Sequence[ObservationLine], damaged: Sequence[DamagedLine], others: Sequence[Run]
) -> LostRun:
    """From what is left of its line, or else from the other runs, since a folder admits one kind.

    `damaged` are the lines before the run's first observation.
    """
    number, at = observed[0].run, observed[0].at
    line = max(damaged, key=lambda x: (b"%d" % number in x.start, x.number), default=None)
    text = line.start.decode(errors="replace").replace("\ufffd", "\0") if line else ""
    setup, timing = _field(text, "setup", Setup), _field(text, "timing", Timing)
    if None in (setup, timing) and len(set(map(_kind, others))) == 1:
        setup, timing = setup or others[0].setup, others[0].timing
    checks = (x.observation for x in observed if x.observation.purpose is Purpose.DRIFT)
    reference_us = next((x.time_us for x in checks if x.status is Status.OK), None)
    run = Run(number, at, setup or _UNKNOWN, timing or Timing(), _NOBODY, reference_us)
    return LostRun(run, line.number if line else None, None not in (setup, timing))


def _field(text: str, name: str, kind: type) -> Any:
    try:
        return msgspec.convert(
            json.JSONDecoder().raw_decode(text.split(f'"{name}":')[1].lstrip())[0], kind
        )
    except (IndexError, ValueError, RecursionError, msgspec.ValidationError):
        return None


def _kind(run: Run) -> object:
    """Boards of one kind may differ in their memory."""
    device = replace(run.setup.device, memory_bytes=0, max_allocation_bytes=0)
    return replace(run.setup, device=device, board=""), run.timing
