"""Measuring into a folder: the one way in for `sweep` and `tune`, whatever the runner."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Self

from gemm_tuner.acl.targets import GpuChoice
from gemm_tuner.files.writing import require_writable
from gemm_tuner.inputs.models.reach import Reach
from gemm_tuner.inputs.networks import Networks, Origin
from gemm_tuner.journal.effort import Effort
from gemm_tuner.journal.file import JOURNAL_NAME, JournalWriter
from gemm_tuner.journal.reading import gc_paused, read_journal
from gemm_tuner.journal.records import Disowned, Layers, Planned, Retry, Searched, Stopped
from gemm_tuner.measure.coordinator import Round, drive
from gemm_tuner.measure.cost import Patience
from gemm_tuner.measure.engine import Engine, first_runner
from gemm_tuner.measure.feeder import Shared
from gemm_tuner.measure.folders import own_journal, own_runs, session_folders
from gemm_tuner.measure.suspects import Suspects
from gemm_tuner.measure.trace import Trace
from gemm_tuner.measure.trial import TRUSTED
from gemm_tuner.problem.experiment import Config, Layer
from gemm_tuner.problem.measurement import Observation, Request, Setup, Status, Timing
from gemm_tuner.runners.base import Pool, RunnerCrashed, RunnerLost
from gemm_tuner.runners.choice import RunnerChoice
from gemm_tuner.runners.pools import open_pools

if TYPE_CHECKING:
    from gemm_tuner.results.table import Results

log = logging.getLogger(__name__)

DEFAULT_CHOICE, DEFAULT_TIMING, _DEFAULT_PATIENCE = RunnerChoice(), Timing(), Patience()


class Session(Engine):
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
        """With `retry_failed`, `past` starts without the experiments that have failed."""
        self.folder, self.timing, setup = Path(folder), timing, setup_of(pool)
        self._path = self.folder / JOURNAL_NAME
        require_writable(self.folder)
        history = own_journal(self.folder, setup, timing)
        self._last_layers, self._plans = history.layer_notes[-1:], history.plans
        self.searches, self._is_searching = history.searches, False
        self._journal = JournalWriter(self._path)
        for lost in history.lost_runs:
            if lost.is_placed:
                log.warning("%s: %s", self._path, lost)
            else:
                log.warning("%s: %s, so its measurements are made again", self._path, lost.cause)
                self._journal.append(Disowned(lost.run.run))
        runs = (history.runs[run] for run in own_runs(history, setup, timing))
        levels_us = {run.setup.board: run.reference_us for run in runs}
        earlier = (line.observation for line in history.observed)
        suspects = Suspects(history.unfinished, () if retry_failed else earlier)
        shared = Shared(patience, trace, _warn_of_fault, self._journal, timing, suspects, levels_us)
        with gc_paused():
            super().__init__(pool, shared, history)
        if retry_failed:
            self.past[:] = without_failed(self.past)
            self._journal.append(Retry())

    def note_layers(self, layers: Iterable[Layer], origins: Mapping[str, Origin] = {}) -> None:
        line = Layers(tuple(layers), dict(origins))
        if [noted := Networks(line.layers, line.origins)] != self._last_layers:
            self._last_layers = [noted]
            self._journal.append(line)

    def note_plan(self, layers: Iterable[Layer], configs: Iterable[Config]) -> None:
        """Lets readers name the ids that are missing."""
        if [plan := Planned(_bare(layers), tuple(configs))] != self._plans[-1:]:
            self._plans.append(plan)
            self._journal.append(plan)

    def note_search(
        self,
        gpu: GpuChoice,
        settled: Mapping[Layer, bool],
        refused: Mapping[str, Iterable[Layer]] = {},
        reach: Iterable[Reach] = (),
    ) -> None:
        """Until `note_stop`, readers take the search to be unfinished."""
        verdicts = _bare(settled), tuple(settled.values())
        untuned = {reason: _bare(layers) for reason, layers in refused.items()}
        line = Searched(gpu.option, str(gpu.version), *verdicts, untuned, tuple(reach))
        if not self._is_searching or [line] != self.searches[-1:]:
            self._is_searching = True
            self.searches.append(line)
            self._journal.append(line)

    def note_stop(self, effort: Effort) -> None:
        self._is_searching = False
        self._journal.append(Stopped(effort))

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
        return Round(self, requests, on_observation, deadline)

    def results(self) -> "Results":
        """All that the journal holds, from other processes too."""
        from gemm_tuner.results.builder import ResultsBuilder  # pandas is slow to import

        builder = ResultsBuilder(self.setup, self.timing)
        with gc_paused():
            history = read_journal(self._path)
            builder.add_journal(
                self._path, history, set(own_runs(history, self.setup, self.timing))
            )
            return builder.results()

    def close(self) -> None:
        self._journal.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _bare(layers: Iterable[Layer]) -> tuple[Layer, ...]:
    return tuple(Layer(each.shape, each.data_type, each.variant) for each in layers)


def _warn_of_fault(request: Request, observation: Observation) -> None:
    if observation.status not in TRUSTED:
        log.warning("%s: %s: %.300s", request, observation.status, observation.reason)


def setup_of(pool: Pool) -> Setup:
    return first_runner(pool).setup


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
