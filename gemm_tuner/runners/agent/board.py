"""A board as the parent sees it, through an agent that loads no driver and so never hangs."""

import logging
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from statistics import median
from struct import unpack

from gemm_tuner.runners.agent.connection import Connection
from gemm_tuner.runners.agent.install import install_agent
from gemm_tuner.runners.agent.wire import call, room, value
from gemm_tuner.runners.base import RunnerCrashed, RunnerLost, lock_name
from gemm_tuner.runners.boards.absence import wait_for_board
from gemm_tuner.runners.boards.links import Link, advising
from gemm_tuner.runners.machine import Machine, Route

log = logging.getLogger(__name__)

_PINGS, _PING_SHARE = 3, 0.3
_POLL_S, _QUIET_S = 0.02, 5.0
_READ_ONLY = 0o2000000  # and closed on exec; like the next, the same on every board
_TRY_LOCK, _UNLOCK = 2 | 4, 8
_MASK_BYTES = 128


class AgentBoard(Machine):
    def __init__(self, link: Link, route: Route | None = None) -> None:
        self.name, self._link = link.name, link
        self._asking = threading.RLock()
        self._has_said = False
        with advising(link):
            route = route or install_agent(link)
        self._connect(route)
        with self._agent() as agent:
            cores = call(agent.libc["sched_getaffinity"], 0, _MASK_BYTES, room(_MASK_BYTES))
            host = call(agent.libc["gethostname"], room(256), 255)
            delays = []
            for _ in range(_PINGS):
                started = time.monotonic()
                facts, _ = agent.ask(cores, host)
                delays.append(time.monotonic() - started)
        self._cores = max(int.from_bytes(facts[:_MASK_BYTES]).bit_count(), 1)
        self._host = facts[_MASK_BYTES:].rstrip(b"\0").decode(errors="replace")
        self.route = agent.route._replace(round_trip_s=median(delays))

    def _connect(self, route: Route) -> None:
        with tempfile.TemporaryFile() as complaints:
            try:
                self._connection = Connection(route, complaints=complaints)
            except RunnerCrashed as error:
                complaints.seek(0)
                said = complaints.read().decode(errors="replace").strip() or error
                raise RunnerLost(f"{route.program} did not start on {self.name}: {said}") from None
        self._has_turn = False
        self._locks: tuple[int, ...] | None = None  # slots with the gate's file and the lock's

    @contextmanager
    def _agent(self, share: float = 1.0) -> Iterator[Connection]:
        """Waits for answers for this share of the longest silence."""
        with self._asking:
            self._connection.limit_s = share * self._connection.route.silence_s
            try:
                yield self._connection
            except RunnerCrashed:
                self._has_turn = False
                raise RunnerLost(f"{self.name} stopped answering") from None

    def another(self) -> "AgentBoard":
        return AgentBoard(self._link, self.route)

    def cores(self) -> int:
        return self._cores

    def free_bytes(self) -> int:
        with self._agent() as agent:
            return agent.free_bytes() or 0

    def output(self, command: str) -> str:
        with self._agent() as agent:
            return agent.output(command)

    def require(self) -> None:
        with self._agent(_PING_SHARE) as agent:
            agent.ask()

    def reconnect(self, stop: threading.Event) -> None:
        self.close()
        wait_for_board(self.name, lambda: self._connect(install_agent(self._link)), stop)

    def take_turn(self, number: int, stop: threading.Event) -> None:
        """As `DeviceLock` does, and with the files that it would use on the board itself."""
        started = time.monotonic()
        while not (self._has_turn or self._try_turn(number)):
            if stop.wait(_POLL_S):
                self.end_turn()
                raise RunnerCrashed("stopped while waiting for the device")
            if not self._has_said and time.monotonic() - started > _QUIET_S:
                self._has_said = True
                log.info("Another gemm-tuner is using the device of %s: taking turns", self.name)

    def _try_turn(self, number: int) -> bool:
        with self._agent() as agent:
            if self._locks is None:
                self._locks = self._open_locks(agent, lock_name(f"{self._host}:{number}"))
            tries = (self._flock(file, _TRY_LOCK) for file in self._locks)
            refused = {fault.last for fault in agent.ask(*tries).faults}
            self._has_turn = not refused
            # Whoever waits holds the gate, so the one who just left cannot cut back in.
            if self._locks and len(refused) < 2:
                gate, lock = self._locks
                if self._has_turn or gate in refused:
                    agent.tell(self._flock(gate if self._has_turn else lock, _UNLOCK))
            return self._has_turn

    def _open_locks(self, agent: Connection, name: str) -> tuple[int, ...]:
        """None at all on a board whose temporary folder is of no use."""
        making = f"umask 333; set -C; true >{name}.gate; true >{name}.lock"
        command = f"cd {self._link.temporary} && ({making}) 2>/dev/null; pwd"
        folder, slots = agent.output(command).strip(), agent.new_slots(2)
        requests = []
        for slot, suffix in enumerate(("gate", "lock"), slots):
            path = f"{folder}/{name}.{suffix}"
            requests += [call(agent.libc["open"], path, _READ_ONLY, into=slot), agent.showing(slot)]
        files = unpack("<i4xi4x", agent.ask(*requests).contents)
        return (slots, slots + 1) if min(files) > 0 else ()

    def _flock(self, file: int, operation: int) -> bytes:
        """The extra argument tells whose fault a fault is."""
        return call(self._connection.libc["flock"], value(file), operation, file, checks=True)

    def end_turn(self) -> None:
        self._has_turn = False
        with suppress(RunnerLost), self._agent() as agent:
            agent.tell(*(self._flock(file, _UNLOCK) for file in self._locks or ()))

    def close(self) -> None:
        self._has_turn = False
        self._connection.close()
