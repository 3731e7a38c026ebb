"""Takes batches for one runner, and vouches for them by the reference kernel."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field

from gemm_tuner.journal.file import JournalWriter
from gemm_tuner.journal.records import Run
from gemm_tuner.journal.run_writer import RunWriter
from gemm_tuner.measure.backlog import Backlog, Job
from gemm_tuner.measure.cost import Patience, Speed
from gemm_tuner.measure.device_lock import CalledOff, DeviceLock
from gemm_tuner.measure.drift import REFERENCE, Pace
from gemm_tuner.measure.suspects import Suspects
from gemm_tuner.measure.trace import Trace
from gemm_tuner.measure.trial import Trial
from gemm_tuner.measure.watched_runner import Gone, WatchedRunner
from gemm_tuner.problem.measurement import Observation, Request, Status, Timing
from gemm_tuner.runners.base import Runner, RunnerCrashed, RunnerLost

# A device whose speed never settles must not hang the sweep: the third batch in a row is kept.
_REDOS_IN_A_ROW = 2
_LOSSES_IN_A_ROW = 10
Answers = list[tuple[Job, Observation]]


@dataclass(frozen=True)
class Shared:
    """What an engine's feeders have in common. By default they keep no record."""

    patience: Patience = field(default_factory=Patience)
    trace: Trace | None = None
    # Called in the feeder's thread, before a drift check has vouched for the answer.
    on_answer: Callable[[Request, Observation], None] = lambda *_: None
    journal: JournalWriter | None = None
    timing: Timing = field(default_factory=Timing)
    suspects: Suspects = field(default_factory=Suspects)
    levels_us: dict[str, float | None] = field(default_factory=dict)  # by board, in its last run


@dataclass(frozen=True)
class Task:
    """What the feeders of one round have in common."""

    backlog: Backlog
    deliver: Callable[[Run, Answers], None]
    deadline: float = math.inf
    stop: threading.Event = field(default_factory=threading.Event)


class Feeder:
    """Lasts as long as its runner. `work` runs in a thread, once or more for each task."""

    def __init__(self, runner: Runner, shared: Shared) -> None:
        self.board = runner.setup.board
        speed = Speed(shared.patience, runner.capabilities.builds)
        self.runner = WatchedRunner(runner, speed, shared.trace)
        self.is_working = False
        self.lost: Exception | None = None
        self.answers: Answers = []  # of the batch under way, which no drift check has passed yet
        self._shared = shared
        self.pace = Pace(self.runner, shared.patience, shared.levels_us.get(self.board))
        self._lock = DeviceLock(self.board)
        self._writer: RunWriter | None = None
        self._redos = self._losses = 0
        self.worked_s = 0.0

    def work(self, task: Task, build_ahead: Sequence[Request]) -> None:
        """Ends when the task has nothing more for this board, is stopped, or the board is gone."""
        self.runner.stop, self.runner.has_everything = task.stop, False
        try:
            if build_ahead:
                self._build_ahead(build_ahead)
            while self._writer is None:
                self._take_turn(task, [])  # batches are sized by the reference kernel
            while (seconds_left := task.deadline - time.monotonic()) > 0:
                batch = task.backlog.take(self.board, self.runner.speed.batch_size(seconds_left))
                if not batch:
                    break
                self._take_turn(task, batch)
        except CalledOff:
            self.clear_of_suspicion()
        except Gone as error:
            self.lost = error
        finally:
            self.runner.rest()

    def clear_of_suspicion(self) -> None:
        """For Ctrl-C and deadlines, which are no experiment's fault."""
        if self._writer:
            self._writer.end()

    def _build_ahead(self, requests: Sequence[Request]) -> None:
        """Builders would disturb what another process is timing on a CPU device."""
        is_gpu = self.runner.setup.device.is_gpu
        with nullcontext() if is_gpu else self._lock.held(self.runner.stop):
            self.runner.ready()
            with suppress(RunnerCrashed, RunnerLost):  # the batches will find the cause
                self.runner.prepare([*requests, REFERENCE])
                self.runner.has_everything = True

    def _prepare(self, requests: Sequence[Request]) -> None:
        self.pace.prove_context()
        if not self.runner.is_open:
            self.runner.ready()
        if not self.runner.has_everything:
            self.runner.prepare(requests)

    def _take_turn(self, task: Task, batch: list[Job]) -> None:
        writer = self._writer
        try:
            with self._lock.held(task.stop):
                condition = self.runner.ready()
                if writer is None:
                    self.pace.start()
                    writer = self._writer = self._new_run()
                writer.sensed(condition)
                self._note_checks()
                if batch:
                    self._measure(task, batch, writer)
        except Gone:
            raise
        except RunnerLost as error:  # a cable may come back, and the next `ready` waits for it
            self.runner.drop()
            self.clear_of_suspicion()
            self._losses = 1 if self.answers else self._losses + 1
            if self._losses == _LOSSES_IN_A_ROW:
                raise Gone(str(error)) from None
        finally:
            self.runner.rest()
            answers, self.answers = self.answers, []
            answered = {job.place for job, _ in answers}
            task.backlog.put_back([job for job in batch if job.place not in answered])
            if answers and writer:
                task.deliver(writer.run, answers)

    def _measure(self, task: Task, batch: list[Job], writer: RunWriter) -> None:
        started, built_s = time.monotonic(), self.runner.build_seconds
        suspects, patience = self._shared.suspects, self._shared.patience
        Trial(self.runner, writer, suspects, patience, self._prepare, self._answered).run(batch)
        wall_s = time.monotonic() - started - (self.runner.build_seconds - built_s)
        self.worked_s, self._losses = self.worked_s + wall_s, 0
        if len(self.answers) == len(batch):
            self.runner.speed.note_batch([job.request for job in batch], wall_s)
        good = sum(observation.status is Status.OK for _, observation in self.answers)
        if not good or self.pace.is_steady():
            self._redos = 0
        else:
            self._handle_drift(task, writer, good)
        self._note_checks()

    def _handle_drift(self, task: Task, writer: RunWriter, good: int) -> None:
        redo = self._redos < _REDOS_IN_A_ROW
        self._redos = self._redos + 1 if redo else 0
        writer.drifted(good, dropped=redo)
        self.pace.note_change(good, redo)
        if redo:
            self.answers = [each for each in self.answers if each[1].status is not Status.OK]
        if not self.pace.wait_for_recovery(self.worked_s, task.deadline - time.monotonic()):
            self._note_checks()
            self.pace.accept()
            self._writer = self._new_run()

    def _answered(self, job: Job, observation: Observation) -> None:
        self.answers.append((job, observation))
        self._shared.on_answer(job.request, observation)

    def _new_run(self) -> RunWriter:
        shared, setup = self._shared, self.runner.setup
        return RunWriter(shared.journal, setup, shared.timing, self.pace.level_us)

    def _note_checks(self) -> None:
        while self._writer and self.pace.checks:
            self._writer.observed(self.pace.checks.pop(0))
