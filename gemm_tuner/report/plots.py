"""The charts that need only each layer's winner and baseline."""

from collections.abc import Sequence

import numpy as np

from gemm_tuner.files.screen import counted
from gemm_tuner.problem.roofline import Work
from gemm_tuner.report.chart import Axis, Chart, Series, thinned
from gemm_tuner.report.formats import shape_name, speedup_text
from gemm_tuner.report.shape_rows import ShapeRow


def gain_profile(rows: Sequence[ShapeRow]) -> Chart | None:
    """Every layer's speed-up, largest first."""
    compared = sorted((row for row in rows if row.speedup > 0), key=lambda row: -row.speedup)
    if len(compared) < 2 or compared[0].speedup <= 1:
        return None
    places = thinned(len(compared))
    shown = [compared[at] for at in places]
    speedups = [row.speedup for row in shown]
    details = [f"{_name(row)}: {speedup_text(row.speedup)}" for row in shown]
    return Chart(
        "Speed-up of each layer",
        "Layers at 1× keep the baseline's config.",
        Axis(
            f"{counted(len(compared), 'layer')}, largest gain first", 0, max(len(compared) + 1, 5)
        ),
        Axis("Speed-up", 1, 1 + max((speedups[0] - 1) * 1.1, 0.05), unit="×"),
        [Series("", "dots", "accent", places + 1, speedups, details)],
    )


def roofline(rows: Sequence[ShapeRow]) -> Chart | None:
    if not (timed := [row for row in rows if row.time_us > 0]):
        return None
    m, n, k, b = np.array([row.shape for row in timed], float).T
    size_bytes = np.array([row.data_type.size_bytes for row in timed], float)
    rhs_batches = np.where([row.variant.shared_rhs for row in timed], 1, b)
    work = Work.of((m, n, k, b), [size_bytes] * 3, (b, rhs_batches, b))
    intensity = work.intensity
    rate, before = map(work.gflops, np.array([(x.time_us, x.baseline_us) for x in timed]).T)
    peak, bandwidth = rate.max(), (rate / intensity).max()

    x = Axis.around("operations for each byte moved", intensity, log=True)
    roof_x = np.array([x.low, peak / bandwidth, x.high])
    roof_y = np.minimum(roof_x * bandwidth, peak)
    slower = np.flatnonzero(before < rate)
    y = Axis.around("GFLOP/s", [*rate, *before[slower], *roof_y], log=True)
    names = [
        f"{_name(row)}, {each:,.3g} a byte" for row, each in zip(timed, intensity, strict=True)
    ]
    details = [f"{name}: {each:,.1f} GFLOP/s" for name, each in zip(names, rate, strict=True)]
    baselines = [f"{names[at]}: {before[at]:,.1f} GFLOP/s with the baseline" for at in slower]
    series = [
        Series("roof", "line", "muted", roof_x, roof_y),
        Series("baseline", "dots", "muted", intensity[slower], before[slower], baselines),
        Series("with the file", "dots", "accent", intensity, rate, details),
    ]
    return Chart(
        "Roofline",
        "Under the slope, memory sets the pace; under the flat part, arithmetic does.",
        x,
        y,
        [each for each in series if np.size(each.x)],
        f"The roof is the most that a layer reached, {peak:,.1f} GFLOP/s and {bandwidth:,.1f} "
        "GB/s, and not the device's peak. Each matrix counts as moved once.",
    )


def _name(row: ShapeRow) -> str:
    return " ".join([shape_name(row.shape), row.data_type, *row.names[:1]])
