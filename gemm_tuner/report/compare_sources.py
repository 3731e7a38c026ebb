"""Two sets of measurements side by side: our kernels and ACL's, or two drivers."""

from typing import Literal

import numpy as np
import pandas as pd

from gemm_tuner.heuristic.evidence import Evidence, evidence_of
from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.problem.measurement import Status
from gemm_tuner.report.comparison import (
    ACROSS,
    TIME_COLUMNS,
    Change,
    Comparison,
    geometric_mean,
    with_changes,
)
from gemm_tuner.results.table import LAYER_COLUMNS, Results

MIN_RANKED = 3  # two configs always correlate by +1 or -1
CPU_NOISE = 0.1  # a CPU has other work, so its runs differ far more than one run's samples do


def compare_sources(a: Results, b: Results, tolerance: float) -> Comparison:
    rows_a, rows_b = _rows(a, "A"), _rows(b, "B")
    pairs = _side_by_side(rows_a, rows_b, [*LAYER_COLUMNS, "config"], "inner")
    shapes = _side_by_side(rows_a[rows_a["best"]], rows_b[rows_b["best"]], LAYER_COLUMNS, "outer")
    shapes["failed_b"] = shapes["layer_b"].notna() & shapes["time_us_b"].isna()
    shapes = with_changes(shapes, tolerance)
    for side in "ab":
        shapes.loc[shapes[f"time_us_{side}"].isna(), f"config_{side}"] = None
    if (shapes["change"] == Change.UNKNOWN).all():
        allowed = "a shape and data type that both have timed"
        raise InputError(expected("A and B", allowed, "none"))

    # A single launch at the untuned local size does not compare with a full measurement.
    alike = pairs[pairs["screening_a"] == pairs["screening_b"]]
    alike = with_changes(alike, tolerance)
    changed = alike[~alike["change"].isin([Change.SAME, Change.UNKNOWN])]

    timed = pairs.dropna(subset=["time_us_a", "time_us_b"])
    lost = {
        str(strategy): _slowdowns(rows, rows_b[rows_b["strategy"] == strategy])
        for strategy, rows in timed.groupby("strategy_a")
    }
    if len(contenders := timed[timed["contends_a"] & timed["contends_b"]]):
        lost[ACROSS] = _slowdowns(contenders, rows_b[rows_b["contends"]])
    correlations = _rank_correlations(alike.dropna(subset=["time_us_a", "time_us_b"]))
    shapes["rank_correlation"] = shapes["layer_a"].map(correlations).round(4)
    shapes["lost"] = (shapes["layer_b"].map(lost.get(ACROSS, {})) - 1).round(4)
    shapes["common"] = shapes["layer_a"].map(timed["layer_a"].value_counts()).fillna(0).astype(int)
    log_speedups = pd.Series(np.log(alike["speedup"])).groupby(alike["layer_a"]).mean()
    shapes["common_speedup"] = np.exp(shapes["layer_a"].map(log_speedups)).round(4)
    agreement = ["common", "common_speedup", "rank_correlation", "lost"]
    columns = ["config_a", "config_b", *TIME_COLUMNS, *agreement]
    return Comparison(
        shapes[[*LAYER_COLUMNS, *columns]],
        tolerance,
        {name: geometric_mean(slowdowns) - 1 for name, slowdowns in lost.items()},
        float(correlations.median()),
        changed[[*LAYER_COLUMNS, "config", *TIME_COLUMNS, "best_a", "reason_b"]].reset_index(
            drop=True
        ),
    )


def _rows(results: Results, side: str) -> pd.DataFrame:
    if not results.frame["time_us"].notna().any():
        raise InputError(expected(side, "a source with times", "one where nothing ran"))
    rows = pd.concat(map(_evidence_rows, evidence_of(results)), ignore_index=True)
    rows["layer"] = rows.groupby(LAYER_COLUMNS).ngroup()
    # The error of a few samples is itself noisy, so no row counts as quieter than its peers.
    peers = rows.groupby(["layer", "screening"])["noise"].transform("median")
    noise = (
        rows["noise"].clip(lower=peers).clip(lower=0 if results.setup.device.is_gpu else CPU_NOISE)
    )
    # A layer on which nothing that ACL obeys ran, as in a native sweep, is judged by the rest.
    has_obeyed = rows.groupby("layer")["obeyed"].transform("any")
    contends = rows["obeyed"] | ~has_obeyed
    best = rows["time_us"][contends].fillna(np.inf).groupby(rows["layer"]).idxmin()
    return rows.assign(noise=noise, contends=contends, best=rows.index.isin(best))


def _evidence_rows(evidence: Evidence) -> pd.DataFrame:
    frame = evidence.frame
    return frame[[*LAYER_COLUMNS, "strategy", "time_us", "reason"]].assign(
        config=np.array(list(map(str, evidence.configs)), dtype=object)[evidence.config_of],
        noise=evidence.noise,
        obeyed=evidence.eligible,
        screening=evidence.is_screening,
        failed=evidence.failed & (frame["status"] != Status.UNSUPPORTED),
    )


def _side_by_side(
    a: pd.DataFrame, b: pd.DataFrame, keys: list[str], how: Literal["inner", "outer"]
) -> pd.DataFrame:
    return a.merge(b, how, on=keys, suffixes=("_a", "_b"))


def _slowdowns(timed: pd.DataFrame, rows_b: pd.DataFrame) -> "pd.Series[float]":
    """For each of B's layers, B's time for A's favourite over B's best time."""
    chosen = timed.loc[timed.groupby("layer_b")["time_us_a"].idxmin()].set_index("layer_b")
    return (chosen["time_us_b"] / rows_b.groupby("layer")["time_us"].min()).dropna()


def _rank_correlations(timed: pd.DataFrame) -> "pd.Series[float]":
    """Spearman's, for each of A's layers."""
    layer = timed["layer_a"]
    ranks = timed[["time_us_a", "time_us_b"]].groupby(layer).rank()
    centred = ranks - ranks.groupby(layer).transform("mean")
    covariance = centred.prod(axis=1).groupby(layer).sum()
    spread = (centred**2).groupby(layer).sum().prod(axis=1) ** 0.5
    return (covariance / spread)[layer.groupby(layer).size() >= MIN_RANKED].dropna()
