"""A board with ACL's programs on it, which runs one of them at a time."""

import math
import shlex
from typing import NamedTuple

from gemm_tuner.acl.programs import program_arguments, program_for
from gemm_tuner.problem.experiment import Experiment
from gemm_tuner.problem.measurement import Timing
from gemm_tuner.runners.binaries.install import Bundle, install
from gemm_tuner.runners.boards.links import Link
from gemm_tuner.runners.boards.shell import Shell


class ProgramOutput(NamedTuple):
    status: int  # the shell's: 128 and up is a signal
    console: str  # the last lines that it printed, if it failed
    result: str  # its JSON file


class ProgramBoard:
    def __init__(self, link: Link, bundle: Bundle) -> None:
        self.link, self.bundle = link, bundle
        self.shell = Shell(link)
        self._install()

    def reconnect(self) -> None:
        self.shell.close()
        self.shell = Shell(self.link, self.shell)
        self._install()

    def _install(self) -> None:
        try:
            self._installed = install(self.bundle, self.link, self.shell)
        except BaseException:
            self.shell.close()
            raise

    def run(
        self, experiment: Experiment, timing: Timing, limit_s: float = math.inf
    ) -> ProgramOutput:
        folder, libraries = self._installed
        words = [f"{folder}/{program_for(experiment)}", *program_arguments(experiment, timing)]
        search_path = shlex.quote(libraries) + '"${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"'
        command = f"experiment {search_path} {shlex.join(words)}"
        status, text = self.shell.run(command, limit_s)
        console, _, result = text.partition(f"{self.shell.token}\n")
        return ProgramOutput(status, console.strip(), result)
