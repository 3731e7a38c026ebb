"""Runs of the user's program under files of our choice."""

import threading
import time
from collections.abc import Sequence
from math import inf
from pathlib import Path
from typing import NamedTuple, Self

from gemm_tuner.acl.launches.times import Inference
from gemm_tuner.acl.mlgo.trees import KINDS, TreeKey
from gemm_tuner.acl.mlgo.write import format_mlgo
from gemm_tuner.acl.operators import NATIVE
from gemm_tuner.acl.targets import UNASSIGNED
from gemm_tuner.acl.tuner_csv.table import TunerTable, parse_tuner_table
from gemm_tuner.files.text_files import readable
from gemm_tuner.journal.records import ProgramRun
from gemm_tuner.measure.device_lock import DeviceLock
from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.problem.experiment import DataType
from gemm_tuner.problem.measurement import TunerMode
from gemm_tuner.program.command import parse_command
from gemm_tuner.program.history import History
from gemm_tuner.program.launcher import Launcher, ProgramFailed
from gemm_tuner.program.limits import DEFAULT_TIMEOUT_S, MAX_TIMEOUT_S
from gemm_tuner.runners.boards.links import Local, parse_link

# A file that ACL loads and that answers for no GPU. A program may refuse to start without one.
NO_ANSWERS = format_mlgo(
    {TreeKey(UNASSIGNED, DataType.F32, next(iter(KINDS))): NATIVE}, {UNASSIGNED: 1}
).encode()
# Starting a program costs far more than an inference, so a run's inferences may take this share
# of it, or this long. Printing Arm NN's profile takes time by the square of their number.
_INFERENCE_SHARE, _INFERENCE_S = 0.25, 0.25
_FEWEST_ITERATIONS, _MOST_ITERATIONS = 6, 100
_HANG_S, _HANG_FACTOR = 120, 10  # beside the longest run that tuned, and so built, every kernel


class Files(NamedTuple):
    mlgo: bytes
    table: TunerTable


class Program:
    """Runs inside a `with` block, of which there may be several. A run raises `ProgramFailed`."""

    def __init__(
        self,
        app: str | Sequence[str],
        via: str | None = None,
        metric: str | None = None,
        timeout_s: float = DEFAULT_TIMEOUT_S,
    ) -> None:
        if not (isinstance(timeout_s, int | float) and 1 <= timeout_s <= MAX_TIMEOUT_S):
            raise InputError(expected("--timeout", f"1 to {MAX_TIMEOUT_S} seconds", timeout_s))
        self.command, self._limit_s = parse_command(app, metric), round(timeout_s)
        self._link = parse_link(via) if via else Local()
        self.board = self._link.name
        self.tuning_s = 0.0  # the longest run with ACL's tuner on
        self.spent_s = 0.0
        self.lock = DeviceLock("")  # none, until a search has told the device
        self._history: History | None = None
        self._iterations: int | None = None
        self._quickest_s = inf

    def __enter__(self) -> Self:
        self._launcher = Launcher(self._link)
        return self

    def __exit__(self, *_: object) -> None:
        self._launcher.close()

    def keep_history(self, journal: Path) -> History:
        """From now on each run is journalled, and one that is in the journal is not repeated."""
        files = self._launcher.describe_files(self.command.given)
        self._history = History(
            journal, f"{self.command} {self.command.metric} {self.board} {files}"
        )
        return self._history

    def tune(self, files: Files, mode: TunerMode | None = None) -> TunerTable:
        """The given rows, and those that ACL's tuner adds for the kernels without one."""
        run = self._run(files, mode or self.command.mode, 1, self._limit_s)
        self.tuning_s = max(self.tuning_s, run.seconds)
        return TunerTable(dict(run.rows), any(len(row) > 3 for row in run.rows.values()))

    def time(self, files: Files, is_risky: bool = False) -> Inference:
        """A risky run tries kernels that the program has not run, so it may hang."""
        limit_s = min(self._limit_s, round(_HANG_S + _HANG_FACTOR * self.tuning_s))
        iterations = self._iterations or _FEWEST_ITERATIONS
        run = self._run(files, TunerMode.OFF, iterations, limit_s if is_risky else self._limit_s)
        assert run.inference and run.inference.time_us
        if not self._iterations:
            room_s = max(_INFERENCE_SHARE * self._quickest_s, _INFERENCE_S)
            fitting = int(min(1e6 * room_s / run.inference.time_us, _MOST_ITERATIONS))
            self._iterations = max(fitting, _FEWEST_ITERATIONS)
        return run.inference

    def warm_up(self, files: Files) -> None:
        """Learns how many inferences fit a run, so that all later runs have as many."""
        if self.command.times_kernels and not self._iterations:
            self.time(files)

    def _run(self, files: Files, mode: TunerMode, iterations: int, limit_s: int) -> ProgramRun:
        history = self._history
        key = history.key(files.mlgo, sorted(files.table.rows.items()), mode) if history else ""
        if not (run := history.recall(key) if history else None):
            at = time.time()
            try:
                run = ProgramRun(key, at, mode, *self._launch(files, mode, iterations, limit_s))
            except ProgramFailed as failure:
                run = ProgramRun(key, at, mode, time.time() - at, {}, None, readable(str(failure)))
            if history:
                history.append(run)
        if run.failure:
            raise ProgramFailed(run.failure)
        self.spent_s += run.seconds
        self._quickest_s = min(self._quickest_s, run.seconds)
        return run

    def _launch(
        self, files: Files, mode: TunerMode, iterations: int, limit_s: int
    ) -> tuple[float, dict[str, tuple[int, ...]], Inference | None]:
        words = self.command.words(self._launcher.paths, mode, iterations)
        with self.lock.held(threading.Event()):
            output = self._launcher.run(words, files.mlgo, str(files.table), limit_s)
        try:
            if mode is TunerMode.OFF:
                return output.seconds, {}, self.command.read(output)
            rows = parse_tuner_table(output.tuner_csv, "its tuner CSV").rows
            if not self.command.times_kernels:
                self.command.read(output)
            elif not rows:
                raise InputError("it tuned no OpenCL kernel, so the network did not run on the GPU")
        except InputError as error:
            raise ProgramFailed.of(words, f"ran, but {error}", output) from None
        return output.seconds, rows, None
