"""All that the page shows of one kind of GPU, driver and runner."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from gemm_tuner.heuristic.model import Model
from gemm_tuner.problem.measurement import Status
from gemm_tuner.report.chart import Chart
from gemm_tuner.report.failures import Failure, failures
from gemm_tuner.report.heat_map import HeatMap, heat_maps
from gemm_tuner.report.next_steps import NextSteps
from gemm_tuner.report.plots import gain_profile, roofline
from gemm_tuner.report.timeline import Timeline
from gemm_tuner.report.tree_view import TreeView, tree_views
from gemm_tuner.results.gains import Gains
from gemm_tuner.results.ranking import Ranking, winners
from gemm_tuner.results.table import LAYER_COLUMNS, Results
from gemm_tuner.results.time_lost import geometric_mean

MAX_LAYERS = 3000  # in the table and the roofline; more would keep a browser busy for seconds


@dataclass(frozen=True)
class Section:
    results: Results
    gains: Gains
    next_steps: NextSteps
    layers: pd.DataFrame  # the winners with their gains, costliest first
    layers_tried: int
    timed: int  # experiments, like the next two
    checked: int
    unsupported: int
    spent_s: float
    charts: dict[str, Chart | None]
    heat_maps: list[HeatMap]
    trees: list[TreeView]
    quick_trees: bool  # fitted for the page alone
    failures: list[Failure]

    @property
    def table_rows(self) -> list[Any]:
        return self.layers.head(MAX_LAYERS).to_dict("records")

    @property
    def typical_speedup(self) -> float:
        return geometric_mean(self.layers["speedup"])


def section(
    ranking: Ranking,
    gains: Gains,
    model: Model,
    timeline: Timeline,
    next_steps: NextSteps,
    *,
    quick: bool,
) -> Section:
    results = ranking.results
    frame = results.frame
    baseline = gains.layers[["baseline_config", "baseline_us", "speedup", "beyond_noise"]]
    layers = winners(ranking).join(baseline)
    layers["total_us"] = layers["time_us"] * layers["count"]
    layers = layers.sort_values("total_us", ascending=False, kind="stable")
    is_timed = frame["status"] == Status.OK
    charts = {
        "profile": gain_profile(layers),
        "roofline": roofline(layers.head(MAX_LAYERS)) if len(layers) else None,
        "gain": None if results.raced else timeline.gain(frame, gains),  # by the search's times
        "drift": timeline.drift(),
    }
    return Section(
        results,
        gains,
        next_steps,
        layers,
        layers_tried=len(frame[LAYER_COLUMNS].drop_duplicates()),
        timed=int(is_timed.sum()),
        checked=int(frame["checked"][is_timed].sum()),
        unsupported=int((frame["status"] == Status.UNSUPPORTED).sum()),
        spent_s=timeline.spent_s,
        charts=charts,
        heat_maps=heat_maps(frame),
        trees=tree_views(model),
        quick_trees=quick,
        failures=failures(frame),
    )
