"""The coordinator's line to one worker. It goes through the scheduler."""

import asyncio
import logging
import secrets
import time
from collections.abc import Generator
from concurrent.futures import Future, wait
from typing import Any

import distributed

from gemm_tuner.problem.errors import InputError, TunerError, expected
from gemm_tuner.runners.base import RunnerLost
from gemm_tuner.runners.fleet.tenancy import Call, Message, serve_gemm_tuner

# A board that loses power closes no socket, and the scheduler takes minutes to notice.
SILENCE_S = 30.0
CONNECT_LIMIT_S = 10.0


def _is_a_fault(record: logging.LogRecord) -> bool:
    """A client that is closed while it looks for its scheduler logs an error or a traceback."""
    is_cancelled = record.exc_info and record.exc_info[0] is asyncio.CancelledError
    return not (is_cancelled or record.getMessage().startswith("Failed to reconnect"))


def connect(address: str) -> Any:
    """Checks first: a Dask client that fails for anything but the network hangs on its way out."""
    dask: Any = distributed  # it has few annotations
    logging.getLogger("distributed.client").addFilter(_is_a_fault)
    try:
        resolved = dask.comm.resolve_address(address)
        if resolved.startswith("tls:") and not dask.Security().tls_client_cert:
            raise InputError(f"{address} needs distributed.comm.tls in Dask's configuration")
        return dask.Client(address, timeout=CONNECT_LIMIT_S, set_as_default=False)
    except InputError:
        raise
    except ValueError:
        allowed = "an address such as tcp://HOST:8786"
        raise InputError(expected("--scheduler", allowed, repr(address))) from None
    except (OSError, RuntimeError) as error:
        raise TunerError(f"no Dask scheduler answers at {address}: {error}") from None


class Line:
    def __init__(self, client: Any, address: str) -> None:
        self.address = address
        self.tenant = secrets.token_hex(8)
        self._client = client
        self._last_sent = time.monotonic()
        self._turn = asyncio.Lock()  # held by a call that no later one may overtake
        self._undelivered: set[Call] = set()
        self.is_cut = False  # once set, calls under way and later ones raise `RunnerLost`

    def send(self, call: Call, *, holds_up_others: bool = False) -> Future[list[Message]]:
        async def deliver() -> list[Message]:
            replies = await self._client.run(serve_gemm_tuner, call, workers=[self.address])
            return list(replies[self.address])

        async def in_turn() -> list[Message]:
            async with self._turn:
                if holds_up_others:
                    return await deliver()
            return await deliver()

        self._last_sent = time.monotonic()
        return asyncio.run_coroutine_threadsafe(in_turn(), self._client.loop.asyncio_loop)

    def tell(self, call: Call) -> None:
        """Returns at once, since a silent worker must not stall the others. Never raises."""
        if not self.is_cut and call not in self._undelivered:
            self._undelivered.add(call)
            delivery = self.send(call, holds_up_others=True)
            delivery.add_done_callback(lambda _: self._undelivered.discard(call))

    def renew(self, every_s: float) -> None:
        """Keeps the lease while there is no work."""
        if time.monotonic() > self._last_sent + every_s:
            self.send(Call(self.tenant, "renew"))

    def stream(self, call: Call) -> Generator[Any, None, Any]:
        """Yields the work's items as they are made, and returns its result."""
        while True:
            for kind, value in self._ask(call):
                if kind == "expired":
                    self.is_cut = True
                    raise RunnerLost(f"worker {self.address} gave up waiting for this run")
                if kind == "error":
                    raise value
                if kind == "end":
                    return value
                yield value
            call = Call(self.tenant, "poll", call.runner)

    def result(self, call: Call) -> Any:
        try:
            next(self.stream(call))
        except StopIteration as end:
            return end.value

    def _ask(self, call: Call) -> list[Message]:
        why = "left the cluster"
        if not self.is_cut:
            reply = self.send(call)
            deadline = time.monotonic() + SILENCE_S
            while not (reply.done() or self.is_cut or time.monotonic() > deadline):
                wait([reply], timeout=0.1)
            if not reply.cancel():
                if not (error := reply.exception()):
                    return reply.result()
                why = f"failed ({type(error).__name__}: {error})"
            elif not self.is_cut:
                why = f"has been silent for {SILENCE_S:.0f} s"
        self.is_cut = True
        raise RunnerLost(f"worker {self.address} {why}")
