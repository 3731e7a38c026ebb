"""What a model keeps of the measurements themselves."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from gemm_tuner.heuristic.model import Contender, NearTies, Winner
from gemm_tuner.problem.geometry import Role, Size3
from gemm_tuner.problem.rules import invalid_reason
from gemm_tuner.results.evidence import Evidence

ARM_TOLERANCE_US = 10.0  # the default of Arm's GemmTuner.py


def winner_records(evidence: Evidence, chosen: dict[int, int]) -> Iterator[Winner]:
    columns = evidence.frame.iloc[list(chosen.values())][[f"{role}_lws" for role in Role]]
    for (number, row), texts in zip(chosen.items(), columns.to_numpy().tolist(), strict=True):
        layer = evidence.layers[number]
        sizes = {role: _local_size(text) for role, text in zip(Role, texts, strict=True) if text}
        time_us = round(float(evidence.time_us[row]), 4)
        yield Winner(layer.shape, evidence.config_at(row), time_us, layer.variant, sizes)


def near_ties(evidence: Evidence) -> Iterator[NearTies]:
    """Arm's tables know no variants, so a shape's most frequent layer speaks for it."""
    strategies = np.array([config.strategy.value for config in evidence.configs])
    is_valid = np.array([not invalid_reason(c, evidence.data_type) for c in evidence.configs])
    is_timed = ~np.isnan(evidence.time_us) & is_valid[evidence.config_of]
    reshape_us = np.nan_to_num(evidence.frame["reshape_lhs_us"].to_numpy(dtype=float))
    timed = (x for x in range(len(evidence.layers)) if is_timed[evidence.rows(x)].any())
    for shape, layers in groupby(timed, key=lambda layer: evidence.layers[layer].shape):
        rows = evidence.rows(max(layers, key=lambda layer: evidence.layers[layer].count))
        rows = rows[is_timed[rows]]
        rows = rows[np.argsort(evidence.time_us[rows], kind="stable")]
        times = evidence.time_us[rows]
        _, fastest, strategy_of = np.unique(
            strategies[evidence.config_of[rows]], return_index=True, return_inverse=True
        )
        rows = rows[times < times[fastest][strategy_of] + ARM_TOLERANCE_US]
        configs = map(evidence.configs.__getitem__, evidence.config_of[rows].tolist())
        kernel_us = np.maximum(evidence.time_us[rows] - reshape_us[rows], 0)
        parts = np.round([reshape_us[rows], kernel_us], 4).tolist()
        yield NearTies(shape, tuple(map(Contender, configs, *parts)))


def _local_size(text: str) -> Size3:
    x, y, z = map(int, text.split("x"))
    return x, y, z
