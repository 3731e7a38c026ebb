"""Two sets of measurements side by side: our kernels and ACL's, or two drivers."""

from typing import Literal

import numpy as np
import pandas as pd

from gemm_tuner.problem.errors import InputError, expected
from gemm_tuner.report.comparison import (
    ACROSS,
    CHANGE_COLUMNS,
    Change,
    Comparison,
    errors_to_exceed,
    with_changes,
)
from gemm_tuner.results.noise import noise_between_runs
from gemm_tuner.results.ranking import rank
from gemm_tuner.results.table import LAYER_COLUMNS, Results
from gemm_tuner.results.time_lost import time_lost
from gemm_tuner.results.winners import Winners

MIN_RANKED = 3  # two configs always correlate by +1 or -1
TAIL_MARGIN = 1.5  # by chance, one tail is longer than the other
MAX_SCATTER = 6.0  # keeps real changes in both directions from passing as noise


def compare_sources(a: Results, b: Results, tolerance: float) -> Comparison:
    if not a.frame["time_us"].notna().any():
        raise InputError(expected("A", "a source with times", "one where nothing ran"))
    rows_a, rows_b = _rows(a), _rows(b)
    pairs = _side_by_side(rows_a, rows_b, [*LAYER_COLUMNS, "config"], "inner")
    pairs["log_speedup"] = np.log(pairs["time_us_a"] / pairs["time_us_b"])
    # A single launch at the untuned local size does not compare with a full measurement.
    alike = pairs[pairs["screening_a"] == pairs["screening_b"]]
    ranked = alike.dropna(subset="log_speedup")
    # Other kernels differ both ways for real.
    scatter = _scatter(ranked) if a.setup.runner == b.setup.runner else 1.0

    shapes = _side_by_side(rows_a[rows_a["best"]], rows_b[rows_b["best"]], LAYER_COLUMNS, "outer")
    shapes = _judged(shapes, ranked, scatter, tolerance)
    if (shapes["change"] == Change.UNKNOWN).all():
        raise InputError(expected("A and B", "a shape and data type that both have timed", "none"))
    alike = with_changes(_noisier(alike, scatter), tolerance)
    changed = alike[~alike["change"].isin([Change.SAME, Change.UNKNOWN])]

    timed = pairs.dropna(subset="log_speedup")
    slowdowns = _slowdowns_by_strategy(timed, rows_b)
    correlations, layer = _rank_correlations(ranked), shapes["layer_a"]
    agreement = {
        "common": layer.map(timed["layer_a"].value_counts()).fillna(0).astype(int),
        "common_speedup": np.exp(layer.map(ranked.groupby("layer_a")["log_speedup"].mean())),
        "rank_correlation": layer.map(correlations),
        "lost": shapes["layer_b"].map(slowdowns.get(ACROSS, {})) - 1,
    }
    shapes = shapes[[*LAYER_COLUMNS, "config_a", "config_b", *CHANGE_COLUMNS]]
    changed = changed[[*LAYER_COLUMNS, "config", *CHANGE_COLUMNS, "best_a", "reason_b"]]
    return Comparison(
        shapes.assign(**agreement),
        tolerance,
        {name: time_lost(ratios) for name, ratios in slowdowns.items()},
        float(correlations.median()),
        changed.reset_index(drop=True),
        scatter,
    )


def _scatter(ranked: pd.DataFrame) -> float:
    """How much wider the noise between two runs is than their samples say.

    Samples miss what lasts for a whole experiment, such as an unlucky local-size search. Such noise
    moves times both ways, whereas a regression moves them one way, so the shorter tail is its size.
    """
    usual = ranked.groupby("layer_a")["log_speedup"].transform("median")
    errors = (ranked["log_speedup"] - usual) / np.hypot(ranked["noise_a"], ranked["noise_b"])
    shorter_tail = min(errors.max(), -errors.min()) if len(errors) else 0
    return float(
        np.clip(TAIL_MARGIN * shorter_tail / errors_to_exceed(len(errors)), 1, MAX_SCATTER)
    )


def _noisier(pairs: pd.DataFrame, factor: "float | pd.Series[float]") -> pd.DataFrame:
    return pairs.assign(noise_a=pairs["noise_a"] * factor, noise_b=pairs["noise_b"] * factor)


def _judged(
    shapes: pd.DataFrame, ranked: pd.DataFrame, scatter: float, tolerance: float
) -> pd.DataFrame:
    """A best time has changed if it stands out alone, or if the shape's configs moved with it."""
    shapes = shapes.assign(failed_b=shapes["layer_b"].notna() & shapes["time_us_b"].isna())
    for side in "ab":
        shapes.loc[shapes[f"time_us_{side}"].isna(), f"config_{side}"] = None
    by_layer = ranked.groupby("layer_a")
    usual = by_layer[["log_speedup", "noise_a", "noise_b"]].median()
    usual = usual.assign(time_us_a=np.exp(usual["log_speedup"]), time_us_b=1.0, failed_b=False)
    together = with_changes(_noisier(usual, scatter / by_layer.size() ** 0.5), tolerance)["change"]
    without_noise = with_changes(_noisier(shapes, 0), tolerance)["change"]
    is_backed = without_noise == shapes["layer_a"].map(together)
    return with_changes(_noisier(shapes, scatter * ~is_backed), tolerance)


def _slowdowns_by_strategy(
    timed: pd.DataFrame, rows_b: pd.DataFrame
) -> "dict[str, pd.Series[float]]":
    slowdowns = {
        str(strategy): _slowdowns(rows, rows_b[rows_b["strategy"] == strategy])
        for strategy, rows in timed.groupby("strategy_a")
    }
    if len(contenders := timed[timed["contends_a"] & timed["contends_b"]]):
        slowdowns[ACROSS] = _slowdowns(contenders, rows_b[rows_b["contends"]])
    return slowdowns


def _rows(results: Results) -> pd.DataFrame:
    rows = pd.concat(map(_evidence_rows, rank(results).by_type), ignore_index=True)
    rows["layer"] = layer = rows.groupby(LAYER_COLUMNS).ngroup()
    noise = noise_between_runs(rows["noise"], 2 * layer + rows["screening"], results.setup.device)
    # A layer on which nothing that ACL obeys ran, as in a native sweep, is judged by the rest.
    contends = rows["obeyed"] | ~rows["obeyed"].groupby(layer).transform("any")
    cost = rows["time_us"].mask(rows["wins"], 0).fillna(np.inf)
    best = cost[contends].groupby(layer).idxmin()
    return rows.assign(noise=noise, contends=contends, best=rows.index.isin(best))


def _evidence_rows(winners: Winners) -> pd.DataFrame:
    evidence = winners.evidence
    return evidence.frame[[*LAYER_COLUMNS, "strategy", "time_us", "reason"]].assign(
        config=np.array(list(map(str, evidence.configs)), dtype=object)[evidence.config_of],
        noise=evidence.noise,
        obeyed=evidence.eligible,
        screening=evidence.is_screening,
        failed=evidence.broke,
        wins=evidence.frame.index.isin(winners.rows.values()),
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
