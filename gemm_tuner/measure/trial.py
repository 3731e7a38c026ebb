"""Runs one batch, and finds out whose fault a failure is."""

import logging
from collections.abc import Callable, Sequence
from contextlib import closing

from gemm_tuner.journal.run_writer import RunWriter
from gemm_tuner.measure.backlog import Job
from gemm_tuner.measure.cost import Patience
from gemm_tuner.measure.suspects import Suspects
from gemm_tuner.measure.watched_runner import TimedOut, WatchedRunner
from gemm_tuner.problem.measurement import Observation, Request, Status
from gemm_tuner.runners.base import RunnerCrashed

log = logging.getLogger(__name__)

# Other statuses can be the doing of an earlier kernel, which spoiled the context.
TRUSTED = (Status.OK, Status.UNSUPPORTED, Status.BUILD_FAILED)


class Trial:
    """A failure is recorded only if it happens alone, on a fresh context that is known to work.

    `prepare` makes the runner ready for some requests. Jobs that get no answer, because a context
    was lost, are the caller's to put back.
    """

    def __init__(
        self,
        runner: WatchedRunner,
        writer: RunWriter,
        suspects: Suspects,
        patience: Patience,
        prepare: Callable[[Sequence[Request]], None],
        on_answer: Callable[[Job, Observation], None],
    ) -> None:
        self._runner, self._writer, self._suspects = runner, writer, suspects
        self._prepare, self._on_answer = prepare, on_answer
        doubts = patience.doubts_wrong_results
        self._trusted = TRUSTED if doubts else (*TRUSTED, Status.WRONG_RESULT)

    def run(self, batch: Sequence[Job]) -> None:
        suspected = [job for job in batch if job.request.experiment in self._suspects]
        others = [job for job in batch if job.request.experiment not in self._suspects]
        for job in suspected:
            self._alone(job)
        for job in self._together(others) if others else ():
            self._alone(job)

    def _record(self, job: Job, observation: Observation) -> None:
        self._writer.observed(observation)
        self._suspects.settle(observation)
        self._on_answer(job, observation)

    def _together(self, jobs: Sequence[Job]) -> list[Job]:
        """Returns the jobs that have come under suspicion."""
        requests = [job.request for job in jobs]
        doubted: list[Job] = []
        answered = 0
        try:
            self._prepare(requests)
            self._writer.start(requests, alone=False)
            self._runner.is_fresh = False
            with closing(self._runner.measure(requests)) as answers:
                for answered, observation in enumerate(answers, 1):
                    job = jobs[answered - 1]
                    if observation.status in self._trusted:
                        self._record(job, observation)
                        continue
                    doubted.append(job)
                    if answered > 1 and doubted[-2:-1] == [jobs[answered - 2]]:
                        break  # two in a row: the context may fail everything from here on
        except RunnerCrashed as error:
            log.info(
                "The driver stopped (%s). Running the last kernels alone, to find the cause", error
            )
            doubted += jobs[answered : answered + self._runner.lookahead]
        if doubted:
            self._writer.abandon()
            self._suspects.add(job.request.experiment for job in doubted)
            self._runner.drop()
        self._writer.end()
        return doubted

    def _alone(self, job: Job) -> None:
        request, runner, suspects = job.request, self._runner, self._suspects
        if verdict := suspects.verdict(request):
            self._record(job, verdict)
            return
        if suspects.strikes[request.experiment] and not runner.is_fresh:
            runner.drop()
        try:
            observation, was_fresh = self._attempt(request)
            while observation.status not in self._trusted and not was_fresh:
                observation, was_fresh = self._attempt(request)
        except RunnerCrashed as error:
            self._writer.abandon()
            suspects.add([request.experiment], strike=True)
            if suspects.verdict(request):
                self._record(job, Observation.failed(request, Status.CRASHED, str(error)))
        else:
            self._record(job, observation)
            self._writer.end()

    def _attempt(self, request: Request) -> tuple[Observation, bool]:
        """The answer, and whether it came from a fresh context."""
        self._writer.end()
        self._prepare([request])
        self._writer.start([request], alone=True)
        was_fresh, self._runner.is_fresh = self._runner.is_fresh, False
        try:
            (observation,) = self._runner.measure([request])
        except TimedOut as error:
            observation = Observation.failed(request, Status.TIMEOUT, str(error))
        if observation.status not in self._trusted:
            self._runner.drop()
        return observation, was_fresh
