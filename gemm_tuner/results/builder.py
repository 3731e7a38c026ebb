"""All that the sources hold of one kind of GPU, driver and runner, and its one table."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
from msgspec.structs import astuple

from gemm_tuner.acl.programs import plain_gemm_notes
from gemm_tuner.acl.result_files import ResultGroup
from gemm_tuner.acl.targets import GpuChoice
from gemm_tuner.inputs.networks import Networks, latest
from gemm_tuner.journal.program_runs import Raced
from gemm_tuner.journal.reading import Journal
from gemm_tuner.journal.records import Planned, Searched, Verified
from gemm_tuner.problem.experiment import layer_key
from gemm_tuner.problem.measurement import Observation, Setup, Timing
from gemm_tuner.results.course import Course
from gemm_tuner.results.levelling import Leveller, levelled
from gemm_tuner.results.missing import measured_configs, missing_notes
from gemm_tuner.results.proofs import split_proofs
from gemm_tuner.results.reducer import reduce
from gemm_tuner.results.settled import unsettled_layers
from gemm_tuner.results.table import EXPERIMENT_COLUMNS, Results
from gemm_tuner.results.verification import Verification


def _journal_notes(path: Path, journal: Journal, runs: set[int]) -> Iterable[str]:
    if lines := journal.damaged_lines:
        named = ", ".join(map(str, lines[:5]))
        if len(lines) > 5:
            named += f" and {len(lines) - 5:,} more"
        yield f"{path}: left out torn or damaged lines: {named}."
    yield from (f"{path}: {each}." for each in journal.lost_runs if each.run.run in runs)
    drifts = [each for each in journal.drifts if each.run in runs]
    if dropped := sum(each.count for each in drifts if each.dropped):
        yield f"{path}: measurements dropped because the device changed speed: {dropped:,}."
    if kept := sum(each.count for each in drifts if not each.dropped):
        yield f"{path}: measurements kept although the device changed speed: {kept:,}."


@dataclass
class ResultsBuilder:
    setup: Setup
    timing: Timing
    observations: list[Observation] = field(default_factory=list)
    layer_notes: list[Networks] = field(default_factory=list)
    tables: list[Results] = field(default_factory=list)
    plans: list[Planned] = field(default_factory=list)
    searches: list[Searched] = field(default_factory=list)
    raced: dict[object, Raced] = field(default_factory=dict)
    verification: Verification | None = None
    course: Course = field(default_factory=Course)
    notes: list[str] = field(default_factory=list)
    paths: list[Path] = field(default_factory=list)
    leveller: Leveller = field(default_factory=Leveller)

    def add_journal(self, path: Path, journal: Journal, runs: set[int]) -> None:
        self.observations += levelled(journal, runs, self.leveller)
        self.layer_notes += journal.layer_notes
        self.plans += journal.plans
        self.searches += journal.searches
        for line in journal.program_lines:
            if isinstance(line, Verified) and line.is_written:
                self.raced |= {layer_key(each.experiment): each for each in line.raced}
        if journal.last_end and journal.last_end.is_written:
            self.verification = Verification(*astuple(journal.last_end.runs))
        self.course = self.course.then(Course.of(journal, runs))
        self.paths.append(path)
        self.notes += _journal_notes(path, journal, runs)

    def add_files(self, folder: Path, group: ResultGroup) -> None:
        self.observations += group.observations
        self.notes += group.notes
        self.paths.append(folder)

    def add_table(self, table: Results) -> None:
        self.layer_notes.append(Networks(table.layers))
        self.tables.append(table)
        self.raced |= table.raced
        self.verification = table.verification
        self.course = self.course.then(table.course)
        self.notes += table.notes
        self.paths += table.paths

    def results(self) -> Results:
        layers = tuple(latest(self.layer_notes).layers)
        frames = [table.frame for table in self.tables]
        choosing, proofs = split_proofs(self.observations)
        measured = measured_configs(choosing if self.plans else ())
        if self.observations or not frames:
            boards = {shape: run.setup.board for shape, run in self.leveller.standards.items()}
            unsettled = unsettled_layers(self.searches, self.plans, measured)
            tick_us = self.setup.device.timer_tick_ns / 1000
            frames.insert(0, reduce(choosing, layers, boards, tick_us, unsettled))
        notes = [*self.notes, *missing_notes(self.plans, measured)]
        notes += plain_gemm_notes(self.observations)
        if scaled := len(self.leveller.scaled_shapes):
            notes.append(
                f"Shapes that were timed on several boards or at several speeds: {scaled:,}. "
                "Their times were scaled to one speed."
            )
        frame = frames[0] if len(frames) == 1 else _merged(frames)
        gpu = GpuChoice()
        for table in self.tables:
            proofs, gpu = table.proofs | proofs, table.gpu
        for line in self.searches[-1:]:
            gpu = GpuChoice.parse(line.target, line.acl_version)
        return Results(
            frame,
            self.setup,
            self.timing,
            layers=layers,
            notes=tuple(notes),
            paths=tuple(self.paths),
            proofs=proofs,
            gpu=gpu,
            raced=self.raced,
            verification=self.verification,
            course=self.course,
        )


def _merged(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Tables have no samples to pool: of equal experiments a failure stays, else the first."""
    frame = pd.concat(frames, ignore_index=True)
    rank = frame["status"].map({"ok": 1, "unsupported": 2}).fillna(0)
    ranked = frame.loc[rank.sort_values(kind="stable").index]
    return ranked.drop_duplicates(EXPERIMENT_COLUMNS).sort_index().reset_index(drop=True)
