"""What a journal says, once void observations are taken out."""

import gc
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import force_setattr

from gemm_tuner.inputs.networks import Networks
from gemm_tuner.journal.effort import NEVER_ENDED, Effort
from gemm_tuner.journal.file import DamagedLine, read_records
from gemm_tuner.journal.lost_runs import LostRun, recover_run
from gemm_tuner.journal.records import (
    Disowned,
    Drifted,
    Ended,
    Entered,
    Layers,
    ObservationLine,
    Planned,
    Profiled,
    ProgramLine,
    ProgramRun,
    Record,
    Refused,
    Retry,
    Run,
    Searched,
    Sensed,
    Started,
    Stopped,
    Verified,
)
from gemm_tuner.problem.experiment import Experiment
from gemm_tuner.problem.measurement import Observation, Purpose, Status


class OpenBatch(NamedTuple):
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
    effort: Effort | None = None  # of the last `tune`
    program_lines: list[ProgramLine] = field(default_factory=list)
    last_end: Verified | None = None  # unless another search has begun since
    drifts: list[Drifted] = field(default_factory=list)
    conditions: list[Sensed] = field(default_factory=list)
    profiled: list[Profiled] = field(default_factory=list)
    unfinished: list[OpenBatch] = field(default_factory=list)
    damaged_lines: list[int] = field(default_factory=list)
    lost_runs: list[LostRun] = field(default_factory=list)  # stand-ins, which `runs` has too

    def leave_out(self, runs: Collection[int]) -> None:
        if runs:
            self.observed = [line for line in self.observed if line.run not in runs]
            self.runs = {number: run for number, run in self.runs.items() if number not in runs}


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
        self._disowned: set[int] = set()
        self._stopped: Effort | None = None
        self.damaged: list[DamagedLine] = []
        self.lost: dict[int, int] = {}  # for each run with no line, the damaged lines before it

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
            case Disowned():
                self._disowned.add(record.run)
                journal.searches.clear()  # what they settled may rest on that run
            case Layers():
                journal.layer_notes.append(Networks(record.layers, record.origins))
            case Planned():
                journal.plans.append(record)
            case Searched():
                journal.searches.append(record)
                journal.last_end, journal.effort = None, NEVER_ENDED
            case Stopped():
                journal.effort = self._stopped = record.effort
            case ProgramRun() | Entered() | Verified() | Refused():
                journal.program_lines.append(record)
                journal.last_end = record if isinstance(record, Verified) else None
                journal.effort = self._stopped if journal.last_end else NEVER_ENDED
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
                journal.unfinished.append(OpenBatch(journal.runs[note.run], note.alone, waiting))
        for position, line in enumerate(journal.observed if self._retries else ()):
            if line.observation.status is not Status.OK:
                last = last_answers.get(line.observation.experiment, -1)
                if any(position < retry <= last for retry in self._retries):
                    self._void.add(position)
        if self._void:
            lines = enumerate(journal.observed)
            journal.observed = [line for position, line in lines if position not in self._void]
        journal.damaged_lines = [line.number for line in self.damaged]
        if self.lost:
            self._recover_runs()
        return journal

    def _recover_runs(self) -> None:
        journal = self.journal
        journal.leave_out(self._disowned)
        observed = defaultdict(list)
        for line in journal.observed:
            observed[line.run].append(line)
        runs = list(journal.runs.values())
        measuring = [
            run
            for run in runs
            if any(x.observation.purpose is not Purpose.DRIFT for x in observed[run.run])
        ]
        journal.lost_runs = [
            recover_run(observed[number], self.damaged[:before], measuring or runs)
            for number, before in self.lost.items()
            if observed[number] and number not in journal.runs
        ]
        runs += (each.run for each in journal.lost_runs)
        journal.runs = {run.run: run for run in sorted(runs, key=lambda run: run.at)}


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
            if isinstance(block, DamagedLine):
                reader.damaged.append(block)
                continue
            for record in block:
                if type(record) is not ObservationLine:
                    reader.take(record)
                    continue
                if record.run not in runs:
                    reader.lost.setdefault(record.run, len(reader.damaged))
                _share_parts(record.observation, parts.setdefault)
                keep(record)
        return reader.finish()
