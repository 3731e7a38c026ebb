"""How much faster the user's program ran with our files than without."""

from collections.abc import Iterator, Sequence
from math import exp, log, sqrt
from statistics import fmean, geometric_mean, stdev
from typing import NamedTuple

from gemm_tuner.acl.launches.times import Breakdown
from gemm_tuner.files.text_table import text_table
from gemm_tuner.journal.program_runs import PairedRuns, Uptake
from gemm_tuner.results.noise import LEAST_NOISE

_PARTS = ("tunable GEMMs", "GEMM-like kernels that cannot be tuned", "other kernels")
_UPTAKES = {
    Uptake.TAKEN: "ACL took the file ({})",
    Uptake.IGNORED: "ACL did not take the file: {}",
    Uptake.UNUSED: "The file leaves every layer to ACL ({})",
    Uptake.UNKNOWN: "Whether ACL took the file is unknown: {}",
}


class Speedup(NamedTuple):
    """The time without our files over the time with them, so 1 is no gain."""

    before_us: float
    after_us: float
    low: float  # the 95% interval, from the spread between pairs of runs
    high: float

    @classmethod
    def of(cls, pairs: Sequence[tuple[float, float]]) -> "Speedup":
        from scipy.special import stdtrit  # slow to import

        logs = [log(before / after) for before, after in pairs]
        error = max(stdev(logs), LEAST_NOISE) / sqrt(len(logs))
        margin = float(stdtrit(len(logs) - 1, 0.975)) * error
        before_us, after_us = map(geometric_mean, zip(*pairs, strict=True))
        return cls(before_us, after_us, exp(fmean(logs) - margin), exp(fmean(logs) + margin))

    @property
    def ratio(self) -> float:
        return self.before_us / self.after_us

    @property
    def interval(self) -> str:
        digits = 2 if self.high - self.low > 0.02 else 3
        return f"{self.low:.{digits}f} to {self.high:.{digits}f}"

    def __str__(self) -> str:
        return f"{self.ratio:.2f}× (95% interval {self.interval})"


class TableLine(NamedTuple):
    """One line of the table, as text."""

    name: str
    before: str
    after: str
    gain: str
    is_part: bool = False  # of the row above


class Verification(PairedRuns, frozen=True):
    @property
    def whole(self) -> Speedup:
        """Of an inference where the program tells it, else of the command or the user's metric."""
        return Speedup.of([(before.time_us, after.time_us) for before, after in self.pairs])

    @property
    def kernels(self) -> Speedup | None:
        """Of the sum of the kernels' times, where the program tells them."""
        sums = [(sum(before), sum(after)) for before, after in self._breakdowns()]
        return Speedup.of(sums) if sums else None

    @property
    def is_slower(self) -> bool:
        return any(each and each.high < 1 for each in (self.whole, self.kernels))

    @property
    def problem(self) -> str:
        """Empty if the files are fit to ship."""
        if self.uptake is Uptake.IGNORED:
            return "the program ignored the file"
        return "the program is slower with these files" * self.is_slower

    @property
    def gain(self) -> Speedup | None:
        """The whole program's if that is beyond noise, else its kernels' if theirs is."""
        return next((each for each in (self.whole, self.kernels) if each and each.low > 1), None)

    @property
    def headline(self) -> str:
        if self.is_slower:
            return "The program is slower with the files"
        if gain := self.gain:
            subject = "The program is" if gain == self.whole else "The program's kernels are"
            return f"{subject} {gain.ratio:.2f}× faster with the files"
        return "The files make no difference beyond noise"

    @property
    def method(self) -> str:
        return f"measured in {len(self.pairs)} pairs of runs on {self.board}"

    @property
    def uptake_text(self) -> str:
        return _UPTAKES[self.uptake].format(self.reason)

    @property
    def table(self) -> str:
        rows = [("· " * row.is_part + row.name, *row[1:4]) for row in self.rows()]
        return text_table([("", "Without", "With", "Gain"), *rows], right=(1, 2), margin=2)

    def rows(self) -> Iterator[TableLine]:
        whole, kernels = self.whole, self.kernels
        if self.metric:
            yield TableLine(
                "--metric", f"{whole.before_us:,.4g}", f"{whole.after_us:,.4g}", str(whole)
            )
            return
        yield TableLine(
            "One inference" if kernels else "The whole command", *_times(whole), str(whole)
        )
        if not kernels:
            return
        yield TableLine("Its kernels", *_times(kernels), str(kernels))
        shares = [_shares(side) for side in zip(*self._breakdowns(), strict=True)]
        for name, before, after in zip(_PARTS, *shares, strict=True):
            if before and after:
                before_us, after_us = before * kernels.before_us, after * kernels.after_us
                gain = f"{before_us / after_us:.2f}×"
                yield TableLine(name, _time(before_us), _time(after_us), gain, is_part=True)

    def _breakdowns(self) -> list[tuple[Breakdown, Breakdown]]:
        return [(a.kernels, b.kernels) for a, b in self.pairs if a.kernels and b.kernels]

    def __repr__(self) -> str:
        return f"<Verification: {self.whole}, file {self.uptake}>"

    def __str__(self) -> str:
        return f"{self.headline}, {self.method}.\n{self.table}\n{self.uptake_text}"


def _shares(breakdowns: Sequence[Breakdown]) -> list[float]:
    sums = [sum(part) for part in zip(*breakdowns, strict=True)]
    return [each / sum(sums) for each in sums]


def _times(speedup: Speedup) -> tuple[str, str]:
    return _time(speedup.before_us), _time(speedup.after_us)


def _time(time_us: float) -> str:
    return f"{time_us / 1e3:,.{3 if time_us < 1e4 else 1}f} ms"
