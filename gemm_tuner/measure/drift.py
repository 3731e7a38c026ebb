"""Re-times one fixed kernel, to notice when a device changes speed."""

import logging
import time
from statistics import median

from gemm_tuner.measure.cost import Patience
from gemm_tuner.measure.watched_runner import Gone, WatchedRunner
from gemm_tuner.problem.experiment import Config, DataType, Experiment, Shape, Strategy
from gemm_tuner.problem.measurement import (
    Observation,
    Purpose,
    Request,
    Status,
    Timing,
    TunerMode,
)
from gemm_tuner.results.levelling import drift_threshold
from gemm_tuner.results.repeats import undisturbed
from gemm_tuner.runners.base import RunnerCrashed

log = logging.getLogger(__name__)

# Every runner and device can run it, and it takes hundreds of a Mali timer's ticks. Journals are
# compared by its time, so it changes only with their format version.
REFERENCE = Request(
    Experiment(
        Shape(256, 256, 128),
        Config.from_fields(Strategy.RESHAPED_RHS_ONLY, 4, 4, 4, 1, 1, 1, 0),
        DataType.F32,
    ),
    Purpose.DRIFT,
    Timing(TunerMode.OFF, 5),
    pinned=(),
)
_AGREEING_CHECKS = 3  # noise can spoil one check, but hardly three in the same direction
# Other work can disturb every second check. A level rescales times, so it takes this many of them,
# if they are quick.
_LEVEL_CHECKS, _LEVEL_S = 12, 3.0
_TRIES = 5
_ANNOUNCED_PAUSE_S = 1.0


class Pace:
    """The device's accepted speed, as the reference kernel's time. None if that cannot run."""

    def __init__(self, runner: WatchedRunner, patience: Patience, earlier_us: float | None) -> None:
        self.level_us = earlier_us
        self.changes = 0  # batches during which the speed changed
        self.checks: list[Observation] = []  # made, and not yet in the journal
        self._runner, self._patience = runner, patience
        setup = runner.setup
        self._threshold = drift_threshold(setup.device)
        self._name = setup.device.name + (f" (board {setup.board})" if setup.board else "")
        self._latest_us = 0.0
        self._waited_s = 0.0

    def start(self) -> None:
        """Keeps the level of the board's last run, unless the speed has changed since."""
        if not (checks := self._level_checks()):
            return
        samples = [sample for check in checks for sample in check.launches[-1].samples_us]
        self._latest_us = median(check.time_us for check in checks)
        spread = median(abs(sample / median(samples) - 1) for sample in samples)
        self._threshold = max(self._threshold, min(1 + 4 * spread, 1.6))
        if self.level_us is None:
            self.level_us = self._latest_us
        elif self._direction(self._latest_us):
            self._adopt()

    def prove_context(self) -> None:
        """Shows that a new context works, so that a failure on it is the experiment's own."""
        if self.level_us is not None and not self._runner.is_proven:
            self._check()

    def is_steady(self) -> bool:
        if self.level_us is None:
            return True
        times: list[float] = []
        while len(times) < _AGREEING_CHECKS:
            if not (check := self._check()):
                return True
            times.append(check.time_us)
            if {self._direction(each) for each in times} not in ({1}, {-1}):
                return True
        self._latest_us = median(undisturbed(times))
        return False

    def _level_checks(self) -> list[Observation]:
        """The undisturbed ones among enough for a level."""
        ends, checks = time.monotonic() + _LEVEL_S, list[Observation]()
        while len(checks) < (_LEVEL_CHECKS if time.monotonic() < ends else _AGREEING_CHECKS):
            if not (check := self._check()):
                break
            checks.append(check)
        kept = undisturbed([check.time_us for check in checks]) if checks else ()
        return [check for check in checks if check.time_us in kept]

    def note_change(self, count: int, redo: bool) -> None:
        """The speed changed while `count` experiments were timed."""
        self.changes += 1
        if self.changes == 1:  # a busy CPU has dozens
            log.info("%s changed speed. The times allow for it; -v shows each change", self._name)
        if redo:
            self._say(f"changed speed: measuring the last {count:,} experiments again")
        else:
            self._say(f"keeps changing speed: {count:,} measurements are less sure")

    def wait_for_recovery(self, worked_s: float, seconds_left: float) -> bool:
        """Pauses while the device is slow, within limits. True if it is back at its level."""
        patience = self._patience
        allowed_s = patience.cooling_share * worked_s - self._waited_s
        allowed_s = min(allowed_s, patience.cooling_s, seconds_left / 2)
        if self._direction(self._latest_us) < 0 or allowed_s <= 0:
            return False
        if allowed_s >= _ANNOUNCED_PAUSE_S:
            level = logging.INFO if self.changes <= 1 else logging.DEBUG
            self._say(f"has slowed to {self._share}: pausing for up to {allowed_s:.0f} s", level)
        for pause_s in (allowed_s / 7, allowed_s * 2 / 7, allowed_s * 4 / 7):
            self._runner.stop.wait(pause_s)
            self._waited_s += pause_s
            if self.is_steady():
                return True
        return False

    def accept(self) -> None:
        """Takes the present speed as the level, unless more checks show that it has not changed."""
        if checks := self._level_checks():
            self._latest_us = median(check.time_us for check in checks)
        if self._direction(self._latest_us):
            self._adopt()

    def _adopt(self) -> None:
        self._say(f"runs at {self._share}: scaling its times to match")
        self.level_us = self._latest_us

    def _say(self, what: str, level: int = logging.DEBUG) -> None:
        log.log(level, "%s %s", self._name, what)

    @property
    def _share(self) -> str:
        return f"{(self.level_us or 0) / self._latest_us:.0%} of its earlier speed"

    def _direction(self, time_us: float) -> int:
        """1 if that is slower than the level, -1 if faster, and 0 within noise."""
        ratio = time_us / (self.level_us or time_us)
        return (ratio > self._threshold) - (ratio < 1 / self._threshold)

    def _check(self) -> Observation | None:
        """None if the reference kernel is of no use here. If it once was, the device is broken."""
        for _ in range(_TRIES):
            check = self._run()
            if check.status is Status.OK:
                self.checks.append(check)
                return check
            if check.status is Status.UNSUPPORTED:  # or short of memory just now
                return None
            self._runner.drop()
            if self.level_us is None and check.status is not Status.CRASHED:
                break
        if self.level_us is not None:
            raise Gone(f"{self._name} now fails even the reference kernel: {check.reason}")
        log.warning(
            "Cannot watch for changes of speed, as the reference kernel fails: %.300s", check.reason
        )
        return None

    def _run(self) -> Observation:
        runner = self._runner
        if not runner.is_open:
            runner.ready()
        try:
            if not runner.has_everything:
                runner.prepare([REFERENCE])
            started = time.monotonic()
            (check,) = runner.measure([REFERENCE])
        except RunnerCrashed as error:
            return Observation.failed(REFERENCE, Status.CRASHED, str(error))
        if check.status is Status.OK:
            runner.is_proven = runner.is_open
            wall_s = time.monotonic() - started
            runner.speed.note_reference(REFERENCE, check.time_us, wall_s)
        return check
