"""The outcome of `compare`, and the rule that calls a difference a change."""

from dataclasses import dataclass, field
from enum import StrEnum
from statistics import NormalDist

import numpy as np
import pandas as pd

from gemm_tuner.files.text_table import text_table
from gemm_tuner.report.choices import FailOn
from gemm_tuner.results.noise import STANDARD_ERRORS, beyond_noise
from gemm_tuner.results.time_lost import geometric_mean

CHANGE_COLUMNS = ["time_us_a", "time_us_b", "speedup", "change"]
FALSE_ALARMS = 0.01  # the chance that noise alone flags anything in one table
ACROSS = "across"


class Change(StrEnum):
    """What became of A's time in B."""

    SAME = "same"
    FASTER = "faster"
    SLOWER = "slower"
    FAILED = "failed"
    UNKNOWN = "unknown"  # one side has no time


@dataclass(frozen=True, repr=False)
class Comparison:
    """A speed-up is A's time over B's: above 1, B is faster. Shares run from 0 to 1."""

    shapes: pd.DataFrame  # one row for each layer
    tolerance: float
    # Sources: by B's times when choosing by A's, for each strategy and "across" those that ACL
    # obeys. Files: against the source's best, for "A" and "B". Geometric means over shapes.
    time_lost: dict[str, float]
    rank_correlation: float = np.nan  # Spearman's, the median over shapes; sources only
    experiments: pd.DataFrame = field(default_factory=pd.DataFrame)  # those that changed
    scatter: float = 1.0  # the noise between the two runs, over the noise within them

    @property
    def speedup(self) -> float:
        """The geometric mean over shapes."""
        return geometric_mean(self.shapes["speedup"])

    @property
    def time_ratio(self) -> float:
        """B's best times over A's, in geometric mean."""
        return 1 / self.speedup

    def failures(self, fail_on: FailOn | str = FailOn.SLOWER) -> list[str]:
        """Why a CI job should fail; empty if it should pass."""
        fail_on = FailOn(fail_on)
        found = {
            "shapes that fail only in B": _count(self.shapes, Change.FAILED),
            "experiments that fail only in B": _count(self.experiments, Change.FAILED),
        }
        if fail_on is not FailOn.CHOICE:
            found["shapes that are slower in B"] = _count(self.shapes, Change.SLOWER)
        if fail_on is FailOn.SLOWER and len(self.experiments):
            # Another config may be as fast as ever, but A's tuning file still runs this one.
            chosen = self.experiments[self.experiments["best_a"]]
            found["A's best configs that are slower in B"] = _count(chosen, Change.SLOWER)
        if fail_on is FailOn.CHANGE:
            found["shapes that are faster in B"] = _count(self.shapes, Change.FASTER)
            found["experiments that changed"] = len(self.experiments)
        reasons = [f"{text}: {count:,}" for text, count in found.items() if count]
        if fail_on is FailOn.CHOICE:
            lost = self.time_lost.get("B", self.time_lost.get(ACROSS))
            if lost is None:
                reasons.append("no choice was timed on both sides, so they cannot be judged")
            elif lost > self.tolerance:
                reasons.append(f"the choices lose {lost:.1%}, more than {self.tolerance:.1%}")
        return reasons

    def __str__(self) -> str:
        counts = {change: _count(self.shapes, change) for change in Change}
        known = self.shapes[self.shapes["change"] != Change.UNKNOWN]
        same_choice = (known["config_a"] == known["config_b"]).sum()
        lines = {
            "Shapes": ", ".join(f"{count} {change}" for change, count in counts.items() if count),
            "Same config": f"{same_choice} of {len(known)} shapes",
        }
        if not np.isnan(self.speedup):
            lines["Speed-up of B"] = f"{self.speedup:.3f}× (geometric mean)"
        if not np.isnan(self.rank_correlation):
            lines["Rank correlation"] = f"{self.rank_correlation:.3f} (median over shapes)"
        if self.time_lost:
            title = "Time lost" if "B" in self.time_lost else "Lost by A's choice"
            lines[title] = ", ".join(f"{name} {lost:.1%}" for name, lost in self.time_lost.items())
        if len(self.experiments):
            changes = self.experiments["change"].value_counts().items()
            lines["Experiments"] = ", ".join(f"{count} {change}" for change, count in changes)
        if self.scatter > 1:
            lines["Noise"] = (
                f"taken as {self.scatter:.1f}× the samples', since times moved both ways"
            )
        return text_table([(f"{title}:", text) for title, text in lines.items()])

    def __repr__(self) -> str:
        return f"<Comparison: {len(self.shapes):,} shapes, B is {self.speedup:.3f}× as fast>"


def errors_to_exceed(comparisons: int) -> float:
    """The standard errors that a change must exceed. Of many, some pass the usual two by chance."""
    return -NormalDist().inv_cdf(FALSE_ALARMS / 2 / max(comparisons, 1))


def with_changes(pairs: pd.DataFrame, tolerance: float) -> pd.DataFrame:
    """Adds `speedup` and `change` to rows with time_us_a, time_us_b, noise_a, noise_b, failed_b."""
    speedup = pairs["time_us_a"] / pairs["time_us_b"]
    noises = (
        pairs[f"noise_{side}"] * errors_to_exceed(len(pairs)) / STANDARD_ERRORS for side in "ab"
    )
    is_real = beyond_noise(speedup, *noises) & (np.abs(np.log(speedup)) > np.log1p(tolerance))
    cases = {
        Change.FAILED: pairs["time_us_a"].notna() & pairs["failed_b"].eq(True),
        Change.UNKNOWN: speedup.isna(),
        Change.FASTER: is_real & (speedup > 1),
        Change.SLOWER: is_real,
    }
    change = np.select(list(cases.values()), list(map(str, cases)), str(Change.SAME))
    return pairs.assign(speedup=speedup, change=change)


def _count(frame: pd.DataFrame, change: Change) -> int:
    return int((frame["change"] == change).sum()) if len(frame) else 0
