"""All that the page shows of one kind of GPU, driver and runner."""

from dataclasses import dataclass

import pandas as pd

from gemm_tuner.heuristic.model import Model
from gemm_tuner.problem.measurement import Status
from gemm_tuner.report.chart import Chart
from gemm_tuner.report.failures import Failure, failures
from gemm_tuner.report.header import Header, header
from gemm_tuner.report.heat_map import HeatMap, heat_maps
from gemm_tuner.report.instructions import Instructions, instructions
from gemm_tuner.report.origin import SectionOrigin
from gemm_tuner.report.plots import gain_profile, roofline
from gemm_tuner.report.shape_rows import shape_rows
from gemm_tuner.report.shapes_table import MAX_ROWS, ShapesTable, shapes_table
from gemm_tuner.report.timeline import Timeline
from gemm_tuner.report.tree_view import TreeView, tree_views
from gemm_tuner.report.verdict import Verdict


@dataclass(frozen=True)
class Section:
    verdict: Verdict
    header: Header
    instructions: Instructions
    checks: str
    table: ShapesTable
    charts: list[Chart]
    heat_maps: list[HeatMap]
    trees: list[TreeView]
    failures: list[Failure]
    notes: tuple[str, ...]


def section(verdict: Verdict, model: Model, timeline: Timeline, origin: SectionOrigin) -> Section:
    results, rows = verdict.ranking.results, shape_rows(verdict)
    frame = results.frame
    charts = (
        gain_profile(rows) if verdict.figure else None,
        timeline.gain(frame, verdict.gains) if verdict.total else None,
        roofline(rows[:MAX_ROWS]),
        timeline.drift(),
    )
    ran_as = [f"The program ran as: {verdict.program.command}"] if verdict.program else []
    return Section(
        verdict,
        header(verdict, origin.sources, timeline),
        instructions(verdict, origin),
        checks=_checks(frame),
        table=shapes_table(rows, bool(verdict.unfinished)),
        charts=list(filter(None, charts)),
        heat_maps=heat_maps(verdict.ranking),
        trees=tree_views(model),
        failures=failures(frame),
        notes=(*results.notes, *ran_as),
    )


def _checks(frame: pd.DataFrame) -> str:
    are_checked = frame["checked"].to_numpy()[frame["status"] == Status.OK]
    if not (checked := int(are_checked.sum())):
        return "No kernel's output is known to have been checked"
    return f"{checked:,} of {len(are_checked):,} timed outputs were checked and found right"
