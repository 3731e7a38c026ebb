"""What a journal says, once void observations are taken out."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import force_setattr

from gemm_tuner.inputs.networks import Networks
from gemm_tuner.journal.file import read_records
from gemm_tuner.journal.records import (
    Drifted,
    Ended,
    Layers,
    ObservationLine,
    Planned,
    Profiled,
    Record,
    Retry,
    Run,
    Searched,
    Sensed,
    Started,
)
from gemm_tuner.problem.experiment import Experiment
from gemm_tuner.problem.measurement import Observation, Purpose, Status


class Unfinished(NamedTuple):
    """A batch that never ended, and those of its experiments that have had no answer since."""

    run: Run
    alone: bool
    experiments: list[Experiment]


@dataclass
class Journal:
    runs: dict[int, Run] = field(default_factory=dict)
    observed: list[ObservationLine] = field(default_factory=list)  # drift checks included
    layer_notes: list[Networks] = field(default_factory=list)
    plans: list[Planned] = field(default_factory=list)
    searches: list[Searched] = field(default_factory=list)
    drifts: list[Drifted] = field(default_factory=list)
    conditions: list[Sensed] = field(default_factory=list)
    profiled: list[Profiled] = field(default_factory=list)
    unfinished: list[Unfinished] = field(default_factory=list)
    damaged_lines: list[int] = field(default_factory=list)


@contextmanager
def gc_paused() -> Iterator[None]:
    """Collecting while millions of lasting objects are made would triple the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.freeze()  # these two age the new objects, so that no collection visits them soon
            gc.unfreeze()
            gc.enable()


class _Reader:
    """Positions index `journal.observed`, from which nothing is removed until the end."""

    def __init__(self) -> None:
        self.journal = Journal()
        self._open: dict[int, tuple[int, Started]] = {}
        self._never_ended: list[tuple[int, Started]] = []
        self._void: set[int] = set()
        self._retries: list[int] = []

    def take(self, record: Record) -> None:
        journal = self.journal
        match record:
            case Run():
                journal.runs[record.run] = record
            case Started():
                if record.run in self._open:
                    self._never_ended.append(self._open[record.run])
                self._open[record.run] = len(journal.observed), record
            case Ended():
                self._open.pop(record.run, None)
            case Drifted():
                journal.drifts.append(record)
                if record.dropped:
                    self._void_last(record.run, record.count)
            case Sensed():
                journal.conditions.append(record)
            case Retry():
                self._retries.append(len(journal.observed))
            case Layers():
                journal.layer_notes.append(Networks(record.layers, record.origins))
            case Planned():
                journal.plans.append(record)
            case Searched():
                journal.searches.append(record)
            case Profiled():
                journal.profiled.append(record)

    def _void_last(self, run: int, count: int) -> None:
        for position in reversed(range(len(self.journal.observed))):
            if count <= 0:
                return
            line = self.journal.observed[position]
            good = line.observation.status is Status.OK
            if line.run == run and good and line.observation.purpose is not Purpose.DRIFT:
                self._void.add(position)
                count -= 1

    def _last_answers(self, start: int) -> dict[Experiment, int]:
        lines = enumerate(self.journal.observed[start:], start)
        return {line.observation.experiment: position for position, line in lines}

    def finish(self) -> Journal:
        journal = self.journal
        notes = [*self._never_ended, *self._open.values()]
        start = min([*self._retries, *(at for at, _ in notes)], default=len(journal.observed))
        last_answers = self._last_answers(start)
        for position, note in notes:
            with suppress(ValueError, KeyError):  # a damaged note blames nobody
                listed = msgspec.json.decode(note.experiments, type=list[Experiment])
                waiting = [each for each in listed if last_answers.get(each, -1) < position]
                journal.unfinished.append(Unfinished(journal.runs[note.run], note.alone, waiting))
        for position, line in enumerate(journal.observed if self._retries else ()):
            if line.observation.status is not Status.OK:
                last = last_answers.get(line.observation.experiment, -1)
                if any(position < retry <= last for retry in self._retries):
                    self._void.add(position)
        if self._void:
            lines = enumerate(journal.observed)
            journal.observed = [line for position, line in lines if position not in self._void]
        return journal


def _share_parts(observation: Observation, one_of: Callable[[Any, Any], Any]) -> None:
    """Makes equal parts one object, which nearly halves a large journal's memory."""
    experiment = observation.experiment
    force_setattr(experiment, "shape", one_of(experiment.shape, experiment.shape))
    force_setattr(experiment, "config", one_of(experiment.config, experiment.config))
    force_setattr(experiment, "variant", one_of(experiment.variant, experiment.variant))
    for launch in observation.launches:
        force_setattr(launch, "name", one_of(launch.name, launch.name))
        force_setattr(launch, "gws", one_of(launch.gws, launch.gws))
        force_setattr(launch, "lws", one_of(launch.lws, launch.lws))
        force_setattr(launch, "resources", one_of(launch.resources, launch.resources))


def read_journal(path: Path) -> Journal:
    reader = _Reader()
    runs, keep = reader.journal.runs, reader.journal.observed.append
    parts: dict[object, object] = {}
    with gc_paused():
        for block in read_records(path):
            if isinstance(block, int):
                reader.journal.damaged_lines.append(block)
                continue
            for record in block:
                if type(record) is not ObservationLine:
                    reader.take(record)
                elif record.run in runs:  # else nobody knows what measured it
                    _share_parts(record.observation, parts.setdefault)
                    keep(record)
        return reader.finish()
