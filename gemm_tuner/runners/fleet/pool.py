"""The fleet's pools, which follow the cluster as workers come and go."""

import logging
import threading
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from typing import NamedTuple

from distributed.comm.addressing import get_address_host
from msgspec.structs import replace

from gemm_tuner.problem.errors import InputError, TunerError
from gemm_tuner.problem.measurement import Setup
from gemm_tuner.runners.base import Capabilities, Pool, Runner, RunnerLost
from gemm_tuner.runners.choice import RunnerChoice
from gemm_tuner.runners.disconnects import Disconnects
from gemm_tuner.runners.fleet.client import connect
from gemm_tuner.runners.fleet.runner import FleetRunner
from gemm_tuner.runners.fleet.worker import Worker
from gemm_tuner.runners.opencl.kernels import KernelChooser

log = logging.getLogger(__name__)

FIRST_WORKER_LIMIT_S = 60.0
LOOK_S = 0.5  # between two looks for new workers
RETRY_S = 1.0  # for a worker that is out of reach
BROKEN_RETRY_S = 60.0  # for one that could not open its device
BUSY = TunerError("another run is using it")


def _kind(runner: Runner) -> Setup:
    return replace(runner.setup, board="")


class Fleet:
    def __init__(self, choice: RunnerChoice) -> None:
        # Paths mean the same on a worker whatever folder it was started in.
        binaries = choice.binaries and choice.binaries.absolute()
        self._choice = replace(choice, scheduler=None, binaries=binaries)
        self._address = str(choice.scheduler)
        self._client = connect(self._address)
        self._known: set[str] = set()  # workers' addresses, like the next two
        self._opening: set[str] = set()
        self._refusals: dict[str, Exception] = {}
        self._runners: list[FleetRunner] = []  # oldest first
        self._kinds: list[Setup] = []  # those with an open pool
        self._disconnects = Disconnects()
        self._closed = threading.Event()

    def open_pools(self) -> list[Pool]:
        try:
            self._await_first_runners()
        except BaseException:
            self._close()
            raise
        self._kinds = list(dict.fromkeys(map(_kind, self._runners)))
        threading.Thread(target=self._follow_cluster, daemon=True).start()
        return [FleetPool(self, kind) for kind in self._kinds]

    def runners(self) -> list[FleetRunner]:
        """Of workers that share a device, one measures. The others stand by."""
        by_setup: dict[Setup, FleetRunner] = {}
        for runner in self._runners:
            if not runner.worker.is_lost:
                by_setup.setdefault(runner.setup, runner)
        return list(by_setup.values())

    def close_pool(self, kind: Setup) -> None:
        if kind in self._kinds:
            self._kinds.remove(kind)
            if not self._kinds:
                self._close()

    def _close(self) -> None:
        self._closed.set()
        self._client.close()  # and Dask releases its actors

    def _await_first_runners(self) -> None:
        deadline = time.monotonic() + FIRST_WORKER_LIMIT_S
        self._open_new_workers()
        if not self._known:
            log.info("Waiting for a worker to join %s", self._address)
        while self._opening or not self._runners:
            refusals, is_late = list(self._refusals.values()), time.monotonic() > deadline
            if not self._opening and not self._runners:
                if refusals and (is_late or BUSY not in refusals):
                    failure = InputError if isinstance(refusals[0], InputError) else TunerError
                    raise failure(f"no worker of {self._address} can measure: {refusals[0]}")
                if is_late:
                    raise TunerError(
                        f"no worker joined {self._address} in {FIRST_WORKER_LIMIT_S:.0f} s"
                    )
            time.sleep(LOOK_S / 5)
            self._open_new_workers()

    def _follow_cluster(self) -> None:
        is_lost = False
        while not self._closed.wait(LOOK_S):
            try:
                if self._client.status == "closed":  # Dask has given up on the scheduler
                    self._client = connect(self._address)
                self._open_new_workers()
                is_lost = False
            except TunerError as error:
                if not (is_lost or self._closed.is_set()):
                    log.warning("%s", error)
                is_lost = True

    def _open_new_workers(self) -> None:
        try:
            present = self._client.nthreads()
        except Exception as error:  # Dask raises several types, plain `Exception` among them
            raise TunerError(f"lost the scheduler at {self._address}: {error}") from None
        for address in set(present) - self._known:
            self._known.add(address)
            self._opening.add(address)
            threading.Thread(target=self._use, args=[address], daemon=True).start()

    def _use(self, address: str) -> None:
        """Until the worker is lost. If it is still in the cluster, the next look tries again."""
        with closing(Worker(self._client, address)) as worker:
            try:
                self._hold(worker)
            except Exception as error:  # whatever is wrong with one worker, the others go on
                self._leave_out(address, error)
                self._closed.wait(RETRY_S if isinstance(error, RunnerLost) else BROKEN_RETRY_S)
        self._known.discard(address)

    def _hold(self, worker: Worker) -> None:
        worker.start_actor()
        answers = worker.stream("open", None, self._choice)
        while next(answers):
            self._leave_out(worker.address, BUSY)
        self._opening.add(worker.address)
        for number, (setup, capabilities) in enumerate(next(answers)):
            self._add(worker, number, setup, capabilities)
        self._opening.discard(worker.address)
        with suppress(RunnerLost):
            next(answers, None)  # this polling tells each end that the other is alive

    def _leave_out(self, address: str, error: Exception) -> None:
        if str(self._refusals.get(address)) != str(error) and not self._closed.is_set():
            log.warning("Leaving out worker %s for now: %s", address, error)
        self._refusals[address] = error
        self._opening.discard(address)

    def _add(self, worker: Worker, number: int, setup: Setup, capabilities: Capabilities) -> None:
        if not self._choice.via:  # whose names are unique; boards from one image share a host name
            setup = replace(setup, board=f"{setup.board}@{get_address_host(worker.address)}")
        runner = FleetRunner(
            worker=worker,
            number=number,
            setup=setup,
            capabilities=capabilities,
            chooser=KernelChooser(setup.device, self._choice.gpu.version.floors_multiply),
            disconnects=self._disconnects,
        )
        self._runners.append(runner)
        if runner not in self.runners():
            log.info(
                "Worker %s waits, as another worker already measures on %s",
                worker.address,
                setup.board,
            )
        elif self._kinds and _kind(runner) not in self._kinds:
            log.warning("%s is a new kind of GPU or driver: run again to use it", setup.board)
        elif self._kinds:
            log.info("%s joined", setup.board)


class FleetPool(NamedTuple):
    fleet: Fleet
    kind: Setup

    def runners(self) -> Sequence[Runner]:
        return [runner for runner in self.fleet.runners() if _kind(runner) == self.kind]

    def close(self) -> None:
        self.fleet.close_pool(self.kind)
