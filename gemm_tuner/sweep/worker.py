"""Takes batches for one runner, and vouches for them by the reference kernel."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field

from gemm_tuner.journal.file import JournalWriter
from gemm_tuner.journal.records import Run
from gemm_tuner.problem.measurement import Observation, Request, Status, Timing
from gemm_tuner.runners.base import Runner, RunnerCrashed, RunnerLost
from gemm_tuner.sweep.backlog import Backlog, Job
from gemm_tuner.sweep.cost import Patience, Speed
from gemm_tuner.sweep.device_lock import DeviceLock, Stopped
from gemm_tuner.sweep.drift import REFERENCE, Pace
from gemm_tuner.sweep.guard import Gone, Guard
from gemm_tuner.sweep.logbook import Logbook
from gemm_tuner.sweep.suspects import Suspects
from gemm_tuner.sweep.trace import Trace
from gemm_tuner.sweep.trial import Trial

# A device whose speed never settles must not hang the sweep: the third batch in a row is kept.
_REDOS_IN_A_ROW = 2
_LOSSES_IN_A_ROW = 10
Answers = list[tuple[Job, Observation]]


@dataclass(frozen=True)
class Shared:
    """What a session's workers have in common."""

    journal: JournalWriter
    timing: Timing
    suspects: Suspects
    patience: Patience
    levels_us: dict[str, float | None]  # each board's reference time in its last run
    trace: Trace | None


@dataclass(frozen=True)
class Task:
    """What the workers of one `measure` call have in common."""

    backlog: Backlog
    deliver: Callable[[Run, Answers], None]
    deadline: float = math.inf
    stop: threading.Event = field(default_factory=threading.Event)


class Worker:
    """Lasts as long as its runner. `work` runs in a thread, once or more for each task."""

    def __init__(self, runner: Runner, shared: Shared) -> None:
        self.board = runner.setup.board
        self.guard = Guard(runner, Speed(shared.patience), shared.trace)
        self.is_working = False
        self.lost: Exception | None = None
        self.answers: Answers = []  # of the batch under way, which no drift check has passed yet
        self._shared = shared
        self.pace = Pace(self.guard, shared.patience, shared.levels_us.get(self.board))
        self._lock = DeviceLock(self.board)
        self._logbook: Logbook | None = None
        self._redos = self._losses = 0
        self.worked_s = 0.0

    def work(self, task: Task, build_ahead: Sequence[Request]) -> None:
        """Ends when the task has nothing more for this board, is stopped, or the board is gone."""
        self.guard.stop, self.guard.has_everything = task.stop, False
        try:
            if build_ahead:
                self._build_ahead(build_ahead)
            while self._logbook is None:
                self._take_turn(task, [])  # batches are sized by the reference kernel
            while (seconds_left := task.deadline - time.monotonic()) > 0:
                batch = task.backlog.take(self.board, self.guard.speed.batch_size(seconds_left))
                if not batch:
                    break
                self._take_turn(task, batch)
        except Stopped:
            self.clear_of_suspicion()
        except Gone as error:
            self.lost = error

    def clear_of_suspicion(self) -> None:
        """For Ctrl-C and deadlines, which are no experiment's fault."""
        if self._logbook:
            self._logbook.end()

    def _build_ahead(self, requests: Sequence[Request]) -> None:
        """Builders would disturb what another process is timing on a CPU device."""
        is_gpu = self.guard.runner.setup.device.is_gpu
        with nullcontext() if is_gpu else self._lock.held(self.guard.stop):
            self.guard.ready()
            with suppress(RunnerCrashed, RunnerLost):  # the batches will find the cause
                self.guard.prepare([*requests, REFERENCE])
                self.guard.has_everything = True

    def _prepare(self, requests: Sequence[Request]) -> None:
        self.pace.prove_context()
        if not self.guard.is_open:
            self.guard.ready()
        if not self.guard.has_everything:
            self.guard.prepare(requests)

    def _take_turn(self, task: Task, batch: list[Job]) -> None:
        logbook = self._logbook
        try:
            with self._lock.held(task.stop):
                condition = self.guard.ready()
                if logbook is None:
                    self.pace.start()
                    logbook = self._logbook = self._new_run()
                logbook.sensed(condition)
                self._note_checks()
                if batch:
                    self._measure(task, batch, logbook)
        except Gone:
            raise
        except RunnerLost as error:  # a cable may come back, and the next `ready` waits for it
            self.guard.drop()
            self.clear_of_suspicion()
            self._losses = 1 if self.answers else self._losses + 1
            if self._losses == _LOSSES_IN_A_ROW:
                raise Gone(str(error)) from None
        finally:
            answers, self.answers = self.answers, []
            answered = {job.place for job, _ in answers}
            task.backlog.put_back([job for job in batch if job.place not in answered])
            if answers and logbook:
                task.deliver(logbook.run, answers)

    def _measure(self, task: Task, batch: list[Job], logbook: Logbook) -> None:
        started, built_s = time.monotonic(), self.guard.build_seconds
        Trial(self.guard, logbook, self._shared.suspects, self._prepare, self._answered).run(batch)
        wall_s = time.monotonic() - started - (self.guard.build_seconds - built_s)
        self.worked_s, self._losses = self.worked_s + wall_s, 0
        if len(self.answers) == len(batch):
            self.guard.speed.note_batch([job.request for job in batch], wall_s)
        good = sum(observation.status is Status.OK for _, observation in self.answers)
        if not good or self.pace.is_steady():
            self._redos = 0
        else:
            self._handle_drift(task, logbook, good)
        self._note_checks()

    def _handle_drift(self, task: Task, logbook: Logbook, good: int) -> None:
        redo = self._redos < _REDOS_IN_A_ROW
        self._redos = self._redos + 1 if redo else 0
        logbook.drifted(good, dropped=redo)
        self.pace.note_change(good, redo)
        if redo:
            self.answers = [each for each in self.answers if each[1].status is not Status.OK]
        if not self.pace.wait_for_recovery(self.worked_s, task.deadline - time.monotonic()):
            self._note_checks()
            self.pace.accept()
            self._logbook = self._new_run()

    def _answered(self, job: Job, observation: Observation) -> None:
        self.answers.append((job, observation))

    def _new_run(self) -> Logbook:
        shared, setup = self._shared, self.guard.runner.setup
        return Logbook(shared.journal, setup, shared.timing, self.pace.level_us)

    def _note_checks(self) -> None:
        while self._logbook and self.pace.checks:
            self._logbook.observed(self.pace.checks.pop(0))
