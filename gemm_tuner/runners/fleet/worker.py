"""The coordinator's handle on one Dask worker's actor. Calls go through the scheduler."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from typing import Any

from gemm_tuner.problem.errors import TunerError, expected
from gemm_tuner.runners.base import RunnerLost
from gemm_tuner.runners.fleet.actor import RunnerActor

# A board that hangs closes no socket, and the scheduler takes minutes to notice.
SILENCE_S = 30.0


class Worker:
    def __init__(self, client: Any, address: str) -> None:
        self.address = address
        self._client = client
        self._task: Any = None  # the actor lives as long as this future
        self._told: dict[tuple[str, int | None], Any] = {}  # each runner's latest of each
        self._failure = ""

    @property
    def is_lost(self) -> bool:
        return bool(self._failure or (self._task and self._task.status != "finished"))

    def start_actor(self) -> None:
        """Checks the release first, since a task that a worker cannot unpickle brings it down."""
        here = {"workers": [self.address], "pure": False}
        with self._lost_on_failure():
            release = self._client.submit(version, "gemm-tuner", **here).result(SILENCE_S)
        if release != version("gemm-tuner"):
            raise TunerError(expected("the worker's gemm-tuner", version("gemm-tuner"), release))
        with self._lost_on_failure(), self._client.as_current():  # which the actor binds to
            task = self._client.submit(RunnerActor, actor=True, **here)
            self._actor, self._task = task.result(SILENCE_S), task

    def stream(self, method: str, number: int | None, *arguments: object) -> Iterator[Any]:
        """Starts one of the actor's pieces of work, and yields what it sends."""
        while True:
            with self._lost_on_failure():
                for order in ("kill", "rest") if method != "poll" else ():
                    if told := self._told.get((order, number)):  # it must not hit the new work
                        told.result(SILENCE_S)
                news = getattr(self._actor, method)(number, *arguments).result(SILENCE_S)
            for item in news:
                if item is None:
                    return
                if isinstance(item, Exception):
                    raise item
                yield item
            method, arguments = "poll", ()

    def tell(self, order: str, number: int) -> None:
        """Returns at once, since a silent worker must not stall the others. Never raises."""
        if (order, number) not in self._told or self._told[order, number].done():
            with suppress(RunnerLost), self._lost_on_failure():
                self._told[order, number] = getattr(self._actor, order)(number)

    def close(self) -> None:
        if self._task and self._task.status == "finished":
            self._task.cancel()

    @contextmanager
    def _lost_on_failure(self) -> Iterator[None]:
        if not self.is_lost:
            try:
                yield
                return
            except TimeoutError:
                self._failure = f"has been silent for {SILENCE_S:.0f} s"
            except Exception as error:  # Dask raises several types, plain `Exception` among them
                self._failure = f"failed ({type(error).__name__}: {error})"
        raise RunnerLost(f"worker {self.address} {self._failure or 'left the cluster'}")
