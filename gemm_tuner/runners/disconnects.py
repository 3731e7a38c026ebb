"""Telling a pulled cable from an experiment that takes its board down."""

from collections.abc import Iterator, Sequence

from gemm_tuner.problem.experiment import Experiment
from gemm_tuner.problem.measurement import Observation, Request
from gemm_tuner.runners.base import RunnerCrashed, RunnerLost


class Disconnects:
    """The experiments that were running when a board vanished, and have not finished since."""

    def __init__(self) -> None:
        self._running: set[Experiment] = set()

    def watch(
        self, answers: Iterator[Observation], requests: Sequence[Request], lookahead: int = 1
    ) -> Iterator[Observation]:
        """One loss is chance. After that it is a crash, which the coordinator looks into."""
        answered = 0
        try:
            for answer in answers:
                if self._running:
                    self._running.discard(requests[answered].experiment)
                answered += 1
                yield answer
        except RunnerLost as error:
            running = {each.experiment for each in requests[answered : answered + lookahead]}
            is_again = not self._running.isdisjoint(running)
            self._running |= running
            if is_again:
                again = f"{error}, not for the first time during this experiment"
                raise RunnerCrashed(again) from None
            raise
