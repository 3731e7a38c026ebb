"""Arm-style result files: a view of the journal, which resuming brings up to date."""

import os
import re
from collections.abc import Iterable, Sequence

from gemm_tuner.acl.result_files import result_file_name, write_result_file
from gemm_tuner.journal.file import write_failure
from gemm_tuner.measure.session import Session
from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.problem.experiment import Experiment
from gemm_tuner.problem.measurement import Observation, Request


def check_extension(extension: str) -> None:
    if not re.fullmatch(r"[\w.+-]{1,40}", extension, re.ASCII):
        allowed = "none, or an extension of up to 40 letters, digits and . _ + -"
        raise InputError(expected("-t", allowed, repr(extension)))


class ResultView:
    def __init__(self, session: Session, extension: str) -> None:
        self._session, self._folder, self._extension = session, session.folder, extension

    def write(self, observation: Observation) -> None:
        setup, timing = self._session.setup, self._session.timing
        try:
            write_result_file(self._folder, observation, setup, timing, self._extension)
        except OSError as error:
            raise write_failure(self._folder / self._name(observation.experiment), error) from None

    def restore(
        self, done: Iterable[Observation], to_do: Sequence[Request], journal_count: int
    ) -> None:
        """Writes the files that a kill, or the user, has left out.

        The file of an experiment that is to be measured again goes, so that a stop cannot leave
        the old result beside a new one in the journal.
        """
        names = os.listdir(self._folder)  # noqa: PTH208 (far quicker than Paths)
        suffix = f".{self._extension}"
        present = {name for name in names if name.endswith(suffix)}
        if len(present) == journal_count:
            return  # working out the names would take seconds for a large sweep
        for request in to_do if present else ():
            if (name := self._name(request.experiment)) in present:
                (self._folder / name).unlink(missing_ok=True)
        for observation in done:
            if self._name(observation.experiment) not in present:
                self.write(observation)

    def _name(self, experiment: Experiment) -> str:
        return result_file_name(experiment, self._extension)
