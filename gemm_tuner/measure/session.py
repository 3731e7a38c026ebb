"""Measuring into a folder: the one way in for `sweep` and `tune`, whatever the runner."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Self

from gemm_tuner.files.writing import require_writable
from gemm_tuner.journal.file import JOURNAL_NAME, JournalWriter
from gemm_tuner.journal.reading import gc_paused, read_journal
from gemm_tuner.journal.records import Layers, Planned, Retry
from gemm_tuner.measure.coordinator import Round, drive
from gemm_tuner.measure.cost import Patience
from gemm_tuner.measure.feeder import Shared
from gemm_tuner.measure.feeders import Feeders
from gemm_tuner.measure.folders import own_journal, own_runs, session_folders
from gemm_tuner.measure.suspects import Suspects
from gemm_tuner.measure.trace import Trace
from gemm_tuner.problem.experiment import Config, Layer
from gemm_tuner.problem.measurement import Observation, Request, Setup, Status, Timing
from gemm_tuner.runners.base import Pool, RunnerCrashed, RunnerLost
from gemm_tuner.runners.choice import RunnerChoice
from gemm_tuner.runners.pools import open_pools

if TYPE_CHECKING:
    from gemm_tuner.results.table import Results

DEFAULT_CHOICE, DEFAULT_TIMING, _DEFAULT_PATIENCE = RunnerChoice(), Timing(), Patience()


class Session:
    """One pool and one journal. Closing it leaves the pool open."""

    def __init__(
        self,
        folder: str | Path,
        pool: Pool,
        timing: Timing = DEFAULT_TIMING,
        *,
        retry_failed: bool = False,
        patience: Patience = _DEFAULT_PATIENCE,
        trace: Trace | None = None,
    ) -> None:
        self.folder, self.timing, self.setup = Path(folder), timing, setup_of(pool)
        self._path, self.runner = self.folder / JOURNAL_NAME, pool.runners()[0]
        require_writable(self.folder)
        recorded = own_journal(self.folder, self.setup, timing)
        self._last_layers, self._plans = recorded.layer_notes[-1:], recorded.plans
        self._journal = JournalWriter(self._path)
        runs = own_runs(recorded, self.setup, self.timing)
        levels_us = {
            recorded.runs[run].setup.board: recorded.runs[run].reference_us for run in runs
        }
        earlier = (line.observation for line in recorded.observed)
        suspects = Suspects(recorded.unfinished, () if retry_failed else earlier)
        shared = Shared(self._journal, timing, suspects, patience, levels_us, trace)
        with gc_paused():
            self._feeders = Feeders(pool, shared, recorded)
        if retry_failed:
            self.past[:] = without_failed(self.past)
            self._journal.append(Retry())

    @property
    def past(self) -> list[Observation]:
        """The journal's valid observations, on one scale for each shape. It grows as we measure.

        With `retry_failed`, it starts without the experiments that have failed.
        """
        return self._feeders.past

    @property
    def build_seconds(self) -> float:
        """On the board that has spent the longest building."""
        return max(
            (each.watchdog.build_seconds for each in self._feeders.by_runner.values()), default=0.0
        )

    @property
    def measuring_seconds(self) -> float:
        """Summed over the boards, without builds, drift checks and waiting."""
        return sum(each.worked_s for each in self._feeders.by_runner.values())

    @property
    def speed_changes(self) -> int:
        return sum(each.pace.changes for each in self._feeders.by_runner.values())

    def build_key(self, request: Request) -> Hashable | None:
        return self.runner.build_key(request)

    def note_layers(self, layers: Iterable[Layer]) -> None:
        if [noted := tuple(layers)] != self._last_layers:
            self._last_layers = [noted]
            self._journal.append(Layers(noted))

    def note_plan(self, layers: Iterable[Layer], configs: Iterable[Config]) -> None:
        """Lets readers name the ids that are missing."""
        bare = tuple(Layer(each.shape, each.data_type, each.variant) for each in layers)
        if [plan := Planned(bare, tuple(configs))] != self._plans[-1:]:
            self._plans.append(plan)
            self._journal.append(plan)

    def measure(
        self,
        requests: Sequence[Request],
        on_observation: Callable[[Observation], None] | None = None,
        deadline: float | None = None,
    ) -> list[Observation]:
        """One observation for each request, in order; fewer if the deadline comes first.

        `deadline` is a `time.monotonic()`. `on_observation` is called in this thread, once a drift
        check has vouched for the observation.
        """
        drive([work := self.round(requests, on_observation, deadline)])
        return work.observations

    def round(
        self,
        requests: Sequence[Request],
        on_observation: Callable[[Observation], None] | None = None,
        deadline: float | None = None,
    ) -> Round:
        """What `measure` does, for `drive` to run beside the rounds of other sessions."""
        return Round(self._feeders, requests, on_observation, deadline)

    def results(self) -> "Results":
        """All that the journal holds, from other processes too."""
        from gemm_tuner.results.builder import ResultsBuilder  # pandas is slow to import

        gathering = ResultsBuilder(self.setup, self.timing)
        with gc_paused():
            recorded = read_journal(self._path)
            gathering.add_journal(
                self._path, recorded, set(own_runs(recorded, self.setup, self.timing))
            )
            return gathering.results()

    def close(self) -> None:
        self._journal.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def setup_of(pool: Pool) -> Setup:
    if not (runners := pool.runners()):
        raise RunnerLost("no board is left to measure on")
    return runners[0].setup


def without_failed(observations: Sequence[Observation]) -> list[Observation]:
    """Leaves out every observation of an experiment that has failed."""
    failed = {each.experiment for each in observations if each.status is not Status.OK}
    return [each for each in observations if each.experiment not in failed]


@contextmanager
def opened_pools(choice: RunnerChoice) -> Iterator[list[Pool]]:
    def close(pool: Pool) -> None:
        with suppress(RunnerCrashed, RunnerLost):  # some drivers crash on clean-up
            pool.close()

    with ExitStack() as stack:
        pools = open_pools(choice)
        for pool in pools:
            stack.callback(close, pool)
        yield pools


@contextmanager
def open_sessions(
    folder: str | Path,
    choice: RunnerChoice = DEFAULT_CHOICE,
    timing: Timing = DEFAULT_TIMING,
    *,
    retry_failed: bool = False,
    trace: Trace | None = None,
) -> Iterator[list[Session]]:
    """One session for each kind of GPU and driver. With several, each has its own subfolder."""
    require_writable(Path(folder))
    with opened_pools(choice) as pools, ExitStack() as stack:
        folders = session_folders(Path(folder), [setup_of(pool) for pool in pools])
        yield [
            stack.enter_context(Session(own, pool, timing, retry_failed=retry_failed, trace=trace))
            for own, pool in zip(folders, pools, strict=True)
        ]
