"""One runner, behind time limits and a check of what it answers."""

import threading
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress

from msgspec.structs import replace

from gemm_tuner.measure.cost import Speed
from gemm_tuner.measure.device_lock import CalledOff
from gemm_tuner.measure.trace import Trace
from gemm_tuner.problem.measurement import Condition, Observation, Request, Status
from gemm_tuner.results.repeats import IMPOSSIBLE, NO_TIME, has_times, is_impossible, is_time
from gemm_tuner.runners.base import Runner, RunnerCrashed, RunnerLost

# A runner may work on this many requests before it answers the first of them.
_IN_FLIGHT = 4
_OPENING_TRIES = 5


class TimedOut(RunnerCrashed):
    """The context was ended, as an answer was overdue."""


class Gone(RunnerLost):
    """The board is of no more use in this session."""


def _with_usable_times(observation: Observation, request: Request) -> Observation:
    """Drops zero, negative and NaN samples. If that is half of a kernel's, the run has failed."""
    if not 0 <= observation.device_us < 1e15:
        observation = replace(observation, device_us=0.0)
    if observation.status is not Status.OK:
        return observation
    if has_times(observation):
        return (
            Observation.failed(request, Status.RUN_FAILED, IMPOSSIBLE)
            if is_impossible(observation)
            else observation
        )
    launches = []
    for launch in observation.launches:
        samples = tuple(filter(is_time, launch.samples_us))
        if 2 * len(samples) > len(launch.samples_us):
            launches.append(replace(launch, samples_us=samples))
    if not launches or len(launches) < len(observation.launches):
        return Observation.failed(request, Status.RUN_FAILED, NO_TIME)
    return replace(observation, launches=tuple(launches))


class WatchedRunner:
    """The feeder's thread measures through it. The coordinator's calls `watch` and `drop`."""

    def __init__(self, runner: Runner, speed: Speed, trace: Trace | None) -> None:
        self._runner, self.setup = runner, runner.setup
        self.lookahead, self.rest = runner.capabilities.lookahead, runner.rest
        self.speed, self._trace = speed, trace
        self.stop = threading.Event()
        self.is_open = False
        self.is_fresh = False  # nothing but the reference kernel has run on this context
        self.is_proven = False  # the reference kernel has run on it
        self.has_everything = False  # it is prepared for all of the present task's requests
        self.build_seconds = 0.0
        self.building = 0, 0  # kernels built, and to build
        self._lock = threading.Lock()
        self._waiting: tuple[float, Sequence[Request], int] | None = None
        self._expired_after_s: float | None = None

    def ready(self) -> Condition:
        tries_left = _OPENING_TRIES
        while True:
            self.check_stop()
            try:
                condition = self._runner.ready()
            except (RunnerCrashed, RunnerLost) as error:
                self.check_stop()
                self.drop()
                tries_left -= 1
                if isinstance(error, RunnerLost) or not tries_left:
                    raise Gone(str(error)) from None
            else:
                self.is_fresh |= not self.is_open
                self.is_open = True
                return condition

    def prepare(self, requests: Sequence[Request]) -> None:
        self.check_stop()
        started = time.monotonic()
        try:
            self._runner.prepare(requests, self._built)
        except RunnerCrashed:
            self.check_stop()
            self.drop()
            raise
        finally:
            self.build_seconds += time.monotonic() - started
            self.building = 0, 0

    def _built(self, built: int, total: int) -> None:
        self.building = built, total
        if self._trace:
            self._trace.built(self.setup.board, built, total)

    def measure(self, requests: Sequence[Request]) -> Generator[Observation, None, None]:
        """Drops the context unless every request is answered and the runner ends cleanly."""
        self.check_stop()
        self._expired_after_s, is_clean = None, False
        if self._trace:
            requests = [replace(request, traced=True) for request in requests]
            self._trace.resumed(self.setup.board)
        answers: Iterator[Observation] = iter(())
        try:
            self._waiting = time.monotonic(), requests, 0
            answers = self._runner.measure(requests)
            for place, request in enumerate(requests):
                if (observation := next(answers, None)) is None:
                    raise RunnerCrashed("the runner stopped answering")
                self._waiting = None  # a slow disk is not the kernel's fault
                if self._trace:
                    self._trace.answered(self.setup.board, str(request), observation)
                    observation = replace(observation, timeline=())
                yield _with_usable_times(observation, request)
                self._waiting = time.monotonic(), requests, place + 1
            with suppress(RunnerCrashed):  # some drivers crash on clean-up; the answers stand
                next(answers, None)
                is_clean = True
        except RunnerCrashed:
            self.check_stop()
            if self._expired_after_s is None:
                raise
            raise TimedOut(f"no answer within {self._expired_after_s:.3g} s") from None
        finally:
            with self._lock:
                self._waiting = None
            if not is_clean or self._expired_after_s is not None:
                self.drop()
            if isinstance(answers, Generator):
                answers.close()

    def drop(self) -> None:
        self._runner.kill()
        self.is_open = self.is_fresh = self.is_proven = self.has_everything = False

    def check_stop(self) -> None:
        if self.stop.is_set():
            raise CalledOff

    def watch(self) -> None:
        with self._lock:
            if waiting := self._waiting:
                since, requests, place = waiting
                limit_s = self.speed.limit_s(requests[place : place + _IN_FLIGHT])
                limit_s *= 2 if len(requests) == 1 else 1  # this try may be the last word
                if time.monotonic() - since > limit_s:
                    self._expired_after_s = limit_s
                    self._runner.kill()
