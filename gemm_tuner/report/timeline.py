"""The charts of a run against the clock: what it had gained, and how steady the device was."""

from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter
from statistics import median

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gemm_tuner.acl.operators import obeys
from gemm_tuner.files.screen import counted
from gemm_tuner.problem.measurement import Purpose
from gemm_tuner.report.chart import MAX_POINTS, Axis, Chart, Series, thinned
from gemm_tuner.report.formats import duration
from gemm_tuner.results.gains import Gains
from gemm_tuner.results.repeats import has_times
from gemm_tuner.results.sources import DatedObservation
from gemm_tuner.results.table import LAYER_COLUMNS, experiments_of

MOST_OF_THE_GAIN = 0.9


class Timeline:
    """Observations in order of time, with the seconds spent up to each."""

    def __init__(self, recorded: Sequence[DatedObservation]) -> None:
        of_runs = (each for each in recorded if each.run is not None)
        self._recorded = sorted(of_runs, key=attrgetter("at"))
        times = np.array([each.at for each in self._recorded], float)
        # The first and the last, in seconds since 1970. Empty if unknown.
        self.span: list[float] = [*times[:1], *times[-1:]]
        gaps = np.diff(times, prepend=times[:1])
        # The pause before a run is not time spent.
        is_same_run = pd.Series([each.run for each in self._recorded]).duplicated()
        self._seconds = np.cumsum(np.where(is_same_run, gaps, 0))
        self.spent_s = float(self._seconds.max(initial=0))

    def gain(self, frame: pd.DataFrame, gains: Gains) -> Chart | None:
        """The speed-up of all layers together, had the run stopped at each moment."""
        layers = gains.layers.dropna(subset="baseline_us").reset_index(drop=True)
        if not self.spent_s or layers.empty:
            return None
        baseline_us = float(layers["count"] @ layers["baseline_us"])
        speedups = baseline_us / (baseline_us - np.cumsum(self._savings_us(frame, layers)))
        x = self._axis()
        moments = np.linspace(0, self.spent_s, MAX_POINTS)
        reached = speedups[np.searchsorted(self._seconds, moments, "right") - 1]
        caption = "A config counts from when it was first tried, with its final time."
        gain = speedups[-1] - 1
        if gain > 0:
            most_s = self._seconds[np.argmax(speedups - 1 >= MOST_OF_THE_GAIN * gain)]
            caption = (
                f"{MOST_OF_THE_GAIN:.0%} of the gain was there after {duration(most_s * 1e6)} of "
                f"{duration(self.spent_s * 1e6)}. {caption}"
            )
        y = Axis("Speed-up of the GEMMs", 1, 1 + max(gain * 1.1, 0.05), unit="×")
        pairs = zip(moments.tolist(), reached.tolist(), strict=True)
        details = [f"{speedup:.2f}× after {duration(at * 1e6)}" for at, speedup in pairs]
        line = Series("", "area", "accent", moments * x.high / self.spent_s, reached, details)
        lead = "Once the curve is flat, more measuring is unlikely to gain much."
        return Chart("Gain against time spent", lead, x, y, [line], caption)

    def drift(self) -> Chart | None:
        """Each check of the reference kernel, against that board's median."""
        checks = defaultdict(list)
        for seconds, each in zip(self._seconds.tolist(), self._recorded, strict=True):
            if each.observation.purpose is Purpose.DRIFT and has_times(each.observation):
                key = each.setup.board, each.observation.experiment
                checks[key].append((seconds, each.observation.time_us))
        if not self.spent_s or not checks:
            return None
        usual_us = {key: median(time for _, time in points) for key, points in checks.items()}
        points = [(at, time / usual_us[key]) for key in checks for at, time in checks[key]]
        seconds, ratios = np.array(points).T
        percents, x = (ratios - 1) * 100, self._axis()
        # Too many dots would slow the page. The extremes stay among those drawn.
        shown = np.argsort(percents)[thinned(len(points))]
        shown.sort()
        pairs = zip(seconds[shown].tolist(), percents[shown].tolist(), strict=True)
        details = [f"{percent:+.1f}% after {duration(at * 1e6)}" for at, percent in pairs]
        places = seconds[shown] * x.high / self.spent_s
        return Chart(
            "Drift",
            "One kernel, timed again and again. A device that heats up gets slower.",
            x,
            Axis.around("Its time, against its median", [-5, 5, *percents], unit="%"),
            [Series("", "dots", "accent", places, percents[shown], details)],
            f"In {counted(len(points), 'check')}, the same kernel's time lay between "
            f"{percents.min():+.1f}% and {percents.max():+.1f}% of its median on that board.",
        )

    def _axis(self) -> Axis:
        if self.spent_s > 600:
            return Axis("minutes spent", 0, self.spent_s / 60)
        return Axis("seconds spent", 0, self.spent_s)

    def _savings_us(self, frame: pd.DataFrame, layers: pd.DataFrame) -> NDArray[np.float64]:
        """What each observation took off the network's time."""
        # A layer saves no more than its winner does, and nothing where that is within noise.
        bounds = layers[[*LAYER_COLUMNS, "baseline_us"]].assign(
            least_us=layers["baseline_us"] / layers["speedup"], layer=layers.index
        )
        rows = frame[frame["caveat"] == ""].merge(bounds, on=LAYER_COLUMNS)
        rows = rows[rows["time_us"] < rows["baseline_us"]]
        offers = zip(rows["layer"], np.maximum(rows["time_us"], rows["least_us"]), strict=True)
        offer_of = dict(zip(experiments_of(rows), offers, strict=True))
        best_us, counts = layers["baseline_us"].tolist(), layers["count"].tolist()
        savings = np.zeros(len(self._recorded))
        for position, each in enumerate(self._recorded):
            experiment = each.observation.experiment
            if (offer := offer_of.get(experiment)) is None:
                continue
            layer, time_us = offer
            if time_us < best_us[layer] and obeys(
                experiment.config, experiment.data_type, experiment.variant
            ):
                savings[position] = counts[layer] * (best_us[layer] - time_us)
                best_us[layer] = time_us
        return savings
