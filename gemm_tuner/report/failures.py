"""The experiments without a time, grouped by what went wrong."""

import re
from typing import NamedTuple

import pandas as pd

from gemm_tuner.problem.measurement import Status
from gemm_tuner.results.table import experiments_of

MAX_REASONS = 50
MAX_REASON_LENGTH = 1500  # a build log can run to megabytes
_FIGURES = re.compile(r"(?<![\w-])\d[\d.]*")  # a negative number is an OpenCL error code


class Failure(NamedTuple):
    status: str
    reason: str
    experiments: int
    example: str


def failures(frame: pd.DataFrame) -> list[Failure]:
    """Real failures come before `unsupported`, and the most frequent first."""
    failed = frame[frame["status"] != Status.OK]
    # Reasons that differ only in their figures, such as where a result was wrong, are one.
    kinds = {text: _FIGURES.sub("", text[:MAX_REASON_LENGTH]) for text in failed["reason"].unique()}
    groups = failed.assign(kind=failed["reason"].map(kinds)).groupby(["status", "kind"])
    firsts = groups.head(1).assign(experiments=groups["status"].transform("size"))
    firsts = firsts.assign(refused=firsts["status"] == Status.UNSUPPORTED)
    firsts = firsts.sort_values(["refused", "experiments"], ascending=[True, False])
    firsts = firsts.head(MAX_REASONS)
    reasons = (reason[:MAX_REASON_LENGTH] for reason in firsts["reason"])
    examples = map(str, experiments_of(firsts))
    return list(map(Failure, firsts["status"], reasons, firsts["experiments"], examples))
