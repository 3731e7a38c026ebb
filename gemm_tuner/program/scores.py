"""The times that layers took inside the program, and how far they can be trusted."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from math import exp, hypot, log, sqrt
from statistics import fmean, median
from typing import NamedTuple

from gemm_tuner.acl.launches.layers import Look
from gemm_tuner.acl.launches.times import Inference, KernelTime
from gemm_tuner.problem.experiment import Config
from gemm_tuner.problem.measurement import DRIVER_LWS
from gemm_tuner.program.lineup import Field, Lineup, Pick
from gemm_tuner.results.noise import LEAST_NOISE

ASSUMED_NOISE = 0.01  # between runs, until some have been repeated
_MEDIAN_GAP = 0.954  # between two samples of a normal distribution, in its standard deviations
# The other kernels show when a run was at another speed, as on a hot phone. A smaller change is
# their own noise, which would only spread to the GEMMs.
_LEVEL_CHANGE, _FEWEST_OTHERS = 0.08, 3


class TimeEstimate(NamedTuple):
    """Of all the launches in one inference."""

    time_us: float
    error_us: float

    def bound_us(self, errors: float) -> float:
        return self.time_us + errors * self.error_us

    @classmethod
    def total(cls, scores: Iterable["TimeEstimate"]) -> "TimeEstimate":
        times, errors = zip(*scores, strict=True)
        return cls(sum(times), hypot(*errors))


class Scores:
    def __init__(self, field: Field) -> None:
        self._field = field
        self._runs: dict[tuple[int, Config], dict[Pick, list[TimeEstimate]]] = defaultdict(dict)
        self._first: Inference | None = None
        self._noise = ASSUMED_NOISE
        # A short kernel's time changes with the speed of the one before it. So the run with no
        # finalists speaks for ACL's picks only until they have run among the others' finalists.
        self._stand_ins: set[tuple[int, Pick]] = set()
        self.tried: set[tuple[int, Pick]] = set()

    def note(self, lineup: Lineup, inference: Inference) -> set[int]:
        """Returns the layers that were launched as planned. Only those get a time."""
        first = self._first = self._first or inference
        gemms, level, as_planned = inference.gemms(), _level(inference, first), set()
        is_whole = len(gemms) == len(first.gemms())
        for number, pick in (self._field.acls | lineup).items():
            self.tried.add((number, pick))
            layer, places, _ = self._field.launched[number]
            own = [gemms[place] for place in places] if is_whole else []
            if own and all(
                _is_launch_of(x, Look.of(layer.run_with(pick.config)), pick) for x in own
            ):
                as_planned.add(number)
                score = TimeEstimate.total(
                    TimeEstimate(x.time_us / level, x.error_us / level) for x in own
                )
                runs = self._runs[number, pick.config]
                if not lineup:
                    self._stand_ins.add((number, pick))
                elif (number, pick) in self._stand_ins:
                    self._stand_ins.remove((number, pick))
                    del runs[pick]
                runs.setdefault(pick, []).append(score)
        if len(gaps := list(self._gaps())) >= len(self._field.layers):
            self._noise = max(median(gaps) / _MEDIAN_GAP, LEAST_NOISE)
        return as_planned

    def forget(self, number: int, config: Config) -> None:
        self._runs.pop((number, config), None)

    def of(self, number: int, config: Config) -> dict[Pick, TimeEstimate]:
        """At each local size that has run."""
        runs = self._runs.get((number, config), {})
        return {pick: self._pooled(scores) for pick, scores in runs.items()}

    def _pooled(self, scores: list[TimeEstimate]) -> TimeEstimate:
        times, errors = zip(*scores, strict=True)
        time_us = median(times)
        spread_us = fmean(abs(each - time_us) for each in times)
        error_us = max(hypot(median(errors), self._noise * time_us), spread_us)
        return TimeEstimate(time_us, error_us / sqrt(len(scores)))

    def _gaps(self) -> Iterator[float]:
        for scores in (each for runs in self._runs.values() for each in runs.values()):
            yield from (abs(_log_ratio(a.time_us, b.time_us)) for a, b in pairwise(scores))


def _is_launch_of(kernel: KernelTime, look: Look, pick: Pick) -> bool:
    return Look.seen(kernel.label) == look and kernel.label.lws in (pick.lws, DRIVER_LWS)


def _level(inference: Inference, first: Inference) -> float:
    others = inference.others(), first.others()
    if len(others[0]) != len(others[1]) or len(others[0]) < _FEWEST_OTHERS:
        return 1.0
    level = _log_ratio(*(sum(each.time_us for each in kernels) for kernels in others))
    return exp(level) if abs(level) > _LEVEL_CHANGE else 1.0


def _log_ratio(a_us: float, b_us: float) -> float:
    return log((a_us + 1e-3) / (b_us + 1e-3))
