"""Runs of the user's program under files of our choice."""

import logging
from collections.abc import Sequence
from math import inf
from typing import NamedTuple, Self

from gemm_tuner.acl.launches.times import Inference
from gemm_tuner.acl.mlgo.trees import KINDS, TreeKey
from gemm_tuner.acl.mlgo.write import format_mlgo
from gemm_tuner.acl.operators import NATIVE
from gemm_tuner.acl.targets import UNASSIGNED
from gemm_tuner.acl.tuner_csv.table import TunerTable, parse_tuner_table
from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.problem.experiment import DataType
from gemm_tuner.problem.measurement import TunerMode
from gemm_tuner.program.command import parse_command
from gemm_tuner.program.launcher import Launcher, ProgramFailed
from gemm_tuner.program.limits import DEFAULT_TIMEOUT_S, MAX_TIMEOUT_S

log = logging.getLogger(__name__)

# A file that ACL loads and that answers for no GPU. A program may refuse to start without one.
NO_ANSWERS = format_mlgo(
    {TreeKey(UNASSIGNED, DataType.F32, next(iter(KINDS))): NATIVE}, {UNASSIGNED: 1}
).encode()
# Starting a program costs far more than an inference, so a run's inferences may take this share
# of it, or this long. Printing Arm NN's profile takes time by the square of their number.
_INFERENCE_SHARE, _INFERENCE_S = 0.25, 0.25
_FEWEST_ITERATIONS, _MOST_ITERATIONS = 6, 100


class Files(NamedTuple):
    mlgo: bytes
    table: TunerTable


class Program:
    """Its methods raise `ProgramFailed`, with the program's output."""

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
        self._launcher = Launcher(via)
        self.board = self._launcher.link.name
        self.tuning_s = 0.0  # the longest run with ACL's tuner on
        self.spent_s = 0.0
        self._iterations: int | None = None
        self._quickest_s = inf

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._launcher.close()

    def tune(self, files: Files, mode: TunerMode | None = None) -> TunerTable:
        """The given rows, and those that ACL's tuner adds for the kernels without one."""
        words = self.command.words(self._launcher.paths, mode or self.command.mode, 1)
        output = self._launcher.run(words, files.mlgo, str(files.table), self._limit_s)
        self.spent_s += output.seconds
        self.tuning_s = max(self.tuning_s, output.seconds)
        self._quickest_s = min(self._quickest_s, output.seconds)
        try:
            table = parse_tuner_table(output.tuner_csv, "its tuner CSV")
            if not self.command.times_kernels:
                self.command.read(output)
            elif not table.rows:
                raise InputError("it tuned no OpenCL kernel, so the network did not run on the GPU")
        except InputError as error:
            raise ProgramFailed.of(words, f"ran, but {error}", output) from None
        return table

    def time(self, files: Files) -> Inference:
        iterations = self._iterations or _FEWEST_ITERATIONS
        words = self.command.words(self._launcher.paths, TunerMode.OFF, iterations)
        output = self._launcher.run(words, files.mlgo, str(files.table), self._limit_s)
        self.spent_s += output.seconds
        try:
            inference = self.command.read(output)
        except InputError as error:
            raise ProgramFailed.of(words, f"ran, but {error}", output) from None
        if not self._iterations and inference.time_us:
            share_s = _INFERENCE_SHARE * min(self._quickest_s, output.seconds)
            fitting = int(1e6 * max(share_s, _INFERENCE_S) / inference.time_us)
            self._iterations = min(max(fitting, _FEWEST_ITERATIONS), _MOST_ITERATIONS)
        return inference

    def warm_up(self, files: Files) -> None:
        """Learns how many inferences fit a run, so that all later runs have as many."""
        if self.command.times_kernels and not self._iterations:
            self.time(files)
