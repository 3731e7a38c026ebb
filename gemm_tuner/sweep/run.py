"""`sweep`: measures every experiment of a plan that the folder does not hold yet."""

import logging
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from gemm_tuner.files.screen import counted
from gemm_tuner.journal.reading import gc_paused
from gemm_tuner.measure.coordinator import drive
from gemm_tuner.measure.session import DEFAULT_CHOICE, DEFAULT_TIMING, Session, open_sessions
from gemm_tuner.measure.trace import tracing
from gemm_tuner.problem.experiment import Experiment
from gemm_tuner.problem.measurement import (
    HOPELESS,
    Build,
    Observation,
    Purpose,
    Request,
    Setup,
    Status,
    Timing,
)
from gemm_tuner.runners.choice import RunnerChoice
from gemm_tuner.sweep.plan import Plan
from gemm_tuner.sweep.result_view import ResultView, check_extension

log = logging.getLogger(__name__)

DEFAULT_EXTENSION = "mlgo_benchmark"
_NAMED_REASONS = 5


@dataclass(frozen=True)
class SweepSummary:
    """One kind of device's share of a sweep. The counts include what earlier runs measured."""

    folder: Path  # a SOURCE
    setup: Setup
    statuses: dict[str, int]
    reasons: dict[str, int]  # of the failures and the hopeless, the commonest first
    measured: int  # in this run
    seconds: float
    speed_changes: int

    @property
    def has_only_failures(self) -> bool:
        return Status.OK not in self.statuses and bool(self.statuses.keys() - {Status.UNSUPPORTED})

    def __fspath__(self) -> str:
        return str(self.folder)

    def __str__(self) -> str:
        counts = ", ".join(f"{count:,} {status}" for status, count in self.statuses.items())
        lines = [f"{self.folder}: {counts or 'nothing to measure'}"]
        if self.measured:
            rate = self.measured / self.seconds
            lines[0] += (
                f"; measured {self.measured:,} in {self.seconds:.1f} s, {rate:,.1f} a second"
            )
        if self.speed_changes:
            lines.append(f"  changes of the device's speed: {self.speed_changes:,}")
        commonest = list(self.reasons.items())[:_NAMED_REASONS]
        return "\n".join([*lines, *(f"  {count:,} × {reason}" for reason, count in commonest)])


def finished(observations: Iterable[Observation], build: Build) -> dict[Experiment, Observation]:
    """What a sweep need not run again: failures, and full answers that are exact enough."""
    good, failed = {}, {}
    for each in observations:
        if each.status is not Status.OK:
            failed[each.experiment] = each
        elif each.build in (build, Build.EXACT) and (
            each.purpose is Purpose.FULL or each.reason == HOPELESS
        ):
            good[each.experiment] = each
    return good | failed


class _Share:
    """What one session has of the experiments, and what it lacks."""

    def __init__(
        self,
        session: Session,
        experiments: Sequence[Experiment],
        build: Build,
        extension: str | None,
    ) -> None:
        self._session = session
        done = finished(session.past, build)
        found = list(map(done.get, experiments))
        self._earlier = [each for each in found if each is not None]
        pairs = zip(experiments, found, strict=True)
        self.requests = [
            Request(experiment, timing=session.timing, build=build)
            for experiment, each in pairs
            if each is None
        ]
        view = ResultView(session, extension) if extension else None
        if view:
            view.restore(self._earlier, self.requests, len(done))
        self.round = session.round(self.requests, view.write if view else None)
        earlier = f"; {len(self._earlier):,} are done already" if self._earlier else ""
        log.info(
            "Measuring %s on %s%s",
            counted(len(self.requests), "experiment"),
            session.setup.device.name,
            earlier,
        )

    def summary(self, seconds: float) -> SweepSummary:
        new = self.round.observations
        everything = [*self._earlier, *new]
        statuses = Counter(each.status for each in everything)
        reasons = Counter(
            f"{each.status}: {each.reason.strip().partition(chr(10))[0][:200]}"
            for each in everything
            if each.status is not Status.OK or each.reason == HOPELESS
        )
        return SweepSummary(
            self._session.folder,
            self._session.setup,
            {str(status): count for status, count in statuses.most_common()},
            dict(reasons.most_common()),
            len(new),
            seconds,
            self._session.speed_changes,
        )


def sweep_sessions(
    plan: Plan, sessions: Sequence[Session], extension: str | None = None
) -> list[SweepSummary]:
    """`sweep`, on sessions that are open already. They measure side by side."""
    started = time.monotonic()
    for session in sessions:
        session.note_layers(plan.layers, plan.origins)
        session.note_plan(plan.layers, plan.configs)
    with gc_paused():
        experiments = plan.experiments()
        shares = [_Share(session, experiments, plan.build, extension) for session in sessions]
    try:
        drive([share.round for share in shares], show_progress=True)
    except KeyboardInterrupt:
        log.info("Interrupted. What was measured is kept. Run the same command to carry on")
        raise
    return [share.summary(time.monotonic() - started) for share in shares]


def for_plan(choice: RunnerChoice, plan: Plan) -> RunnerChoice:
    return replace(choice, data_types=(plan.layers[0].data_type,))


def sweep(
    plan: Plan,
    folder: str | Path = "out",
    *,
    choice: RunnerChoice = DEFAULT_CHOICE,
    timing: Timing = DEFAULT_TIMING,
    extension: str | None = DEFAULT_EXTENSION,
    retry_failed: bool = False,
    trace: str | Path | None = None,
) -> list[SweepSummary]:
    """Measures `plan_sweep`'s plan into the folder, or resumes. One summary for each kind of GPU.

    `extension` is that of the Arm-style result files; None writes only the journal.
    """
    if extension is not None:
        check_extension(extension)
    log.info("%s", plan.describe())
    with (
        tracing(trace) as timeline,
        open_sessions(
            folder, for_plan(choice, plan), timing, retry_failed=retry_failed, trace=timeline
        ) as sessions,
    ):
        return sweep_sessions(plan, sessions, extension)
