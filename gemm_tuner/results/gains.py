"""How much faster the tuning file makes the GEMMs than ACL's own choices do."""

from collections import Counter, defaultdict
from collections.abc import Container
from dataclasses import dataclass
from enum import StrEnum
from math import isnan
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gemm_tuner.acl.targets import GpuChoice
from gemm_tuner.acl.tuning_file import TuningFile
from gemm_tuner.problem.errors import InputError, TunerError
from gemm_tuner.problem.experiment import Layer, layer_key
from gemm_tuner.results.ranking import Ranking, rank
from gemm_tuner.results.sources import Sources
from gemm_tuner.results.standings import Duel, Standing, duels
from gemm_tuner.results.table import LAYER_COLUMNS
from gemm_tuner.results.winners import Winners

_CONFIDENCE = 0.95


class Baseline(StrEnum):
    ACL_DEFAULTS = "ACL's defaults"
    OLD_FILE = "the old tuning file"


@dataclass(frozen=True, repr=False)
class Gain:
    """A speed-up is the baseline's time over the file's, so 1 is no gain."""

    layer_count: int  # measured or not
    compared: int  # those behind the figures below, which are NaN if there are none
    time_us: float  # summed over those layers, each as often as the network runs it
    baseline_us: float
    speedup: float
    low: float  # the 95% interval; NaN unless the winners were timed afresh, as `tune` does
    high: float

    @property
    def is_partial(self) -> bool:
        return 0 < self.compared < self.layer_count

    @property
    def beyond_noise(self) -> bool:
        return self.speedup > 1 if isnan(self.low) else self.low > 1

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.speedup:.2f}× on {self.compared:,} layers>"


@dataclass(frozen=True, repr=False)
class Gains(Gain):
    """The gain of all layers together, with each network's and each layer's.

    `layers` has the rows of `winners`, in their order: m, n, k, b, data_type, variant, count,
    config, time_us, baseline_config, baseline_us, speedup, beyond_noise and standing. The
    baseline's columns are empty where it was not measured as the winner was. A speed-up within
    noise is 1.
    """

    baseline: Baseline
    layers: pd.DataFrame
    networks: dict[str, Gain]  # empty unless the layers name several


def gains(
    sources: Ranking | Sources,
    baseline: str | Path | None = None,
    *,
    target: str | None = None,
    acl_version: str | None = None,
) -> Gains:
    """Over ACL's own choices, or with `baseline` over what that `.mlgo` file makes ACL run."""
    return gains_of(rank(sources, GpuChoice.parse(target, acl_version)), baseline)


def gains_of(
    ranking: Ranking, old_file: str | Path | None = None, withheld: Container[object] = ()
) -> Gains:
    """`withheld` has the keys of layers whose winner the exported file could not give them."""
    if not ranking.by_type:
        raise TunerError("nothing was measured, so there is no gain to work out")
    file = TuningFile(old_file) if old_file else None
    rivals = [_baseline_rows(ranking, winners, file) for winners in ranking.by_type]
    frames, keys, every = [], list[object](), []
    for winners, rows in zip(ranking.by_type, rivals, strict=True):
        own = []
        for duel in duels(winners, rows, ranking.results.proofs):
            keys.append(key := layer_key(winners.evidence.layers[duel.layer]))
            own.append(duel._replace(standing=Standing.WITHHELD) if key in withheld else duel)
        every += own
        frames.append(_layer_rows(winners, own))
    layers = pd.concat(frames, ignore_index=True)
    if file and layers["baseline_us"].isna().all():
        raise InputError(
            f"{old_file}: expected a file that chooses a measured config for some layer; "
            "it chooses none (is --target right?)"
        )
    counts: dict[str, Counter[object]] = defaultdict(Counter)
    for layer in ranking.results.layers:
        counts[layer.network][layer_key(layer)] += layer.count
    networks = {
        name: _total(every, [own[key] for key in keys], len(own)) for name, own in counts.items()
    }
    return Gains(
        **vars(_total(every, layers["count"].tolist(), len(set(keys).union(*counts.values())))),
        baseline=Baseline.OLD_FILE if file else Baseline.ACL_DEFAULTS,
        layers=layers,
        networks=networks if len(networks) > 1 else {},
    )


def untimed_defaults(ranking: Ranking) -> dict[Layer, str]:
    """The layers for which ACL's choice was tried but has no usable time, each with the reason."""
    reasons = {}
    for evidence, *_ in ranking.by_type:
        frame = evidence.frame
        for layer, row in zip(evidence.layers, evidence.default_rows.tolist(), strict=True):
            if row >= 0 and np.isnan(evidence.time_us[row]):
                reasons[layer] = frame["reason"].iloc[row] or frame["caveat"].iloc[row]
    return reasons


def _baseline_rows(ranking: Ranking, winners: Winners, file: TuningFile | None) -> NDArray[np.intp]:
    evidence = winners.evidence
    if file is None:
        return evidence.default_rows
    named = ranking.gpu.target if ranking.gpu.target in file.targets else None
    gpu = file.gpu_for(ranking.results.setup.device, GpuChoice(named, ranking.gpu.version))
    leaves = file.leaves(evidence.layers, gpu)
    is_left_to_acl = [leaf is None for leaf in leaves]
    return np.where(is_left_to_acl, evidence.default_rows, evidence.find_each(leaves))


def _layer_rows(winners: Winners, own: list[Duel]) -> pd.DataFrame:
    evidence = winners.evidence
    rivals = [evidence.config_at(duel.rival) if duel.rival >= 0 else None for duel in own]
    return evidence.frame.iloc[[duel.row for duel in own]][[*LAYER_COLUMNS, "count"]].assign(
        config=pd.array([evidence.config_at(duel.row) for duel in own], dtype=object),
        time_us=np.array([duel.time_us for duel in own]),
        baseline_config=pd.array(rivals, dtype=object),
        baseline_us=np.array([duel.baseline_us for duel in own]),
        speedup=np.array([duel.baseline_us / _time_in_file_us(duel) for duel in own]),
        beyond_noise=np.array([duel.standing is Standing.FASTER for duel in own], bool),
        standing=pd.array([duel.standing for duel in own], dtype=object),
    )


def _time_in_file_us(duel: Duel) -> float:
    return duel.time_us if duel.standing is Standing.FASTER else duel.baseline_us


def _total(every: list[Duel], counts: list[int], layer_count: int) -> Gain:
    pairs = [(x, count) for x, count in zip(every, counts, strict=True) if count and x.rival >= 0]
    if not pairs:
        return Gain(layer_count, 0, np.nan, np.nan, np.nan, np.nan, np.nan)
    time_us = sum(count * _time_in_file_us(duel) for duel, count in pairs)
    baseline_us = sum(count * duel.baseline_us for duel, count in pairs)
    speedup = baseline_us / time_us
    faster = [(duel, count) for duel, count in pairs if duel.standing is Standing.FASTER]
    # A layer's error moves the total by its share of the old time or of the new, whichever is more.
    shares = [n * max(x.time_us / time_us, x.baseline_us / baseline_us) for x, n in faster]
    spread = _spread([duel for duel, _ in faster], np.array(shares))
    low, high = speedup / spread, speedup * spread
    return Gain(layer_count, len(pairs), time_us, baseline_us, speedup, low, high)


def _spread(faster: list[Duel], shares: NDArray[np.float64]) -> float:
    """The factor, either way, that holds the true speed-up. NaN without a proof of every layer.

    A proof runs in a new context, so its shift from the finals is a sample of how two runs differ:
    for each layer, and for all of them together.
    """
    errors, shifts = np.array([(duel.error, duel.shift) for duel in faster]).reshape(-1, 2).T
    if not faster or np.isnan(errors).any():
        return np.nan
    from scipy.special import stdtrit

    variance = max(shares**2 @ np.maximum(errors**2, shifts**2 / 2), (shares @ shifts) ** 2 / 2)
    layers_that_count = shares.sum() ** 2 / (shares @ shares)
    quantile = stdtrit(layers_that_count + 1, (1 + _CONFIDENCE) / 2)
    return float(np.exp(quantile * np.sqrt(variance)))
