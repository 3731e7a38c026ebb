"""What the coordinator needs of a runner.

A runner only measures. Time limits, retries, blame and the journal belong to the coordinator, so
that they work the same on every board.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Protocol

from msgspec import Struct

from gemm_tuner.problem.errors import TunerError
from gemm_tuner.problem.measurement import Observation, Request, Setup


class RunnerCrashed(TunerError):
    """The driver died or was killed. One of the unanswered requests may be the cause."""


class RunnerLost(TunerError):
    """The board is out of reach, through no fault of any request."""


class Condition(Struct, frozen=True, omit_defaults=True):
    """A board's state, as far as it offers it."""

    temperature_c: float | None = None
    gpu_clock_mhz: float | None = None


class Runner(Protocol):
    """Times one kernel at a time on one device. Only `kill` is called from a second thread."""

    @property
    def setup(self) -> Setup: ...

    def ready(self) -> Condition:
        """Called before each batch, with no time limit.

        Opens a fresh context after `kill` or a crash, and waits for a board that is hot or away.
        `RunnerLost` from here means that it is gone for good.
        """

    def build_key(self, request: Request) -> Hashable | None:
        """Equal for requests that share a build; None where nothing is left to build."""

    def prepare(self, requests: Sequence[Request], progress: Callable[[int, int], None]) -> None:
        """Builds ahead, within its own time limits, and calls `progress(built, total)`.

        A build that fails shows later, as `measure`'s answer.
        """

    def measure(self, requests: Sequence[Request]) -> Iterator[Observation]:
        """Yields one observation for each prepared request, in order, as they finish."""

    def kill(self) -> None:
        """Drops the context at once. A `measure` or `prepare` under way raises `RunnerCrashed`."""

    def close(self) -> None: ...


class Pool(Protocol):
    """Runners whose setups differ only in `board`. Members may come and go."""

    def runners(self) -> Sequence[Runner]:
        """The present members: the same objects each time, and cheap enough to ask often."""

    def close(self) -> None: ...


class FixedPool:
    def __init__(self, *runners: Runner) -> None:
        self._runners = runners

    def runners(self) -> Sequence[Runner]:
        return self._runners

    def close(self) -> None:
        for runner in self._runners:
            runner.close()
