"""Runs the cases, journals them, and says what went wrong."""

import logging
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from textwrap import indent

import pandas as pd

from gemm_tuner.files.writing import require_writable
from gemm_tuner.journal.file import JOURNAL_NAME, JournalWriter
from gemm_tuner.journal.records import Profiled
from gemm_tuner.measure.coordinator import Round, drive
from gemm_tuner.measure.engine import Engine
from gemm_tuner.measure.feeder import Shared
from gemm_tuner.measure.folders import session_folders
from gemm_tuner.measure.trace import tracing
from gemm_tuner.problem.experiment import DataType, Strategy
from gemm_tuner.problem.measurement import Observation, Request, Setup, Status, Timing
from gemm_tuner.profile.case import Case, CaseObservation, CaseRequest, Inputs, Peak, Settings
from gemm_tuner.profile.cases import plan_cases
from gemm_tuner.profile.display import table_text
from gemm_tuner.profile.opencl.runner import CaseRunner, open_case_runner, patience_for
from gemm_tuner.profile.problems import Problem
from gemm_tuner.profile.rows import result_frame
from gemm_tuner.runners.base import FixedPool
from gemm_tuner.runners.choice import RunnerChoice

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class Profile:
    frame: pd.DataFrame  # a row for each case
    setup: Setup
    peak: Peak | None  # None if the device could run no case
    is_complete: bool = True  # False after Ctrl-C

    @property
    def fault(self) -> str | None:
        """Why this run should not count as a pass."""
        verdicts = self.frame["verdict"]
        if failed := int((~verdicts.isin([Status.OK, Status.UNSUPPORTED])).sum()):
            return f"{failed:,} of {len(verdicts):,} cases failed"
        if not self.is_complete:
            return f"stopped after {len(verdicts):,} cases"
        is_idle = (verdicts == Status.UNSUPPORTED).all()
        return f"no case could run: {self.frame['reason'].iloc[0]}" if is_idle else None

    def __str__(self) -> str:
        return table_text(self.frame)

    def __repr__(self) -> str:
        name, state = self.setup.device.name, self.fault or "ok"
        return f"<Profile of {len(self.frame):,} cases on {name}: {state}>"


class _Recorder:
    """Takes each answer as it comes, so that Ctrl-C loses none."""

    def __init__(
        self, cases: Sequence[Case], runner: CaseRunner, journal: JournalWriter | None
    ) -> None:
        self.observations: dict[int, CaseObservation] = {}  # by the case's id
        self._ids = {case: number for number, case in enumerate(cases)}
        self._runner, self._journal = runner, journal
        self._lowered: set[Problem] = set()

    def record(self, request: Request, answer: Observation) -> None:
        assert isinstance(request, CaseRequest)
        case, observation = request.case, CaseObservation.of(answer)
        number, status = self._ids[case], observation.status
        self.observations[number] = observation
        if status not in (Status.OK, Status.UNSUPPORTED):
            what = f"Case {number}, {case.kernel}: {status}: {observation.reason}"
            command = case.command(self._runner.place)
            log.error("%s\n%s", what, indent(observation.details or f"reproduce: {command}", "  "))
        elif observation.agrees_with_clblast is False:
            log.warning("Case %d matches the host's reference, but CLBlast differs", number)
        if self._journal:
            self._journal.append(self._line(case, observation))

    def _line(self, case: Case, observation: CaseObservation) -> Profiled:
        """A problem's lowering is recorded once, however many rows show it."""
        (problem, kernel, _), launches = case, observation.launches
        if launches:
            lowering = () if problem in self._lowered else observation.lowering
            launches = (*lowering, *observation.compression, *launches)
            self._lowered.add(problem)
        status, reason = observation.status, observation.reason
        kept = Observation(case.experiment, status, launches=launches, reason=reason)
        names = problem.operation, str(problem), str(kernel)
        return Profiled(round(time.time(), 3), self._runner.setup, *names, kept)


def _open_journal(folder: Path, setup: Setup) -> JournalWriter:
    (own,) = session_folders(folder, [setup])
    require_writable(own)
    return JournalWriter(own / JOURNAL_NAME)


def run_cases(
    cases: Sequence[Case],
    choice: RunnerChoice,
    folder: str | Path | None = None,
    trace_file: str | Path | None = None,
) -> Profile:
    settings, requests = cases[0].settings, [case.request for case in cases]
    with ExitStack() as stack:
        if folder is not None:
            require_writable(Path(folder))
        trace = stack.enter_context(tracing(trace_file))
        runner = stack.enter_context(open_case_runner(choice, settings))
        runner.failures, journal = Path(folder or "").absolute(), None
        if folder is not None:
            journal = stack.enter_context(closing(_open_journal(Path(folder), runner.setup)))
        if peak := runner.peak(requests):
            figures = runner.setup.device.name, peak.gflops, settings.data_type, peak.gb_s
            log.info("%s: measured peak %.1f GFLOP/s in %s, %.1f GB/s", *figures)
        recorder = _Recorder(cases, runner, journal)
        engine = Engine(FixedPool(runner), Shared(patience_for(peak), trace, recorder.record))
        try:
            drive([Round(engine, requests)], show_progress=True)
        except KeyboardInterrupt:
            if not recorder.observations:
                raise
    ids, observations = zip(*sorted(recorder.observations.items()), strict=True)
    frame = result_frame([cases[number] for number in ids], observations, peak).assign(id=ids)
    return Profile(frame, runner.setup, peak, is_complete=len(ids) == len(cases))


def profile(
    problems: Problem | Iterable[Problem],
    *,
    kernels: str | Sequence[str] = (),
    configs: str | Path | None = None,
    strategy: Strategy | str | None = None,
    data_type: DataType | str = DataType.F32,
    inputs: Inputs | str = Inputs.INTEGERS,
    seed: int = 0,
    timing: Timing | None = None,
    clblast: bool = True,
    choice: RunnerChoice | None = None,
    folder: str | Path | None = None,
    trace: str | Path | None = None,
) -> Profile:
    """Times and verifies each problem with each kernel. A failure is a row, not an error."""
    choice = choice or RunnerChoice()
    settings = Settings(
        DataType(data_type), Inputs(inputs), seed, timing or Timing(), clblast, choice.gpu.version
    )
    cases = plan_cases(
        problems, settings, kernels, configs, Strategy(strategy) if strategy else None
    )
    return run_cases(cases, choice, folder, trace)
