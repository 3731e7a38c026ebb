"""What the journals tell of how a run went, beside its times."""

from dataclasses import dataclass, field
from typing import Self

from msgspec.structs import astuple

from gemm_tuner.inputs.models.reach import Reach
from gemm_tuner.journal.effort import Effort
from gemm_tuner.journal.reading import Journal
from gemm_tuner.problem.experiment import layer_key
from gemm_tuner.results.verification import Verification


@dataclass(frozen=True)
class Course:
    effort: Effort | None = None  # of the last `tune`, like the next two
    reach: tuple[Reach, ...] = ()
    rejection: Verification | None = None  # the runs of the program that kept the files unwritten
    refusals: dict[object, str] = field(default_factory=dict)  # why it could not tune a layer key
    drifted: int = 0  # measurements during which the device changed speed

    @classmethod
    def of(cls, journal: Journal, runs: set[int]) -> Self:
        end, searches = journal.last_end, journal.searches
        groups = (group for line in searches for group in line.refused.items())
        return cls(
            journal.effort,
            searches[-1].reach if searches else (),
            Verification(*astuple(end.runs)) if end and not end.is_written else None,
            {layer_key(layer): reason for reason, layers in groups for layer in layers},
            sum(each.count for each in journal.drifts if each.run in runs),
        )

    def then(self, later: "Course") -> "Course":
        last = later if later.effort else self
        refusals, drifted = self.refusals | later.refusals, self.drifted + later.drifted
        return Course(last.effort, last.reach, last.rejection, refusals, drifted)
