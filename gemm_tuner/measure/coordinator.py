"""The calling thread's part: starts feeders, watches the clock and hands their answers over."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress

from gemm_tuner.journal.records import Run
from gemm_tuner.measure.backlog import Backlog
from gemm_tuner.measure.engine import Engine
from gemm_tuner.measure.feeder import Answers, Feeder, Task
from gemm_tuner.measure.progress import Bar
from gemm_tuner.problem.errors import TunerError
from gemm_tuner.problem.measurement import Observation, Request
from gemm_tuner.runners.base import RunnerLost

_TICK_S = 0.05
_SYNC_S = 1.0  # what a power cut can cost
_GRACE_S = 1.0  # past a deadline, for a batch to end and so spare its context
_HALT_S = 0.4  # for feeders to notice a stop


class Round:
    """One list of requests, on one engine."""

    def __init__(
        self,
        engine: Engine,
        requests: Sequence[Request],
        on_observation: Callable[[Observation], None] | None = None,
        deadline: float | None = None,
    ) -> None:
        self._engine, self.requests, self._on_observation = engine, requests, on_observation
        backlog = Backlog(requests, engine.homes, engine.shared.suspects)
        self._task = Task(backlog, self._deliver, math.inf if deadline is None else deadline)
        self._answers: dict[int, Observation] = {}
        self._to_hand_over: deque[Observation] = deque()
        self._started: set[Feeder] = set()
        self._errors: list[BaseException] = []
        self._synced_at = self._staffed_at = time.monotonic()

    @property
    def observations(self) -> list[Observation]:
        """In the order of the requests."""
        return [observation for _, observation in sorted(self._answers.items())]

    @property
    def answered(self) -> int:
        """Counts those that await their drift check too."""
        return len(self._answers) + sum(len(feeder.answers) for feeder in self._started)

    @property
    def building(self) -> tuple[int, int]:
        counts = [feeder.runner.building for feeder in self._started]
        return sum(built for built, _ in counts), sum(total for _, total in counts)

    def tick(self, wake: threading.Event) -> bool:
        """Returns whether there is more to come."""
        now = time.monotonic()
        if now > self._task.deadline + _GRACE_S:
            self.halt()
        working = [feeder for feeder in self._started if feeder.is_working]
        if self._errors:
            raise self._errors[0]
        for feeder in working:
            feeder.runner.watch()
        if (journal := self._engine.shared.journal) and now - self._synced_at > _SYNC_S:
            self._synced_at = now
            journal.sync()
        goes_on = now < self._task.deadline and bool(self._task.backlog)
        if goes_on:
            self._staff(wake)
        while self._to_hand_over and self._on_observation and time.monotonic() < now + _TICK_S:
            self._on_observation(self._to_hand_over.popleft())
        if self._to_hand_over:
            wake.set()
        return goes_on or bool(self._to_hand_over or (working and not self._task.stop.is_set()))

    def halt(self) -> None:
        self._task.stop.set()
        give_up_at = time.monotonic() + _HALT_S
        while working := [feeder for feeder in self._started if feeder.is_working]:
            for feeder in working:
                with suppress(TunerError):  # a full disk has been reported already
                    feeder.clear_of_suspicion()
                feeder.runner.drop()
            if time.monotonic() > give_up_at:
                return
            time.sleep(_TICK_S / 5)

    def _deliver(self, run: Run, answers: Answers) -> None:
        observations = self._engine.accept(run, [observation for _, observation in answers])
        self._answers.update(zip((job.place for job, _ in answers), observations, strict=True))
        if self._on_observation:
            self._to_hand_over.extend(observations)

    def _staff(self, wake: threading.Event) -> None:
        feeders, backlog = self._engine.present_feeders(), self._task.backlog
        backlog.set_boards({feeder.board for feeder in feeders})
        if feeders:
            self._staffed_at = time.monotonic()
        elif time.monotonic() - self._staffed_at >= self._engine.vacancy_limit_s:
            raise RunnerLost(
                f"no board is left to measure on{self._engine.last_loss}. "
                "What was measured is kept; the same command carries on"
            )
        idle = [
            each for each in feeders if not each.is_working and backlog.has_work_for(each.board)
        ]
        if not idle:
            return
        # A lone board builds everything first. Several build for the shapes that they take.
        ahead = self.requests if len(feeders) == 1 and not self._started else ()
        for feeder in idle:
            feeder.is_working = True
        self._started.update(idle)
        for feeder in idle:
            threading.Thread(target=self._work, args=(feeder, ahead, wake), daemon=True).start()

    def _work(self, feeder: Feeder, ahead: Sequence[Request], wake: threading.Event) -> None:
        try:
            feeder.work(self._task, ahead)
        except BaseException as error:
            if not self._task.stop.is_set():
                self._errors.append(error)
        finally:
            feeder.is_working = False
            wake.set()


def drive(rounds: Sequence[Round], show_progress: bool = False) -> None:
    """Runs the rounds side by side. However it ends, nothing is left running."""
    wake = threading.Event()
    build_bar, bar = Bar("Building", "kernels"), Bar("Measuring", "experiments")
    try:
        while True:
            wake.clear()
            goes_on = [each.tick(wake) for each in rounds]
            build_bar.show(*map(sum, zip(*(each.building for each in rounds), strict=True)))
            if show_progress and (answered := sum(each.answered for each in rounds)):
                bar.show(answered, sum(len(each.requests) for each in rounds))
            if not any(goes_on):
                return
            wake.wait(_TICK_S)
    finally:
        for each in rounds:
            each.halt()
        build_bar.close()
        bar.close()
