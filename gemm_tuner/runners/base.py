"""What `measure` needs of a runner.

A runner only measures. Time limits, retries, blame and the journal belong to `measure`, so that
they work the same on every board.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from hashlib import sha256
from typing import NamedTuple, Protocol

from msgspec import Struct

from gemm_tuner.problem.errors import TunerError
from gemm_tuner.problem.experiment import Experiment, Layer
from gemm_tuner.problem.measurement import Condition, Observation, Request, Setup
from gemm_tuner.problem.rules import invalid_reason

ASSUMED_BUILD_S = 0.3  # until one has been timed
LOOKAHEAD = 16


class RunnerCrashed(TunerError):
    """The driver died or was killed. One of the unanswered requests may be the cause."""


class RunnerLost(TunerError):
    """The board is out of reach, through no fault of any request."""


class Capabilities(Struct, frozen=True, kw_only=True):
    """What a runner offers the search, and what it costs."""

    repeats: bool = True  # asking again gives a fresh time, so finals tell something
    takes_time: bool = True  # else only a count of experiments can limit a search
    screens: bool = True  # it keeps to a request's local sizes, so one launch costs less than all
    builds: bool = False  # kernels are built ahead, and requests can share a build
    quantised_layers: bool = True  # qasymm8 is timed as ACL's operators run it
    lookahead: int = LOOKAHEAD  # how far it may be ahead of the answers that have been read


class Building(NamedTuple):
    """How a runner's builds stand, and what one costs."""

    seconds: float = 0.0  # for one builder to make one kernel
    builders: int = 0  # that work in the background, so that `build_ahead` does something
    pending: int = 0  # kernels that they will soon have made
    stalled: int = 0  # and those that take far longer than usual


class Runner(ABC):
    """Times one kernel at a time on one device. Only `kill` is called from a second thread.

    A subclass needs `setup` and `measure`. The rest suits a runner with nothing to build or open.
    """

    setup: Setup
    capabilities = Capabilities()

    @abstractmethod
    def measure(self, requests: Sequence[Request]) -> Iterator[Observation]:
        """Yields one observation for each prepared request, in order, as they finish."""

    def offered(self, layer: Layer) -> Sequence[Experiment] | None:
        """All that it can time for this layer; None if it takes any config."""
        return None

    def refusal(self, experiment: Experiment) -> str | None:
        """Why it cannot time this, as far as it can tell without trying."""
        return invalid_reason(experiment.config, experiment.data_type)

    def ready(self) -> Condition:
        """Called before each batch, with no time limit.

        Opens a fresh context after `kill` or a crash, and waits for a hot, busy or absent board.
        `RunnerLost` from here means that it is gone for good.
        """
        return Condition()

    def rest(self) -> None:
        """Called after each batch. Until the next `ready`, others may use the device."""

    def build_key(self, request: Request) -> Hashable | None:
        """Equal for requests that share a build; None where nothing is left to build."""
        return None

    def build_ahead(self, requests: Sequence[Request]) -> None:
        """Returns at once. These, most wanted first, replace those that have not been begun."""

    def building(self) -> Building:
        return Building(ASSUMED_BUILD_S * self.capabilities.builds)

    def prepare(self, requests: Sequence[Request], progress: Callable[[int, int], None]) -> None:
        """Builds what is lacking, within its own time limits, and calls `progress(built, total)`.

        A build that fails shows later, as `measure`'s answer.
        """

    def kill(self) -> None:
        """Drops the context at once. A `measure` or `prepare` under way raises `RunnerCrashed`."""

    def renew(self) -> None:
        """Makes the next times as independent of the earlier ones as another run's would be."""
        self.kill()

    def close(self) -> None:
        self.kill()


def lock_name(board: str) -> str:
    """Of the files, in the temporary folder, by which processes take turns on a device."""
    return f"gemm-tuner-{sha256(board.encode()).hexdigest()[:16]}"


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
