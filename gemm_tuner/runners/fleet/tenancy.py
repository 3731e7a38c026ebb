"""The worker's side: it keeps its runners open for one coordinator at a time."""

import asyncio
import logging
import queue
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from typing import Any, Literal, NamedTuple

from gemm_tuner.problem.errors import TunerError, expected
from gemm_tuner.problem.measurement import Request
from gemm_tuner.runners.attached import open_attached
from gemm_tuner.runners.base import Runner
from gemm_tuner.runners.choice import RunnerChoice

POLL_S = 1.0  # the longest that a call waits for news, so that silence means a dead worker
LEASE_S = 15.0  # a coordinator that is silent for this long has died

Message = tuple[Literal["item", "end", "error", "expired"], Any]
Work = Callable[[Callable[[object], None]], object]  # takes a function that sends an item


class Call(NamedTuple):
    """`open`, `ready`, `prepare` and `measure` start work, and `poll` asks for more of its news."""

    tenant: str
    verb: Literal["open", "ready", "prepare", "measure", "poll", "kill", "renew", "close"]
    runner: int | None = None  # None for the worker as a whole
    argument: Any = None


class Busy(TunerError):
    """Another coordinator has the worker."""


class _Lane:
    """Does one piece of work at a time, and keeps the news of the latest."""

    def __init__(self) -> None:
        self.thread = ThreadPoolExecutor(1)
        self._news: queue.SimpleQueue[Message] = queue.SimpleQueue()

    def start(self, work: Work) -> None:
        news: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._news = news

        def run() -> None:
            try:
                news.put(("end", work(lambda item: news.put(("item", item)))))
            except Exception as error:
                news.put(("error", error))

        self.thread.submit(run)

    def collect(self) -> list[Message]:
        news = self._news
        try:
            return [news.get(timeout=POLL_S), *(news.get() for _ in range(news.qsize()))]
        except queue.Empty:
            return []


class _Tenancy:
    def __init__(self, tenant: str) -> None:
        self.tenant = tenant
        self.heard = time.monotonic()
        self.ending = threading.Event()
        self.lanes: dict[int | None, _Lane] = {None: _Lane()}
        self.runners: list[Runner] = []
        self.keeper = threading.Thread(target=self._keep, daemon=True)
        self.keeper.start()

    def open(self, choice: RunnerChoice, release: str) -> object:
        if release != version("gemm-tuner"):
            raise TunerError(expected("the worker's gemm-tuner", release, version("gemm-tuner")))
        self.runners = open_attached(choice)
        self.lanes |= {number: _Lane() for number in range(len(self.runners))}
        return [runner.setup for runner in self.runners]

    def _keep(self) -> None:
        while not self.ending.wait(POLL_S) and time.monotonic() < self.heard + LEASE_S:
            pass
        self.ending.set()
        self.lanes[None].thread.shutdown()
        for number, runner in enumerate(self.runners):
            self.lanes[number].thread.shutdown(wait=False, cancel_futures=True)
            runner.kill()
        for runner in self.runners:
            runner.close()


_tenancies: dict[str, _Tenancy] = {}  # by address, since workers can share a process


def _is_news(record: logging.LogRecord) -> bool:
    """Dask logs every call, and there are several a second."""
    return serve_gemm_tuner.__name__ not in record.getMessage()


async def serve_gemm_tuner(call: Call, dask_worker: Any) -> list[Message]:
    tenancy = _tenancies.get(dask_worker.address)
    if call.verb == "open":
        if tenancy and tenancy.keeper.is_alive():
            return [("error", Busy("another run is using it"))]
        logging.getLogger("distributed.worker").addFilter(_is_news)
        tenancy = _tenancies[dask_worker.address] = _Tenancy(call.tenant)
    if not tenancy or tenancy.tenant != call.tenant or tenancy.ending.is_set():
        return [("expired", None)]
    tenancy.heard = time.monotonic()
    match call.verb:
        case "renew":
            pass
        case "close":
            tenancy.ending.set()
            await asyncio.to_thread(tenancy.keeper.join, POLL_S)
        case "kill":
            await asyncio.to_thread(tenancy.runners[call.runner or 0].kill)
        case _:
            lane = tenancy.lanes[call.runner]
            if call.verb != "poll":
                lane.start(_work(tenancy, call))
            return await asyncio.to_thread(lane.collect)
    return [("end", None)]


def _work(tenancy: _Tenancy, call: Call) -> Work:
    if call.runner is None:
        return lambda _: tenancy.open(*call.argument)
    runner = tenancy.runners[call.runner]
    requests: Sequence[Request] = call.argument

    def measure(send: Callable[[object], None]) -> None:
        for observation in runner.measure(requests):
            send(observation)

    if call.verb == "ready":
        return lambda _: runner.ready()
    if call.verb == "prepare":
        return lambda send: runner.prepare(requests, lambda *counts: send(counts))
    return measure
