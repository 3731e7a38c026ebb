"""What a run shows, in words and figures: all that the summary and the report lead with."""

from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from functools import cached_property
from math import ceil, floor, isnan
from pathlib import Path

import pandas as pd

from gemm_tuner.acl.file_names import MLGO_FILE
from gemm_tuner.acl.targets import UNASSIGNED, Gpu, GpuChoice, is_mali
from gemm_tuner.acl.tuning_file import TuningFile
from gemm_tuner.export.load_lines import needs_renaming
from gemm_tuner.files.screen import counted
from gemm_tuner.heuristic.model import Model
from gemm_tuner.inputs.networks import model_of
from gemm_tuner.journal.effort import MUCH_LEFT, Stop
from gemm_tuner.problem.errors import InputError
from gemm_tuner.problem.measurement import Purpose
from gemm_tuner.report.cautions import cautions, was_search_cut_short
from gemm_tuner.report.fates import NOT_MEASURED, Fates
from gemm_tuner.report.formats import duration
from gemm_tuner.results.gains import Baseline, Gain, Gains, gains_of
from gemm_tuner.results.ranking import Ranking, winners
from gemm_tuner.results.verification import Verification


class Finding(Enum):
    FASTER = auto()
    NO_GAIN = auto()
    UNKNOWN = auto()  # nothing was timed beside the baseline, or too little so far
    NO_WINNER = auto()
    REJECTED = auto()  # the user's program was slower with the files, or ignored them


class Unfinished(StrEnum):
    """Why a run is provisional."""

    INTERRUPTED = "the run was interrupted"
    LOST = "the board was lost"
    BUDGET = "the budget ended before the search had settled"
    PARTIAL = "some layers were measured only in part"


class NextStep(StrEnum):
    """The one thing to do next."""

    CARRY_ON = "run the same command again. It carries on from here"
    RAISE_BUDGET = "run again with a larger --budget, or none. It carries on from here"
    FINISH = "finish the run that measured these layers, by running it again"
    MEND = "read why the experiments failed, in the report"
    TUNE_ON_BOARD = "tune on your Mali, with --via adb, --via ssh://HOST or on the board itself"
    NAME_GPU = "give --target with the name of the GPU that these times are from"
    KEEP = "nothing. Keep your program as it is"
    EXPORT = "export the tuning files"
    LOAD = "load the files, and time your program with `gemm-tuner verify`"
    SHIP = "load the files, and ship them with your program"


@dataclass(frozen=True, repr=False)
class Verdict:
    """Of one kind of GPU and driver.

    `layers` has the rows and columns of `gains.layers`, and then a row for each layer without a
    winner. It adds name, network, is_claimed, reason (for or against the claim) and saved_us (in
    one run of the network; NaN where it is not known).
    """

    ranking: Ranking
    gpu: Gpu  # whom the files are for
    folder: Path | None  # where they are; None if they have not been exported
    gains: Gains  # without the layers that the file does not give their winner
    layers: pd.DataFrame
    warnings: tuple[str, ...]  # a sentence or two each, the gravest first

    @property
    def device(self) -> str:
        device = self.ranking.results.setup.device
        return device.name + f", driver {device.driver}" * bool(device.driver)

    @property
    def is_target(self) -> bool:
        """Whether the times are known to be from a Mali."""
        return is_mali(self.ranking.results.setup.device)

    @property
    def program(self) -> Verification | None:
        """The times of the user's program. Where there are any, they are the verdict."""
        results = self.ranking.results
        return results.verification or results.course.rejection

    @cached_property
    def unfinished(self) -> Unfinished | None:
        """None unless the run is provisional."""
        effort = self.ranking.results.course.effort
        if self.program:
            return None
        if effort and effort.is_provisional:
            cut_short = {Stop.INTERRUPTED: Unfinished.INTERRUPTED, Stop.LOST: Unfinished.LOST}
            return cut_short.get(effort.stop, Unfinished.BUDGET)
        chosen = winners(self.ranking)
        is_doubted = ~chosen["settled"].astype(bool)
        if not effort:  # a sweep, or a search from before the journal told of its end
            if (self.layers["reason"] == NOT_MEASURED).any():
                return Unfinished.PARTIAL
            is_doubted |= chosen["purpose"] == Purpose.SCREENING
        total_us = chosen["time_us"] * chosen["count"]
        is_partial = total_us[is_doubted].sum() > MUCH_LEFT * total_us.sum()
        return Unfinished.PARTIAL if is_partial else None

    @property
    def finding(self) -> Finding:
        if program := self.program:
            if program.problem:
                return Finding.REJECTED
            return Finding.FASTER if program.gain else Finding.NO_GAIN
        if self.gains.layers.empty:
            return Finding.NO_WINNER
        if any(each.beyond_noise for each in self._headline_gains):
            return Finding.FASTER
        return Finding.NO_GAIN if self.gains.compared and not self.unfinished else Finding.UNKNOWN

    @property
    def figure(self) -> str:
        """Such as `1.42×`, or a range over a model's sizes. Empty unless the finding is FASTER."""
        if self.finding is not Finding.FASTER:
            return ""
        if self.program and (gain := self.program.gain):
            return f"{gain.ratio:.2f}×"
        return self.range_of(self._headline_gains)

    @property
    def interval(self) -> str:
        """The figure's 95% interval, such as `1.38 to 1.46`. Empty where there is none."""
        if self.program:
            return self.program.gain.interval if self.figure and self.program.gain else ""
        gains = self._headline_gains
        return self._interval(gains[0]) if self.figure and len(gains) == 1 else ""

    @property
    def total(self) -> Gain | None:
        """The GEMMs' times behind the figure. None unless they are firm enough to state."""
        is_firm = self.figure and not (self.program or self.unfinished)
        return self.gains if is_firm and len(self._headline_gains) == 1 else None

    @property
    def headline(self) -> str:
        """One sentence, without its full stop, like the next two."""
        if self.program:
            problem = self.program.problem.capitalize()
            return f"{problem}, so nothing was written" if problem else self.program.headline
        rival = self._rival
        if self.finding is Finding.FASTER:
            varying = ", depending on size" * (" to " in self.figure)
            so_far = "So far the" if self.unfinished else "The"
            # Else the gain of a few layers would read as the network's.
            are_few = 2 * self.gains.compared < len(self.layers)
            whose = f" of {counted(self.gains.compared, 'layer')}" if are_few else ""
            return f"{so_far} GEMMs{whose} are {self.figure} faster than with {rival}{varying}"
        if self.finding is Finding.NO_WINNER:
            return "No layer has a winner"
        if self.finding is Finding.NO_GAIN:
            return f"The GEMMs are no faster than with {rival}, beyond noise"
        return f"The gain over {rival} is not known{' yet' * bool(self.unfinished)}"

    @property
    def basis(self) -> str:
        """How the headline is known. Empty where there is nothing to add."""
        if self.program:
            return f"This was {self.program.method}"
        gains = self.gains
        if self.finding is Finding.NO_WINNER:
            return "No config that ACL takes from a file ran"
        if not gains.compared:
            return f"No layer was also timed with {self._rival}"
        if self.finding is not Finding.FASTER:
            gaining = int(gains.layers["beyond_noise"].sum())
            if not gaining:
                return ""
            return f"The gain on {counted(gaining, 'layer')} is lost in the total's noise"
        whose, times = "GEMMs alone", ""
        if gains.compared < len(self.layers):
            whose = f"GEMMs of {gains.compared:,} of {len(self.layers):,} layers"
        if self.total:
            times = f": {duration(gains.time_us)} instead of {duration(gains.baseline_us)}"
        return f"This is an estimate from the {whose}{times}"

    @property
    def provisional(self) -> str:
        """What must stand above the headline of an unfinished run. Else empty."""
        return f"Provisional: {self.unfinished}" if self.unfinished else ""

    @property
    def claims(self) -> str:
        claimed, count = int(self.layers["is_claimed"].sum()), len(self.layers)
        verb = "The file changes" if self.folder else "A file would change"
        rest = f", and leaves {count - claimed:,} to ACL" if self.folder and claimed < count else ""
        return f"{verb} {claimed:,} of {counted(count, 'layer')}{rest}"

    @property
    def step(self) -> NextStep:
        device = self.ranking.results.setup.device
        if self.unfinished:
            steps = {Unfinished.BUDGET: NextStep.RAISE_BUDGET, Unfinished.PARTIAL: NextStep.FINISH}
            return steps.get(self.unfinished, NextStep.CARRY_ON)
        if self.finding is Finding.NO_WINNER:
            return NextStep.MEND
        if self.finding is Finding.NO_GAIN and was_search_cut_short(self.ranking.results):
            return NextStep.RAISE_BUDGET
        if self.gpu.target == UNASSIGNED and not device.is_described:
            return NextStep.NAME_GPU
        if device.is_described and not self.is_target:
            return NextStep.TUNE_ON_BOARD
        if self.finding is Finding.REJECTED or not self.layers["is_claimed"].any():
            return NextStep.KEEP
        if not self.folder:
            return NextStep.EXPORT
        return NextStep.SHIP if self.program else NextStep.LOAD

    def gain_text(self, gain: Gain) -> str:
        """Of one of `gains.networks`."""
        if not gain.compared or (self.unfinished and not gain.beyond_noise):
            return "not known"
        scope = f" on {gain.compared:,} of {gain.layer_count:,} layers" * gain.is_partial
        if not gain.beyond_noise:
            return f"no gain beyond noise{scope}"
        interval = self._interval(gain)
        return self.range_of([gain]) + scope + f" (95% interval {interval})" * bool(interval)

    def range_of(self, gains: list[Gain]) -> str:
        """From the least to the greatest of gains that are known. One within noise counts as 1."""
        known = (gain for gain in gains if gain.compared)
        ordered = sorted((x.speedup, self._digits(x)) if x.beyond_noise else (1, 2) for x in known)
        ends = (f"{speedup:.{digits}f}×" for speedup, digits in ordered[:1] + ordered[-1:])
        return " to ".join(dict.fromkeys(ends))

    @property
    def _rival(self) -> str:
        if self.gains.baseline is Baseline.OLD_FILE:
            return "the old tuning file"
        return "ACL's own choices" + f" for a {self.ranking.gpu.target}" * (not self.is_target)

    @property
    def _headline_gains(self) -> list[Gain]:
        """The sizes of one model are alternatives, so they have no total."""
        networks = self.gains.networks
        has_sizes = len({*map(model_of, networks)}) < len(networks)
        return [*networks.values()] if has_sizes else [self.gains]

    def _interval(self, gain: Gain) -> str:
        """Rounded outwards. That of an unfinished run would cover only the noise."""
        if self.unfinished or isnan(gain.low):
            return ""
        scale = 10 ** (digits := self._digits(gain))
        low, high = floor(scale * gain.low) / scale, ceil(scale * gain.high) / scale
        return f"{low:.{digits}f} to {high:.{digits}f}"

    def _digits(self, gain: Gain) -> int:
        """No more than the evidence carries, and enough to show that there is a gain."""
        is_rough = self.unfinished or gain.high - gain.low >= 0.5
        if gain.speedup >= (2 if is_rough else 10):
            return 1
        return 3 if 1 < gain.speedup < 1.01 else 2

    def __repr__(self) -> str:
        return f"<Verdict: {self.headline}>"


def judge(
    ranking: Ranking,
    model: Model,
    folder: Path | None,
    choice: GpuChoice,
    baseline: str | Path | None = None,
) -> Verdict:
    """`folder` is where this model's files may be. `baseline` is as `gains_of` takes it."""
    file, faults, device = None, [], model.setup.device
    choice = choice.or_else(ranking.results.gpu)
    try:
        file = TuningFile(folder / MLGO_FILE) if folder and (folder / MLGO_FILE).is_file() else None
    except InputError as error:  # the times are worth showing all the same
        faults.append(str(error))
    try:
        gpu = choice.resolve(device)
    except InputError:
        gpu = Gpu(UNASSIGNED, choice.version, device)
    if file and file.sole_target and gpu.target not in file.targets:
        gpu = gpu._replace(target=file.sole_target)
    gpu = gpu._replace(is_renamed=needs_renaming(gpu, model.layers))
    fates = Fates(ranking, model, gpu, file.trees if file else None)
    gains = gains_of(ranking, baseline, fates.withheld)
    warnings = *faults, *cautions(ranking.results, gpu)
    return Verdict(ranking, gpu, folder if file else None, gains, fates.table(gains), warnings)
