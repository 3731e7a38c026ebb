"""The worker's side: a Dask actor that holds its runners for one coordinator."""

import asyncio
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress

from distributed import get_worker

from gemm_tuner.problem.measurement import Request
from gemm_tuner.runners.attached import open_attached
from gemm_tuner.runners.base import Runner, RunnerLost
from gemm_tuner.runners.choice import RunnerChoice

POLL_S = 1.0  # the longest that a call waits for news, so that silence means a dead worker
HANDOVER_S = 1.0  # for a run that has just ended to close its runners
ABANDONED_S = 15.0  # without a call: the coordinator hangs or lost power, which Dask misses
_RELEASE_POLL_S = 0.2

# What a piece of work has sent since the last call. An exception or None is its last item.
News = tuple[object, ...]
Send = Callable[[object], None]

# Dask's resources would not do: they are given back as soon as the actor has been made.
_in_use: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)  # by worker


class RunnerActor:
    """Starts work in a thread and answers with its first news. `poll` gives the rest.

    `number` is a runner's place in the answer to `open`, or None for `open` itself.
    """

    def __init__(self) -> None:
        self._worker = get_worker()
        self._key = self._worker.get_current_task()
        self._called_at = time.monotonic()
        self._runners: list[Runner] = []
        self._news: dict[int | None, asyncio.Queue[object]] = {}
        self._turns: defaultdict[int | None, threading.Lock] = defaultdict(threading.Lock)

    async def open(self, number: None, choice: RunnerChoice) -> News:
        """Sends whether it must wait for another run, then each runner's setup and capabilities."""
        return await self._start(number, lambda send: self._hold_runners(choice, send))

    async def ready(self, number: int) -> News:
        return await self._start(number, lambda send: send(self._runners[number].ready()))

    async def prepare(self, number: int, requests: Sequence[Request]) -> News:
        def work(send: Send) -> None:
            self._runners[number].prepare(requests, lambda *counts: send(counts))

        return await self._start(number, work)

    async def measure(self, number: int, requests: Sequence[Request]) -> News:
        def work(send: Send) -> None:
            for observation in self._runners[number].measure(requests):
                send(observation)

        return await self._start(number, work)

    def kill(self, number: int) -> None:
        self._runners[number].kill()

    def rest(self, number: int) -> None:
        self._runners[number].rest()

    async def poll(self, number: int | None) -> News:
        self._note_call()
        news = self._news[number]
        with suppress(TimeoutError):
            async with asyncio.timeout(POLL_S):
                return await news.get(), *(news.get_nowait() for _ in range(news.qsize()))
        return ()

    async def _start(self, number: int | None, work: Callable[[Send], None]) -> News:
        self._note_call()
        news = self._news[number] = asyncio.Queue()
        turn = self._turns[number]  # work that was killed may not have ended yet

        def send(item: object) -> None:
            self._worker.loop.add_callback(news.put_nowait, item)

        def run() -> None:
            try:
                with turn:
                    work(send)
                send(None)
            except Exception as error:
                send(error)

        threading.Thread(target=run, daemon=True).start()  # a hung kernel must not delay an exit
        return await self.poll(number)

    def _hold_runners(self, choice: RunnerChoice, send: Send) -> None:
        """Until Dask releases the actor, as it does when the coordinator ends or dies."""
        in_use = _in_use[self._worker.address]
        while not in_use.acquire(timeout=HANDOVER_S):
            if self._is_released():
                return
            send(True)
        with ExitStack() as stack:
            stack.callback(in_use.release)
            send(False)
            self._runners = [stack.enter_context(closing(each)) for each in open_attached(choice)]
            send([(runner.setup, runner.capabilities) for runner in self._runners])
            while not self._is_released():
                time.sleep(_RELEASE_POLL_S)
            for runner in self._runners:
                runner.kill()

    def _is_released(self) -> bool:
        is_abandoned = time.monotonic() > self._called_at + ABANDONED_S
        return is_abandoned or self._key not in self._worker.state.tasks

    def _note_call(self) -> None:
        if self._is_released():
            raise RunnerLost("it gave up waiting for this run")
        self._called_at = time.monotonic()
