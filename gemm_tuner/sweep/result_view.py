"""Arm-style result files: a view of the journal, which resuming brings up to date."""

import os
import re
from collections.abc import Iterable

from gemm_tuner.acl.result_files import result_file_name, write_result_file
from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.problem.measurement import Observation
from gemm_tuner.sweep.session import Session


def check_extension(extension: str) -> None:
    if not re.fullmatch(r"[\w.+-]{1,40}", extension, re.ASCII):
        allowed = "none, or an extension of up to 40 letters, digits and . _ + -"
        raise InputError(expected("-t", allowed, repr(extension)))


class ResultView:
    def __init__(self, session: Session, extension: str) -> None:
        self._session, self._extension = session, extension

    def write(self, observation: Observation) -> None:
        session = self._session
        write_result_file(
            session.folder, observation, session.setup, session.timing, self._extension
        )

    def restore(self, observations: Iterable[Observation], journal_count: int) -> None:
        """Writes the files that a kill, or the user, has left out.

        Where there is one for each of the journal's experiments, no name needs working out.
        """
        names = os.listdir(self._session.folder)  # noqa: PTH208 (far quicker than Paths)
        suffix = f".{self._extension}"
        present = {name for name in names if name.endswith(suffix)}
        for observation in observations if len(present) != journal_count else ():
            if result_file_name(observation.experiment, self._extension) not in present:
                self.write(observation)
