"""A program's lines in the journal, from which an interrupted job carries on."""

import hashlib
from pathlib import Path

from gemm_tuner.journal.file import JournalWriter
from gemm_tuner.journal.program_runs import Entry
from gemm_tuner.journal.reading import read_journal
from gemm_tuner.journal.records import Entered, ProgramLine, ProgramRun, Refused, Verified


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]


class History:
    """A job decides by its runs alone, so it retraces its steps for as long as they are recorded.

    Each run's key includes the one before it. Once a step is new, no older run stands in for one.
    """

    def __init__(self, path: Path, identity: str) -> None:
        """`identity` changes with the command, the board and the program's files."""
        self._path, self.program = path, digest(identity)
        lines = read_journal(path).program_lines if path.exists() else []
        self._runs = {x.key: x for x in lines if isinstance(x, ProgramRun) and not x.failure}
        self.ends = [line for line in lines if isinstance(line, Verified)]
        own = [x for x in lines if not isinstance(x, ProgramRun) and x.program == self.program]
        self.unfinished: tuple[Entry, ...] | None = None
        if own and isinstance(own[-1], Entered):
            self.unfinished = own[-1].entries
        # A job that ended badly starts afresh, since the user may have mended the cause.
        refusals = sum(isinstance(line, Refused) for line in own)
        refusals += sum(isinstance(line, Verified) and not line.is_written for line in own)
        self._last = digest(self.program, refusals)

    def key(self, *setting: object) -> str:
        return digest(self._last, *setting)

    def recall(self, key: str) -> ProgramRun | None:
        if run := self._runs.get(key):
            self._last = digest(key, run.at)
        return run

    def append(self, line: ProgramLine) -> None:
        writer = JournalWriter(self._path)
        try:
            writer.append(line)
        finally:
            writer.close()
        if isinstance(line, ProgramRun) and not line.failure:
            self._last = digest(line.key, line.at)
