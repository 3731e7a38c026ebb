"""Runs the cases, journals them, and says what went wrong."""

import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from textwrap import indent

import pandas as pd
from msgspec.structs import replace

from gemm_tuner.files.writing import require_writable
from gemm_tuner.journal.file import JOURNAL_NAME, JournalWriter
from gemm_tuner.journal.records import Profiled
from gemm_tuner.measure.folders import session_folders
from gemm_tuner.measure.progress import Bar
from gemm_tuner.measure.trace import Trace, tracing
from gemm_tuner.problem.experiment import DataType, Strategy
from gemm_tuner.problem.measurement import Launch, Observation, Setup, Status, Timing
from gemm_tuner.profile.case import Case, Inputs, Outcome, Peak, Settings
from gemm_tuner.profile.cases import plan_cases
from gemm_tuner.profile.display import table_text
from gemm_tuner.profile.opencl.driver import Driver, open_driver
from gemm_tuner.profile.problems import Problem
from gemm_tuner.profile.rows import result_frame
from gemm_tuner.runners.choice import RunnerChoice

log = logging.getLogger(__name__)

MAX_SAVED_FAILURES = 10  # a broken driver must not fill the disk


@dataclass(frozen=True)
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


def _prepare(driver: Driver, cases: Sequence[Case], trace: Trace | None) -> Peak | None:
    runnable = [case for case in cases if not driver.refusal(case)]
    if not runnable:
        return None
    data_type, board = runnable[0].settings.data_type, driver.setup.board
    with closing(Bar("Building", "kernels")) as bar:

        def progress(built: int, total: int) -> None:
            bar.show(built, total)
            if trace:
                trace.built(board, built, total)

        driver.build([*driver.peak_specs(data_type), *driver.specs(runnable)], progress)
    peak = driver.peak(data_type)
    name = driver.setup.device.name
    log.info(
        "%s: measured peak %.1f GFLOP/s in %s, %.1f GB/s", name, peak.gflops, data_type, peak.gb_s
    )
    if trace:
        trace.resumed(board)
    return peak


def _outcomes(driver: Driver, cases: Sequence[Case], failures: Path) -> Iterator[Outcome]:
    saved = 0
    with closing(Bar("Profiling", "cases")) as bar:
        for number, case in enumerate(cases):
            bar.show(number, len(cases))
            outcome = driver.run(case, failures if saved < MAX_SAVED_FAILURES else None)
            observation = outcome.observation
            saved += observation.status is Status.WRONG_RESULT
            if outcome.details:
                what = f"Case {number}, {case.kernel}: {observation.status}: {observation.reason}"
                log.error("%s\n%s", what, indent(outcome.details, "  "))
            elif outcome.agrees_with_clblast is False:
                log.warning("Case %d matches the host's reference, but CLBlast differs", number)
            yield outcome


def _with_new_lowering(outcome: Outcome, earlier: Sequence[Launch]) -> Observation:
    """A problem's lowering runs once, and so is recorded once, however many rows show it."""
    if outcome.observation.status is not Status.OK:
        return outcome.observation
    new = [each for each in outcome.lowering if not any(each is old for old in earlier)]
    return replace(outcome.observation, launches=(*new, *outcome.observation.launches))


def run_cases(
    cases: Sequence[Case],
    choice: RunnerChoice,
    folder: str | Path | None = None,
    trace_file: str | Path | None = None,
) -> Profile:
    outcomes: list[Outcome] = []
    recorded: Sequence[Launch] = ()
    with ExitStack() as stack:
        if folder is not None:
            require_writable(Path(folder))
        trace = stack.enter_context(tracing(trace_file))
        driver = stack.enter_context(open_driver(choice, cases[0]))
        if trace:
            cases = [case._replace(settings=case.settings._replace(traced=True)) for case in cases]
        journal = None
        if folder is not None:
            (own,) = session_folders(Path(folder), [driver.setup])
            require_writable(own)
            journal = stack.enter_context(closing(JournalWriter(own / JOURNAL_NAME)))
        setup, peak = driver.setup, _prepare(driver, cases, trace)
        try:
            answers = _outcomes(driver, cases, Path(folder or "").absolute())
            for (problem, kernel, _), outcome in zip(cases, answers, strict=True):
                outcomes.append(outcome)
                observation = _with_new_lowering(outcome, recorded)
                recorded = outcome.lowering if observation.launches else recorded
                names = problem.operation, str(problem), str(kernel)
                if journal:
                    kept = replace(observation, timeline=())
                    journal.append(Profiled(round(time.time(), 3), setup, *names, kept))
                if trace:
                    trace.answered(setup.board, " ".join(names), observation)
        except KeyboardInterrupt:
            if not outcomes:
                raise
    frame = result_frame(cases[: len(outcomes)], outcomes, peak)
    return Profile(frame, setup, peak, is_complete=len(outcomes) == len(cases))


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
        DataType(data_type), Inputs(inputs), seed, timing or Timing(), clblast, choice.acl_version
    )
    cases = plan_cases(
        problems, settings, kernels, configs, Strategy(strategy) if strategy else None
    )
    return run_cases(cases, choice, folder, trace)
