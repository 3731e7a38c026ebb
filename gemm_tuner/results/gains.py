"""How much faster the winners are than what the user would otherwise run."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gemm_tuner.acl.targets import GpuChoice
from gemm_tuner.acl.tuning_file import TuningFile
from gemm_tuner.problem.errors import InputError, TunerError
from gemm_tuner.problem.experiment import Config, Layer
from gemm_tuner.results.evidence import Evidence
from gemm_tuner.results.noise import STANDARD_ERRORS, beyond_noise
from gemm_tuner.results.promising import promising_configs
from gemm_tuner.results.ranking import Ranking, rank
from gemm_tuner.results.sources import Sources
from gemm_tuner.results.table import SHAPE_COLUMNS
from gemm_tuner.results.winners import Winners

COVERAGE = 0.9  # the best single config is among those timed on nearly the most layers


class Baseline(StrEnum):
    ACL_DEFAULTS = "ACL's defaults"
    OLD_FILE = "the old tuning file"
    BEST_SINGLE = "the best single config"


@dataclass(frozen=True, repr=False)
class Gains:
    """Speed-ups are the baseline's time over the winners', so 1 is no gain.

    `layers` has the rows of `winners`, in their order: m, n, k, b, data_type, variant, count,
    config, time_us, baseline_config, baseline_us, speedup and beyond_noise. The baseline's columns
    are empty where it was not measured as the winner was, and a speed-up within noise is 1.
    """

    baseline: Baseline
    layers: pd.DataFrame
    compared: int  # the layers behind the figures below, which are NaN if there are none
    time_us: float  # summed over those layers, each as often as the network runs it
    baseline_us: float
    speedup: float
    low: float  # the speed-up's 95% interval, from measurement noise
    high: float

    @property
    def beyond_noise(self) -> bool:
        return self.low > 1 or self.high < 1

    def __repr__(self) -> str:
        return f"<Gains: {self.speedup:.2f}× over {self.baseline} on {self.compared:,} layers>"


def gains(
    sources: Ranking | Sources,
    baseline: str | Path | None = None,
    *,
    target: str | None = None,
    acl_version: str | None = None,
) -> Gains:
    """The baseline is ACL's defaults where measured, else an old `.mlgo`, else the best single."""
    return gains_of(rank(sources), baseline, GpuChoice.parse(target, acl_version))


def gains_of(ranking: Ranking, baseline: str | Path | None, choice: GpuChoice) -> Gains:
    evidences = [each.evidence for each in ranking.by_type]
    if not evidences:
        raise TunerError("nothing was measured, so there is no gain to work out")
    kind = Baseline.ACL_DEFAULTS
    rows = [_default_rows(each) for each in evidences]
    if not _any_timed(evidences, rows):
        if baseline is None:
            kind, rows = Baseline.BEST_SINGLE, [best_single_rows(each) for each in evidences]
        else:
            kind = Baseline.OLD_FILE
            file = TuningFile(baseline)
            gpu = file.gpu_for(ranking.results.setup.device, choice)
            rows = [each.find_each(file.leaves(each.layers, gpu)) for each in evidences]
            if not _any_timed(evidences, rows):
                raise InputError(
                    f"{baseline}: expected a file that chooses a measured config for some layer; "
                    "it chooses none (is --target right?)"
                )
    layers = pd.concat(map(_compare, ranking.by_type, rows), ignore_index=True)
    return _overall(kind, layers)


def untimed_defaults(ranking: Ranking) -> dict[Layer, str]:
    """The layers whose default config was tried but has no usable time, each with the reason."""
    reasons = {}
    for evidence, *_ in ranking.by_type:
        frame, layers = evidence.frame, evidence.layers
        for layer, row in zip(layers, _default_rows(evidence).tolist(), strict=True):
            if row >= 0 and np.isnan(evidence.time_us[row]):
                reasons[layer] = frame["reason"].iloc[row] or frame["caveat"].iloc[row]
    return reasons


def best_single_rows(evidence: Evidence) -> NDArray[np.intp]:
    """Each layer's row of the one leaf with the least total time; -1 where it was not measured."""
    configs, rows = promising_configs(evidence)
    times = evidence.times_at(rows) * np.array([[layer.count] for layer in evidence.layers])
    if not configs:
        return np.full(len(evidence.layers), -1)
    is_timed = ~np.isnan(times)
    least = np.fmin.reduce(times, axis=1, keepdims=True)
    slowdown = np.nansum(times, axis=0) / np.where(is_timed, least, 0).sum(axis=0)
    # A single launch is not set against a tuned winner, so it counts only for want of better.
    coverage = (is_timed * np.where(evidence.is_screening[rows], 1e-6, 1)).sum(axis=0)
    return rows[:, np.where(coverage >= COVERAGE * coverage.max(), slowdown, np.inf).argmin()]


def _default_rows(evidence: Evidence) -> NDArray[np.intp]:
    return evidence.find_each(layer.default_config for layer in evidence.layers)


def _any_timed(evidences: list[Evidence], rows: list[NDArray[np.intp]]) -> bool:
    return any(np.isfinite(e.times_at(r)).any() for e, r in zip(evidences, rows, strict=True))


def _compare(winners: Winners, baseline_rows: NDArray[np.intp]) -> pd.DataFrame:
    evidence, _, chosen = winners
    rows = np.array(list(chosen.values()), dtype=np.intp)
    rivals = baseline_rows[list(chosen)]
    # One launch at one local size, set against a tuned winner, would overstate the gain.
    is_rougher = evidence.is_screening[rivals] > evidence.is_screening[rows]
    # A generic build can be a quarter off the time of ACL's exact one.
    builds = evidence.frame["build"].to_numpy()
    rivals = np.where(is_rougher | (builds[rivals] != builds[rows]), -1, rivals)
    rival_us = evidence.times_at(rivals)
    ratio = rival_us / evidence.time_us[rows]
    is_real = beyond_noise(ratio, evidence.noise[rows], evidence.noise[rivals])
    rival_configs: list[Config | None] = [
        evidence.config_at(row) if row >= 0 else None for row in rivals.tolist()
    ]
    return evidence.frame.iloc[rows][[*SHAPE_COLUMNS, "data_type", "variant", "count"]].assign(
        config=pd.array([evidence.config_at(row) for row in rows.tolist()], dtype=object),
        time_us=evidence.time_us[rows],
        baseline_config=pd.array(rival_configs, dtype=object),
        baseline_us=rival_us,
        speedup=np.where(is_real | np.isnan(ratio), ratio, 1.0),
        beyond_noise=is_real,
        # A row compared with itself has no error.
        error_us=evidence.time_us[rows] * evidence.noise[rows] * (rows != rivals),
        baseline_error_us=rival_us * evidence.noise[rivals] * (rows != rivals),
    )


def _overall(kind: Baseline, layers: pd.DataFrame) -> Gains:
    compared = layers.dropna(subset="baseline_us")
    layers = layers.drop(columns=["error_us", "baseline_error_us"])
    if compared.empty:
        return Gains(kind, layers, 0, np.nan, np.nan, np.nan, np.nan, np.nan)
    count = compared["count"].to_numpy()
    time_us = float(count @ compared["time_us"].to_numpy())
    baseline_us = float(count @ compared["baseline_us"].to_numpy())
    # The least of many noisy times is too low, so a gain within noise counts as none.
    speedup = baseline_us / float(
        count @ (compared["baseline_us"] / compared["speedup"]).to_numpy()
    )
    error = np.hypot(
        np.linalg.norm(count * compared["error_us"].to_numpy()) / time_us,
        np.linalg.norm(count * compared["baseline_error_us"].to_numpy()) / baseline_us,
    )
    spread = float(np.exp(STANDARD_ERRORS * error))
    return Gains(
        kind,
        layers,
        len(compared),
        time_us,
        baseline_us,
        speedup,
        speedup / spread,
        speedup * spread,
    )
