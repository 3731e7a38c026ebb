"""How each winner stands against its baseline, which decides whether a tuning file claims it."""

from collections.abc import Iterator
from enum import StrEnum
from math import nan
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemm_tuner.results.noise import LEAST_NOISE
from gemm_tuner.results.proofs import Proofs
from gemm_tuner.results.repeats import undisturbed
from gemm_tuner.results.winners import Winners, is_comparable


class Standing(StrEnum):
    FASTER = "faster than the baseline"
    NO_FASTER = "no faster than the baseline"
    SETTLED = "the best of a finished search, with no baseline"
    WITHHELD = "no tuning file can give it its winner"
    UNSETTLED = "its search did not finish, and there is no baseline"

    @property
    def is_claimed(self) -> bool:
        return self in (Standing.FASTER, Standing.SETTLED)


class Duel(NamedTuple):
    """One layer's winner and baseline. The times are the program's or the proof's, if any."""

    layer: int
    row: int
    rival: int  # -1 where the baseline has no time that compares
    standing: Standing
    time_us: float
    baseline_us: float = nan
    error: float = nan  # the standard error of the proof's log ratio
    shift: float = nan  # that log ratio, less the one by which the winner was chosen


def duels(winners: Winners, baseline_rows: NDArray[np.intp], proofs: Proofs) -> Iterator[Duel]:
    evidence = winners.evidence
    is_settled = evidence.frame["settled"].to_numpy()
    for layer, row in winners.rows.items():
        rival, time_us = int(baseline_rows[layer]), float(evidence.time_us[row])
        if (raced := evidence.raced.get(layer)) and rival == evidence.default_rows[layer]:
            standing = Standing.NO_FASTER if row == rival else Standing.FASTER
            yield Duel(layer, row, rival, standing, raced.time_us, raced.baseline_us)
            continue
        if np.isnan(evidence.times_at(np.array(rival))) or not is_comparable(evidence, row, rival):
            standing = Standing.SETTLED if is_settled[row] else Standing.UNSETTLED
            yield Duel(layer, row, -1, standing, time_us)
            continue
        standing = Standing.FASTER if evidence.beats(row, rival) else Standing.NO_FASTER
        duel = Duel(layer, row, rival, standing, time_us, float(evidence.time_us[rival]))
        experiments = (evidence.layers[layer].run_with(evidence.config_at(x)) for x in (row, rival))
        yield _proven(duel, *(proofs.get(each, []) for each in experiments))


def _proven(duel: Duel, own_us: list[float], rival_us: list[float]) -> Duel:
    logs = [np.log(undisturbed(times)).tolist() for times in (own_us, rival_us) if times]
    if duel.standing is not Standing.FASTER or len(logs) < 2 or min(map(len, logs)) < 2:
        return duel
    time_us, baseline_us = np.exp([fmean(each) for each in logs]).tolist()
    errors = (max(stdev(each), LEAST_NOISE) / len(each) ** 0.5 for each in logs)
    return duel._replace(
        standing=Standing.FASTER if time_us < baseline_us else Standing.NO_FASTER,
        time_us=time_us,
        baseline_us=baseline_us,
        error=float(np.hypot(*errors)),
        shift=float(np.log(baseline_us / time_us * duel.time_us / duel.baseline_us)),
    )
