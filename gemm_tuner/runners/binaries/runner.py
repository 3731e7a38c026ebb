"""The runner for ACL's programs: the same on this machine, over ssh and over adb."""

import threading
from collections.abc import Callable, Iterator, Sequence

from gemm_tuner.acl.programs import program_for
from gemm_tuner.acl.result_json import parse_result
from gemm_tuner.problem.errors import InputError, TunerError, expected
from gemm_tuner.problem.measurement import Condition, Observation, Request, Setup
from gemm_tuner.runners.base import Capabilities, Runner, RunnerCrashed, RunnerLost
from gemm_tuner.runners.binaries import translate
from gemm_tuner.runners.binaries.board import ProgramBoard, ProgramOutput
from gemm_tuner.runners.binaries.identify import identify
from gemm_tuner.runners.binaries.install import Bundle, find_bundle
from gemm_tuner.runners.boards.absence import wait_for_board
from gemm_tuner.runners.boards.links import Link, advising
from gemm_tuner.runners.boards.opening import open_each
from gemm_tuner.runners.choice import RunnerChoice
from gemm_tuner.runners.disconnects import Disconnects
from gemm_tuner.runners.heat import Thermostat

_CANNOT_START = (126, 127)  # the shell's exit statuses


def open_boards(choice: RunnerChoice) -> list[Runner]:
    assert choice.binaries
    if choice.device:
        raise InputError("-e takes no --device: ACL's programs use the first OpenCL device")
    bundle = find_bundle(choice.binaries)
    return open_each(choice.via, lambda link: [ProgramRunner(link, bundle)])


class ProgramRunner(Runner):
    # Each run of a program builds its kernels and searches the local size.
    capabilities = Capabilities(screens=False, quantised_layers=False)

    def __init__(self, link: Link, bundle: Bundle) -> None:
        with advising(link):
            self._board = ProgramBoard(link, bundle)
        try:
            # They use the first device, and so take turns with our kernels there.
            self.setup = Setup("acl", identify(self._board), bundle.digest, f"{link.name}:0")
        except BaseException:
            self._board.shell.close()
            raise
        self._thermostat = Thermostat(link.name, lambda line: self._board.shell.output(line))
        self._killed = threading.Event()
        self._disconnects = Disconnects()

    def ready(self) -> Condition:
        self._killed.clear()
        while True:
            try:
                return self._thermostat.wait_until_cool(self._killed)
            except RunnerLost:
                wait_for_board(self._board.link.name, self._reconnect, self._killed)

    def _reconnect(self) -> None:
        self._board.reconnect()
        self._board.shell.run("true")

    def prepare(self, requests: Sequence[Request], progress: Callable[[int, int], None]) -> None:
        translate.require_possible(requests, self._board.bundle)

    def measure(self, requests: Sequence[Request]) -> Iterator[Observation]:
        answers = (translate.refusal(request) or self._measure(request) for request in requests)
        return self._disconnects.watch(answers, requests)

    def _measure(self, request: Request) -> Observation:
        try:
            run = self._board.run(request.experiment, translate.program_timing(request))
        except RunnerLost:
            # A time limit that ran out while the cable was pulled is not the experiment's fault.
            if self._killed.is_set() and not self._board.shell.is_silent:
                raise RunnerCrashed("the program was killed") from None
            raise
        return translate.answer(request, self._read(request, run))

    def _read(self, request: Request, run: ProgramOutput) -> Observation:
        """A whole result counts even if the driver then crashed while cleaning up."""
        program = f"{program_for(request.experiment)} on {self._board.link.name}"
        try:
            setup, _, observation = parse_result(run.result)
        except InputError as error:
            if run.status == 0:
                raise TunerError(
                    f"{program} left no whole result (a full disk?): {error}"
                ) from None
            ending = f"signal {run.status - 128}" if run.status > 128 else f"status {run.status}"
            last_words = run.console.rpartition("\n")[2]
            failure = TunerError if run.status in _CANNOT_START else RunnerCrashed
            raise failure(f"{program} ended with {ending}: {last_words}") from None
        if setup.device.version != self.setup.device.version:
            driver = repr(self.setup.device.version), repr(setup.device.version)
            raise TunerError(expected(f"the driver of {self._board.link.name}", *driver))
        return observation

    def kill(self) -> None:
        self._killed.set()
        self._board.shell.close()
