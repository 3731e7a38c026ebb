"""The runner for ACL's programs: the same on this machine, over ssh and over adb."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.pool import ThreadPool

from gemm_tuner.acl.programs import program_for
from gemm_tuner.acl.result_json import parse_result
from gemm_tuner.problem.errors import InputError, TunerError, expected
from gemm_tuner.problem.measurement import Condition, Observation, Request, Setup
from gemm_tuner.runners.base import Capabilities, Runner, RunnerCrashed, RunnerLost
from gemm_tuner.runners.binaries import translate
from gemm_tuner.runners.binaries.board import Board, ProgramOutput
from gemm_tuner.runners.binaries.identify import identify
from gemm_tuner.runners.binaries.install import Bundle, find_bundle
from gemm_tuner.runners.boards.links import Link, Local, parse_link
from gemm_tuner.runners.choice import RunnerChoice
from gemm_tuner.runners.disconnects import Disconnects
from gemm_tuner.runners.heat import Thermostat

log = logging.getLogger(__name__)

AWAY_LIMIT_S = 600.0
RETRY_S = 2.0
_CANNOT_START = (126, 127)  # the shell's exit statuses


def open_boards(choice: RunnerChoice) -> list[Runner]:
    if not choice.binaries:
        raise InputError("--via runs ACL's programs on the board: name their folder with -e")
    if choice.device:
        raise InputError("-e takes no --device: ACL's programs use the first OpenCL device")
    bundle = find_bundle(choice.binaries)
    links: list[Link] = [parse_link(via) for via in choice.via] or [Local()]
    if len({link.name for link in links}) < len(links):
        raise InputError(expected("--via", "each board once", ", ".join(choice.via)))
    return _open_all(links, bundle)


def _open_all(links: list[Link], bundle: Bundle) -> list[Runner]:
    """Side by side. After a failure or Ctrl-C none stays open, even one that is still opening."""
    opened: list[Runner] = []
    abandoned = threading.Event()

    def open_one(link: Link) -> Runner:
        opened.append(runner := ProgramRunner(link, bundle))
        if abandoned.is_set():
            runner.close()
        return runner

    try:
        with ThreadPool(len(links)) as threads:  # unlike an executor, it does not hold up Ctrl-C
            return threads.map(open_one, links)
    except BaseException:
        abandoned.set()
        for runner in opened:
            runner.close()
        raise


class ProgramRunner(Runner):
    # Each run of a program builds its kernels and searches the local size.
    capabilities = Capabilities(screens=False, quantised_layers=False)

    def __init__(self, link: Link, bundle: Bundle) -> None:
        try:
            self._board = Board(link, bundle)
        except RunnerLost as error:
            raise RunnerLost(f"{error}\n{link.advice}".strip()) from None
        try:
            self.setup = Setup("acl", identify(self._board), bundle.digest, link.name)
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
                self._reconnect()

    def _reconnect(self) -> None:
        deadline = time.monotonic() + AWAY_LIMIT_S
        away = False
        while not self._killed.is_set():
            try:
                self._board.reconnect()
                self._board.shell.run("true")
            except RunnerLost as error:
                if time.monotonic() > deadline:
                    raise RunnerLost(f"{error} (for {AWAY_LIMIT_S / 60:.0f} minutes)") from None
                if not away:
                    log.warning("%s\nWaiting up to %.0f minutes for it", error, AWAY_LIMIT_S / 60)
                away = True
                self._killed.wait(RETRY_S)
            else:
                if away:
                    log.info("%s is back", self.setup.board)
                return
        raise RunnerCrashed("stopped while waiting for the board")

    def prepare(self, requests: Sequence[Request], progress: Callable[[int, int], None]) -> None:
        translate.require_possible(requests, self._board.bundle)

    def measure(self, requests: Sequence[Request]) -> Iterator[Observation]:
        for request in requests:
            yield translate.refusal(request) or self._measure(request)

    def _measure(self, request: Request) -> Observation:
        try:
            run = self._board.run(request.experiment, translate.program_timing(request))
        except RunnerLost as error:
            # A time limit that ran out while the cable was pulled is not the experiment's fault.
            if self._killed.is_set() and not self._board.shell.is_silent:
                raise RunnerCrashed("the program was killed") from None
            raise self._disconnects.explain(error, request.experiment) from None
        self._disconnects.finished(request.experiment)
        return translate.answer(request, self._read(request, run))

    def _read(self, request: Request, run: ProgramOutput) -> Observation:
        """A whole result counts even if the driver then crashed while cleaning up."""
        program = f"{program_for(request.experiment)} on {self.setup.board}"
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
            raise TunerError(expected(f"the driver of {self.setup.board}", *driver))
        return observation

    def kill(self) -> None:
        self._killed.set()
        self._board.shell.close()
