"""Starts a command on a board, with scratch copies of its files, and leaves nothing running."""

import re
import shlex
import signal
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby, takewhile
from pathlib import Path
from textwrap import indent

from gemm_tuner.acl.file_names import MLGO_FILE, TUNER_FILE
from gemm_tuner.problem.errors import TunerError
from gemm_tuner.program.command import ASSIGNMENT, Paths, RunOutput
from gemm_tuner.runners.boards.links import Adb, Link, advising
from gemm_tuner.runners.boards.shell import Shell

MAX_OUTPUT_BYTES = 64 << 20
_SHOWN_LINES, _SHOWN_COLUMNS = 12, 300
_PLAIN_PATH = re.compile(r"/[\w/.+-]+", re.ASCII)
# Takes the scratch folder, a limit in seconds and the command. It has a process group of its own,
# which is killed whole when the command ends, the time is up or the connection's folder is gone.
_SUPERVISOR = (
    'left=$1; (while test -e "$0/open" && test $((left -= 1)) -ge 0; do sleep 1; done; kill -9 0) &'
    ' (eval "$2") >"$0/stdout" 2>"$0/stderr"; echo $? >"$0/status"; kill -9 0'
)
_KILLED = 128 + signal.SIGKILL
_NOT_FOUND = "127"  # from the shell, and from the loader of libraries


class ProgramFailed(TunerError):
    @property
    def what(self) -> str:
        """Without the command and its output."""
        return str(self).partition("\n")[0]

    @classmethod
    def of(cls, words: Sequence[str], what: str, output: RunOutput) -> "ProgramFailed":
        texts = output.stdout, output.stderr
        streams = ([line for line, _ in groupby(text.strip().splitlines())] for text in texts)
        lines = [line[:_SHOWN_COLUMNS] for each in streams for line in each[-_SHOWN_LINES:]]
        shown = re.sub(r"[\x00-\x08\x0b-\x1f\x7f]", "", indent("\n".join(lines), "  "))
        said = f"Its output ended with:\n{shown}" if lines else "It printed nothing."
        return cls(f"the program {what}\nThe command was: {shlex.join(words)}\n{said}")


class Launcher:
    def __init__(self, link: Link) -> None:
        self.link = link
        self._connect()
        if not _PLAIN_PATH.fullmatch(self._scratch):  # ACL cuts a path at a space or a comma
            self.close()
            self.link.temporary = "/tmp"
            self._connect()
        self.paths = Paths(*(f"{self._scratch}/{x}" for x in (MLGO_FILE, TUNER_FILE, "result")))
        # adb's shell starts in /, where nobody can keep a program.
        self._go_home = f"cd {Adb.cache} && " if isinstance(self.link, Adb) else ""

    def _connect(self) -> None:
        with advising(self.link):
            self._shell = Shell(self.link)
        self._scratch = self._shell.output('printf %s "$scratch"')

    def close(self) -> None:
        self._shell.close()

    def run(self, words: Sequence[str], mlgo: bytes, tuner_csv: str, limit_s: int) -> RunOutput:
        """Raises `ProgramFailed` unless it ends in time and with status 0."""
        self._shell.run('rm -f "$scratch/status" "$scratch/result"')
        with tempfile.TemporaryDirectory() as folder:
            files = Path(folder, MLGO_FILE), Path(folder, TUNER_FILE)
            files[0].write_bytes(mlgo)
            files[1].write_text(tuner_csv, "utf-8")
            self.link.copy(files, self._scratch)
        variables = list(takewhile(ASSIGNMENT.match, words))
        exports = f"export {shlex.join(variables)} && " if variables else ""
        code = f"{self._go_home}{exports}exec {shlex.join(words[len(variables) :])}"
        command = ["setsid", "sh", "-c", _SUPERVISOR, self._scratch, str(limit_s), code]
        started = time.perf_counter()
        reply = self._shell.run(shlex.join(command), 2 * limit_s + 60)
        seconds = time.perf_counter() - started
        if reply.status != _KILLED:
            raise TunerError(f"could not start a program on {self.link.name}: {reply.text.strip()}")
        stdout, stderr, result, rows = map(self._read, ("stdout", "stderr", "result", TUNER_FILE))
        output = RunOutput(stdout, stderr, result, rows, seconds)
        if (status := self._read("status").strip()) == _NOT_FOUND:
            start = self._shell.output(f"({self._go_home}pwd)").strip()
            missing = f"or one of its libraries is not on {self.link.name}. It starts in {start}"
            raise ProgramFailed.of(words, f"{missing}, and is not copied there", output)
        if status != "0":
            raise ProgramFailed.of(words, _ending(status, seconds, limit_s), output)
        return output

    def describe_files(self, words: Sequence[str]) -> str:
        """The sizes and dates of the files that a command names, and of libraries near them."""
        names = shlex.join(part for word in words for part in re.split("[=,:]", word) if part)
        find = 'file=$(command -v "$name") || file=$name'
        files = '"$file" "${file%/*}"/*.so* "$name"/*.so*'
        describe = f'for each in {files}; do test -f "$each" && stat -Lc "%s %Y" "$each"; done'
        loop = f"for name in {names}; do {find}; {describe}; done"
        return self._shell.output(f"{self._go_home}{loop} 2>/dev/null")

    def _read(self, name: str) -> str:
        return self._shell.output(f'tail -c {MAX_OUTPUT_BYTES} "$scratch/{name}" 2>/dev/null')


def _ending(status: str, seconds: float, limit_s: int) -> str:
    if not status and seconds < limit_s:
        return "was killed"
    if not status:
        return f"was stopped after {limit_s} s. If it needs longer, give --timeout"
    with suppress(ValueError):
        return f"crashed ({signal.Signals(int(status) - 128).name})"
    return f"failed with status {status}"
