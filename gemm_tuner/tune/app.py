"""What `--app` adds to `tune`: the program's layers before the search, and its verdict after."""

import logging
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from gemm_tuner.acl.file_names import MLGO_FILE, TUNER_FILE
from gemm_tuner.acl.launches.layers import Launched, labelled, launched_layers
from gemm_tuner.acl.launches.times import follows_config
from gemm_tuner.acl.targets import FIFTH_GEN, GpuChoice
from gemm_tuner.acl.tuner_csv.layers import interpret_keys
from gemm_tuner.acl.tuner_csv.table import TunerTable, read_tuner_table
from gemm_tuner.export.diagnosis import renaming_advice
from gemm_tuner.export.stored import older_files
from gemm_tuner.files.writing import replace_file, require_writable
from gemm_tuner.heuristic.train import fit
from gemm_tuner.inputs.models.dims import BATCH, Dims, combinations
from gemm_tuner.inputs.networks import of_scenarios
from gemm_tuner.journal.effort import Stop
from gemm_tuner.journal.file import JOURNAL_NAME
from gemm_tuner.journal.program_runs import Entry, Raced
from gemm_tuner.journal.records import Entered, Refused, Verified
from gemm_tuner.measure.device_lock import DeviceLock
from gemm_tuner.measure.folders import require_one_journal
from gemm_tuner.problem.errors import InputError, TunerError, expected
from gemm_tuner.problem.experiment import layer_key
from gemm_tuner.program.finals import Finals
from gemm_tuner.program.launcher import ProgramFailed
from gemm_tuner.program.lineup import Field
from gemm_tuner.program.runs import NO_ANSWERS, Files, Program
from gemm_tuner.program.verify import read_files, tune_baseline, verify_files
from gemm_tuner.report.verdict import Unfinished
from gemm_tuner.results.ranking import Ranking, rank
from gemm_tuner.results.sources import load_runs
from gemm_tuner.runners.base import RunnerLost
from gemm_tuner.runners.choice import RunnerChoice
from gemm_tuner.tune.device import SearchOutcome
from gemm_tuner.tune.finalists import finalists, measure_finalists
from gemm_tuner.tune.output import Output
from gemm_tuner.tune.steps import timed
from gemm_tuner.tune.tuning import Tuning

log = logging.getLogger(__name__)

FINALISTS_SHARE, LEAST_FINALISTS_S = 0.5, 3.0  # of the search's time, to measure around its winners
KEPT = "The folder's files for ACL are as they were"


@contextmanager
def _resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        log.warning("Interrupted. Run the same command to carry on")
        raise


def program_for(
    app: str | Sequence[str], choice: RunnerChoice, metric: str | None, timeout_s: float
) -> Program:
    """On the board where the search runs, or on the first of several equal ones."""
    if choice.scheduler:
        raise InputError("--app takes no --scheduler: run it here, or on a board with --via")
    return Program(app, next(iter(choice.via), None), metric, timeout_s)


class AppJob:
    @_resumable()
    def __init__(self, program: Program, folder: Path, gpu: GpuChoice, dims: Dims | None) -> None:
        """Runs the program with ACL's tuner on, to learn its layers and its name for the GPU."""
        self._program, self._folder, self._dims = program, folder, dims
        self._entries: tuple[Entry, ...] = ()
        require_writable(folder)
        require_one_journal(folder)
        with program, timed("Finding the program's layers"):
            self._history = program.keep_history(folder / JOURNAL_NAME)
            self._baseline = tune_baseline(program)
            sizes = combinations(Path(program.command.network), dims or {}, [BATCH], needed=[])
            readings = interpret_keys(self._baseline.rows, sizes[0].get(BATCH))
            self.target = readings[0].target if readings else None
            with self._refusing():
                _require_name(self.target, gpu.target)
            self._launched = self._find_launches() if readings else []
        self.layers = [each.layer for each in self._launched or readings]

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        """Or the next job would reach the same verdict from the journal, whatever was mended."""
        try:
            yield
        except (ProgramFailed, RunnerLost):
            raise
        except TunerError:
            self._history.append(Refused(self._history.program))
            raise

    def _find_launches(self) -> list[Launched]:
        if not self._program.command.times_kernels:
            return []
        table = labelled(self._baseline)
        return launched_layers(table, self._program.time(Files(NO_ANSWERS, table)))

    def sources(self, others: list[object]) -> list[object]:
        """The user's own, and the program's layers."""
        if self.layers:
            name, is_counted = self._program.command.network, bool(self._launched)
            return [*others, of_scenarios(name, {"": self.layers}, is_counted)]
        with self._refusing():
            if self._baseline.rows:
                raise TunerError("the program launches no GEMM that a tuning file configures")
            if not others:
                allowed = "the program's layers, since it wrote no tuner CSV to {tuner}"
                raise InputError(expected("-g", allowed, "none"))
        return others

    @_resumable()
    def enter_finalists(self, searched: SearchOutcome, looks_around: bool) -> SearchOutcome:
        """While the search's device is still open."""
        session, effort, ranking, _ = searched
        if effort.stop is Stop.INTERRUPTED:
            raise KeyboardInterrupt
        if ranking is None or effort.stop is Stop.LOST:
            raise TunerError(f"{searched.fault if ranking is None else Unfinished.LOST}. {KEPT}")
        device = session.setup.device
        cores = f"_MP{device.compute_units}"
        if device.compute_units and not all(key.endswith(cores) for key in self._baseline.rows):
            log.warning("The program does not seem to run on %s. Check --device", device.name)
        if self._history.unfinished is not None:
            self._entries = self._history.unfinished
        elif self._launched:
            limit_s = max(FINALISTS_SHARE * effort.seconds, LEAST_FINALISTS_S)
            with timed("Measuring the finalists"):
                looks_around &= session.runner.capabilities.repeats
                measure_finalists(session, ranking, self.layers, looks_around, limit_s)
                ((results, dated),) = load_runs(session.folder)
                searched = searched._replace(ranking=(ranking := rank(results)), dated=dated)
            self._entries = finalists(ranking, self.layers)
            self._history.append(Entered(self._history.program, self._entries))
        return searched

    @_resumable()
    def finish(self, searched: SearchOutcome, output: Output) -> Tuning:
        """The files are written only once the program has run faster with them, or as fast."""
        assert searched.ranking
        field = Field(self._launched, self._baseline, searched.ranking.gpu, self._entries)
        self._program.lock = DeviceLock(searched.session.setup.board)
        with self._program:
            with timed("Trying the finalists in the program"):
                raced, rows = self._race(field)
            results = searched.ranking.results
            decided = results.raced | {layer_key(each.experiment): each for each in raced}
            ranking = rank(replace(results, raced=decided))
            with timed("Timing the program with and without the files"):
                files = self._draft(ranking, output, rows)
                version = str(output.gpu.version)
                trial = verify_files(self._program, files, self._baseline, self._dims, version)
        verification, table = trial
        end = verification, not verification.problem, raced, tuple(table.rows)
        self._history.append(Verified(self._history.program, *end))
        if verification.problem:
            raise TunerError(f"{verification.problem}. {KEPT}.\n{verification}")
        ranking = replace(ranking, results=replace(ranking.results, verification=verification))
        older = older_files(self._folder, bool(output.afresh)).rows
        tuning = output.write([searched._replace(ranking=ranking)], is_hurried=False)
        self._write_rows(table, field, older)
        return replace(tuning, exports=tuple(replace(x, stale_rows=()) for x in tuning.exports))

    def _race(self, field: Field) -> tuple[tuple[Raced, ...], TunerTable]:
        if not self._launched:
            return (), TunerTable()
        log.info("Trying %d finalists inside the program", len(self._entries))
        finals = Finals(self._program, field)
        with self._refusing():
            lineup = finals.run()
        return tuple(finals.results(lineup)), field.table(lineup)

    def _draft(self, ranking: Ranking, output: Output, rows: TunerTable) -> Files:
        """The files as they would be written, with what the folder already holds."""
        with tempfile.TemporaryDirectory() as scratch:
            for name in MLGO_FILE, TUNER_FILE:
                if (self._folder / name).is_file():
                    shutil.copyfile(self._folder / name, Path(scratch, name))
            output.export([fit(ranking).model], Path(scratch))
            files = read_files(Path(scratch))
        files.table.update(rows)
        return files

    def _write_rows(self, launched: TunerTable, field: Field, older: TunerTable) -> None:
        """Of the kernels that this program ever launched, only today's keep a row."""
        command, ends = str(self._program.command), self._history.ends
        stale = {*self._baseline.rows, *field.all_keys()}
        table = read_tuner_table(path := self._folder / TUNER_FILE)
        # Export names its rows by the cores of the search's device, which may be another.
        kernels = {key.rpartition("_MP")[0] for key in stale}
        stale.update(x for x in table.rows.keys() - older.rows if x.rpartition("_MP")[0] in kernels)
        stale.update(key for end in ends if end.runs.command == command for key in end.tuner_keys)
        others = (key for end in ends if end.runs.command != command for key in end.tuner_keys)
        stale -= {key for key in others if not follows_config(key)}
        table = table.only(key for key in table.rows if key not in stale)
        table.update(launched)
        replace_file(path, str(table))


def _require_name(seen: str | None, given: str | None) -> None:
    if seen == FIFTH_GEN:
        other = "" if given else "\nIf the driver calls it Mali-LODX, write G610 for G720."
        raise TunerError(
            f"the program's ACL calls this GPU '{FIFTH_GEN}', and no .mlgo file can hold that "
            f"name. {renaming_advice(given)}{other}"
        )
    if seen and given and seen != given:
        raise InputError(expected("--target", f"{seen}, as the program's ACL calls the GPU", given))
