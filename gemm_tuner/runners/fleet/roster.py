"""Who is in the fleet: enrols workers as they come, and forgets them as they go."""

import logging
import threading
import time
from collections.abc import Sequence
from concurrent.futures import wait
from importlib.metadata import version

from distributed.comm.addressing import get_address_host
from msgspec.structs import replace

from gemm_tuner.problem.errors import InputError, TunerError
from gemm_tuner.problem.measurement import Setup
from gemm_tuner.runners.base import Pool, Runner, RunnerLost
from gemm_tuner.runners.choice import RunnerChoice
from gemm_tuner.runners.disconnects import Disconnects
from gemm_tuner.runners.fleet.line import Line, connect
from gemm_tuner.runners.fleet.member import Member
from gemm_tuner.runners.fleet.tenancy import LEASE_S, Busy, Call

log = logging.getLogger(__name__)

FIRST_WORKER_LIMIT_S = 60.0
ROLL_CALL_S = 0.5
RETRY_S = 1.0  # for a worker that is busy or out of reach
BROKEN_RETRY_S = 60.0  # for one that could not open its device
GOODBYE_S = 0.5  # a worker that does not hear it waits for its lease to end


def _kind(setup: Setup) -> Setup:
    return replace(setup, board="")


class Roster:
    def __init__(self, choice: RunnerChoice) -> None:
        # Paths mean the same on a worker whatever folder it was started in.
        binaries = choice.binaries and choice.binaries.absolute()
        self._choice = replace(choice, scheduler=None, binaries=binaries)
        self._address = str(choice.scheduler)
        self._client = connect(self._address)
        self._lock = threading.Lock()
        self._lines: dict[str, Line] = {}
        self._enrolling: set[Line] = set()
        self._members: list[Member] = []  # oldest first
        self._refusals: dict[str, Exception] = {}
        self._kinds: list[Setup] = []  # those with an open pool
        self._disconnects = Disconnects()
        self._closed = threading.Event()

    def open_pools(self) -> list[Pool]:
        try:
            self._await_first_members()
        except BaseException:
            self._close()
            raise
        with self._lock:
            self._kinds = list(dict.fromkeys(_kind(member.setup) for member in self._members))
        threading.Thread(target=self._keep_roll, daemon=True).start()
        return [FleetPool(self, kind) for kind in self._kinds]

    def members(self, kind: Setup) -> list[Member]:
        """Of workers that share a device, one measures. The others stand by."""
        by_board: dict[str, Member] = {}
        for member in self._members:
            if not member.line.is_cut and _kind(member.setup) == kind:
                by_board.setdefault(member.setup.board, member)
        return list(by_board.values())

    def release(self, kind: Setup) -> None:
        if kind in self._kinds:
            self._kinds.remove(kind)
            if not self._kinds:
                self._close()

    def _await_first_members(self) -> None:
        deadline = time.monotonic() + FIRST_WORKER_LIMIT_S
        self._call_roll()
        if not self._lines:
            log.info("Waiting for a worker to join %s", self._address)
        while self._enrolling or not self._members:
            refusals = list(self._refusals.values())
            if not self._enrolling and not self._members:
                final = refusals and not any(isinstance(error, Busy) for error in refusals)
                if final or (refusals and time.monotonic() > deadline):
                    failure = InputError if isinstance(refusals[0], InputError) else TunerError
                    raise failure(f"no worker of {self._address} can measure: {refusals[0]}")
                if time.monotonic() > deadline:
                    raise TunerError(
                        f"no worker joined {self._address} in {FIRST_WORKER_LIMIT_S:.0f} s"
                    )
            time.sleep(ROLL_CALL_S / 5)
            self._call_roll()

    def _keep_roll(self) -> None:
        is_lost = False
        while not self._closed.wait(ROLL_CALL_S):
            try:
                if self._client.status == "closed":  # Dask has given up on the scheduler
                    self._client = connect(self._address)
                self._call_roll()
                is_lost = False
            except TunerError as error:
                if not (is_lost or self._closed.is_set()):
                    log.warning("%s", error)
                is_lost = True

    def _call_roll(self) -> None:
        try:
            present = set(self._client.nthreads())
        except Exception as error:  # Dask raises several types, plain `Exception` among them
            self._drop(set(self._lines))
            raise TunerError(f"lost the scheduler at {self._address}: {error}") from None
        cut = {address for address, line in self._lines.items() if line.is_cut}
        self._drop((set(self._lines) - present) | cut)
        for address in sorted(present - set(self._lines)):
            line = self._lines[address] = Line(self._client, address)
            self._enrolling.add(line)
            threading.Thread(target=self._enrol, args=[line], daemon=True).start()
        for line in {member.line for member in self._members}:
            line.renew(LEASE_S / 4)

    def _drop(self, addresses: set[str]) -> None:
        for address in addresses:
            self._lines.pop(address).is_cut = True
        with self._lock:
            self._members = [member for member in self._members if not member.line.is_cut]

    def _enrol(self, line: Line) -> None:
        try:
            opening = Call(line.tenant, "open", None, (self._choice, version("gemm-tuner")))
            self._admit(line, line.result(opening))
        except Exception as error:  # whatever is wrong with one worker, the others go on
            if str(self._refusals.get(line.address)) != str(error) and not self._closed.is_set():
                log.warning("Leaving out worker %s for now: %s", line.address, error)
            self._refusals[line.address] = error
            line.tell(Call(line.tenant, "close"))
            self._enrolling.discard(line)
            self._closed.wait(RETRY_S if isinstance(error, Busy | RunnerLost) else BROKEN_RETRY_S)
            line.is_cut = True  # so the next roll call tries again
        finally:
            self._enrolling.discard(line)

    def _admit(self, line: Line, setups: list[Setup]) -> None:
        host = get_address_host(line.address)
        with self._lock:
            for number, setup in enumerate(setups):
                # Boards from one image share a host name. A name from --via is unique already.
                board = setup.board if self._choice.via else f"{setup.board}@{host}"
                if any(member.setup.board == board for member in self._members):
                    log.info("Worker %s stands by: another worker has %s", line.address, board)
                elif self._kinds and _kind(setup) not in self._kinds:
                    log.warning("%s is a new kind of GPU or driver: run again to use it", board)
                else:
                    log.log(logging.INFO if self._kinds else logging.DEBUG, "%s joined", board)
                member = Member(
                    line, number, replace(setup, board=board), self._choice, self._disconnects
                )
                self._members = [*self._members, member]

    def _close(self) -> None:
        self._closed.set()
        lines = [line for line in list(self._lines.values()) if not line.is_cut]
        wait([line.send(Call(line.tenant, "close")) for line in lines], timeout=GOODBYE_S)
        for line in lines:
            line.is_cut = True
        self._client.close()


class FleetPool:
    def __init__(self, roster: Roster, kind: Setup) -> None:
        self._roster, self._kind = roster, kind

    def runners(self) -> Sequence[Runner]:
        return self._roster.members(self._kind)

    def close(self) -> None:
        self._roster.release(self._kind)
