"""The charts that need only each layer's winner and baseline."""

import numpy as np
import pandas as pd

from gemm_tuner.problem.experiment import DataType
from gemm_tuner.problem.roofline import Work
from gemm_tuner.report.chart import Axis, Chart, Series, thinned
from gemm_tuner.report.formats import shape_name
from gemm_tuner.results.table import SHAPE_COLUMNS


def gain_profile(layers: pd.DataFrame) -> Chart | None:
    """Every shape's speed-up, largest first."""
    speedups = np.sort(layers["speedup"].dropna().to_numpy())[::-1]
    if len(speedups) < 2 or (speedups == 1).all():
        return None
    speedups = speedups[thinned(len(speedups))]
    steps = np.repeat(np.linspace(0, 100, len(speedups) + 1), 2)[1:-1]
    y = Axis("Speed-up of each shape", min(1, speedups[-1]), max(1.05, speedups[0]), unit="×")
    return Chart(
        Axis("share of the shapes, largest gain first", 0, 100, unit="%"),
        y,
        [Series("", "area", "accent", steps, np.repeat(speedups, 2))],
    )


def roofline(layers: pd.DataFrame) -> Chart:
    m, n, k, b = layers[SHAPE_COLUMNS].to_numpy(float).T
    size_bytes = layers["data_type"].map({str(each): each.size_bytes for each in DataType})
    rhs_batches = np.where(layers["variant"].str.contains("shared_rhs"), 1, b)
    work = Work.of((m, n, k, b), [size_bytes.to_numpy(float)] * 3, (b, rhs_batches, b))
    intensity = work.intensity
    rate, before = (
        work.gflops(layers[name].to_numpy(float)) for name in ("time_us", "baseline_us")
    )
    known = ~np.isnan(before)
    peak, bandwidth = rate.max(), (rate / intensity).max()

    x = Axis.around("operations for each byte moved", intensity, log=True)
    roof_x = np.array([x.low, peak / bandwidth, x.high])
    roof_y = np.minimum(roof_x * bandwidth, peak)
    y = Axis.around("GFLOP/s", [*rate, *before[known], *roof_y], log=True)
    names = map(shape_name, layers[SHAPE_COLUMNS].to_numpy().tolist())
    titles = [f"{name}: {value:,.1f} GFLOP/s" for name, value in zip(names, rate, strict=True)]
    return Chart(
        x,
        y,
        [
            Series("roof", "line", "muted", roof_x, roof_y),
            Series("baseline", "dots", "muted", intensity[known], before[known]),
            Series("winner", "dots", "accent", intensity, rate, titles),
        ],
        f"The roof is the most that a winner reached, {peak:,.1f} GFLOP/s and {bandwidth:,.1f} "
        "GB/s, and not the device's peak. Each matrix counts as moved once.",
    )
