"""The experiments without a time, grouped by what went wrong."""

import re
from collections import defaultdict
from typing import NamedTuple

import pandas as pd

from gemm_tuner.problem.measurement import Status
from gemm_tuner.problem.opencl_errors import with_error_names
from gemm_tuner.results.table import experiments_of

MAX_REASONS = 50
MAX_LISTED = 500  # experiments, for each reason
MAX_REASON_LENGTH = 1500  # a build log can run to megabytes
MAX_LINE_LENGTH = 200
_FIGURES = re.compile(r"(?<![\w-])-?\d[\d.]*(e[-+]?\d+)?")


class Failure(NamedTuple):
    status: Status
    reason: str  # the first experiment's
    experiments: int
    listed: list[str]  # each with its own reason, if that differs

    @property
    def headline(self) -> str:
        return _one_line(self.reason)


def failures(frame: pd.DataFrame) -> list[Failure]:
    """Real failures come before `unsupported`, and the most frequent first."""
    failed = frame[frame["status"] != Status.OK]
    texts = failed["reason"].tolist()
    reasons = {text: with_error_names(text[:MAX_REASON_LENGTH]) for text in set(texts)}
    # Reasons that differ only in their figures, such as where a result was wrong, are one.
    kinds = {text: _FIGURES.sub("", reason) for text, reason in reasons.items()}
    groups = defaultdict(list)
    for row, (status, text) in enumerate(zip(failed["status"].tolist(), texts, strict=True)):
        groups[Status(status), kinds[text]].append(row)
    order = sorted(groups, key=lambda key: (key[0] is Status.UNSUPPORTED, -len(groups[key])))
    found = []
    for status, kind in order[:MAX_REASONS]:
        rows = groups[status, kind]
        own = [reasons[texts[row]] for row in rows[:MAX_LISTED]]
        pairs = zip(experiments_of(failed.iloc[rows[:MAX_LISTED]]), own, strict=True)
        listed = [f"{x}: {_one_line(why)}" if why != own[0] else str(x) for x, why in pairs]
        found.append(Failure(status, own[0], len(rows), listed))
    return found


def _one_line(reason: str) -> str:
    line = " ".join(reason.split())
    return line[:MAX_LINE_LENGTH] + "…" * (len(line) > MAX_LINE_LENGTH)
