"""Reads SOURCEs: our folders, folders of ACL's result files, and tables of timings."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter
from os import PathLike
from pathlib import Path

import pandas as pd
from msgspec import Struct

from gemm_tuner.acl.result_files import ResultGroup, read_result_groups
from gemm_tuner.files.names import files_named
from gemm_tuner.journal.file import JOURNAL_NAME
from gemm_tuner.journal.reading import Journal, gc_paused, read_journal
from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.problem.measurement import Observation, Purpose, Setup, Timing
from gemm_tuner.results.builder import ResultsBuilder
from gemm_tuner.results.frames import from_frame
from gemm_tuner.results.provenance import Provenance
from gemm_tuner.results.table import SHAPE_COLUMNS, Results, experiments_of
from gemm_tuner.results.timings import read_timings

log = logging.getLogger(__name__)

Source = str | PathLike[str] | Results | pd.DataFrame
Sources = Source | Iterable[Source]
_Content = Journal | list[ResultGroup] | list[Results]


class NoMeasurements(InputError):
    """The sources hold nothing that tuning can use."""


class DatedObservation(Struct, frozen=True, gc=False):
    """An observation as it was made, before any scaling."""

    observation: Observation
    setup: Setup
    timing: Timing
    at: float | None = None  # seconds since 1970; ACL's result files do not tell
    run: int | None = None  # changes on resuming, and when the device changes speed
    operation: str = "gemm"
    problem: str = ""  # only `profile` sets this and its two neighbours
    kernel: str = ""


def listed(sources: Sources) -> list[Source]:
    return [sources] if isinstance(sources, str | PathLike | Results | pd.DataFrame) else [*sources]


def listed_paths(sources: Sources) -> list[Path]:
    return [Path(each) for each in listed(sources) if isinstance(each, str | PathLike)]


def _contents(sources: Sources) -> dict[Path, _Content]:
    """Each journal, folder of result files and table, once. Tables in memory get a made-up name."""
    given, found = listed(sources), dict[Path, Path]()
    if not given:
        raise InputError(expected("SOURCE", "at least one", "none"))
    for source in listed_paths(given):
        if not source.exists():
            allowed = "an output folder, a folder of ACL's result files or a CSV of timings"
            raise InputError(expected(str(source), allowed, "no such file or folder"))
        for path in files_named(source, JOURNAL_NAME) or [source]:
            found.setdefault(path.resolve(), path)
    contents = {path: _read(path) for path in found.values()}
    for number, each in enumerate(given, 1):
        if isinstance(each, Results | pd.DataFrame):
            tables = [each] if isinstance(each, Results) else from_frame(each)
            contents[Path(f"<table {number}>")] = tables
    return contents


def _read(path: Path) -> _Content:
    if path.suffix == ".jsonl" and path.is_file():
        return read_journal(path)
    return read_result_groups(path) if path.is_dir() else read_timings(path)


def _tables(contents: dict[Path, _Content]) -> list[Results]:
    builders: dict[Provenance, ResultsBuilder] = {}

    def builder(setup: Setup, timing: Timing) -> ResultsBuilder:
        return builders.setdefault(Provenance.of(setup, timing), ResultsBuilder(setup, timing))

    for path, content in contents.items():
        if isinstance(content, Journal):
            kinds = {
                each: Provenance.of(run.setup, run.timing) for each, run in content.runs.items()
            }
            for kind in dict.fromkeys(kinds.values()):
                runs = [each for each in kinds if kinds[each] == kind]
                first = content.runs[runs[0]]
                builder(first.setup, first.timing).add_journal(path, content, set(runs))
            continue
        for part in content:
            if isinstance(part, Results):
                builder(part.setup, part.timing).add_table(part)
            else:
                builder(part.setup, part.timing).add_files(path, part)
    named = ", ".join(map(str, contents))
    try:
        tables = [g.results() for g in builders.values() if g.observations or g.tables]
    except OverflowError:
        raise InputError(expected(named, "sizes that fit in 64 bits", "a larger one")) from None
    for frame in (table.frame for table in tables):
        blocks = frame.loc[frame["status"] == "ok", ["m0", "n0", "k0"]]
        least = min(part.to_numpy().min(initial=1) for part in (frame[SHAPE_COLUMNS], blocks))
        if least < 1:
            raise InputError(expected(named, "positive sizes", least))
    if not tables:
        journals = (each for each in contents.values() if isinstance(each, Journal))
        damaged = [line for journal in journals for line in journal.damaged_lines]
        given = f"none, and damaged lines from line {damaged[0]} on" if damaged else "none"
        raise NoMeasurements(expected(named, "measurements", given))
    return tables


def load_results(sources: Sources) -> list[Results]:
    """One table for each kind of GPU, driver, runner and timing setting. They are never mixed."""
    with gc_paused():
        return _tables(_contents(sources))


def load_one(sources: Sources) -> Results:
    if isinstance(sources, Results):
        return sources
    first, *others = load_results(sources)
    if others:
        ours, theirs = (Provenance.of(each.setup, each.timing) for each in (first, others[0]))
        raise InputError(
            f"the sources hold {len(others) + 1} kinds of measurement, which cannot be mixed "
            f"({ours.differences(theirs)}). Give the sources of one kind"
        )
    return first


def _dated(content: _Content) -> Iterator[DatedObservation]:
    if isinstance(content, Journal):
        for line in content.observed:
            run = content.runs[line.run]
            yield DatedObservation(line.observation, run.setup, run.timing, line.at, line.run)
        return
    for part in content:
        if isinstance(part, ResultGroup):
            yield from (DatedObservation(x, part.setup, part.timing) for x in part.observations)
        elif part.paths:
            rows = set(experiments_of(part.frame))
            own = _by_provenance(map(_read, part.paths))[Provenance.of(part.setup, part.timing)]
            for each in own:
                if each.observation.purpose is Purpose.DRIFT or each.observation.experiment in rows:
                    yield each


def _by_provenance(contents: Iterable[_Content]) -> dict[Provenance, list[DatedObservation]]:
    found: dict[Provenance, list[DatedObservation]] = defaultdict(list)
    for content in contents:
        for key, group in groupby(_dated(content), attrgetter("setup", "timing")):
            found[Provenance.of(*key)].extend(group)
    return found


def load_runs(sources: Sources) -> list[tuple[Results, list[DatedObservation]]]:
    """Each table with the observations behind it, drift checks included, from one reading."""
    with gc_paused():
        contents = _contents(sources)
        dated = _by_provenance(contents.values())
        return [(each, dated[Provenance.of(each.setup, each.timing)]) for each in _tables(contents)]


def load_observations(sources: Sources) -> tuple[list[DatedObservation], list[Results]]:
    """Every valid observation, `profile`'s rows included, and the tables that have none."""
    dated: list[DatedObservation] = []
    bare: list[Results] = []
    with gc_paused():
        for content in _contents(sources).values():
            dated += _dated(content)
            if isinstance(content, Journal):
                for row in content.profiled:
                    where = row.setup, Timing(), row.at, None
                    what = row.operation, row.problem, row.kernel
                    dated.append(DatedObservation(row.observation, *where, *what))
                continue
            bare += (part for part in content if isinstance(part, Results) and not part.paths)
            for note in content[0].notes:
                log.warning("%s", note)
    return dated, bare
