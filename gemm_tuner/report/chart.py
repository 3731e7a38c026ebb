"""Places points on axes. Positions are percentages, so a chart fits any width with no script."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

MAX_TICKS = 6
MAX_POINTS = 250  # along a line: about one for every other pixel


def thinned(count: int) -> NDArray[np.intp]:
    """At most MAX_POINTS positions, spread evenly, with the first and the last."""
    return np.linspace(0, count - 1, min(count, MAX_POINTS)).round().astype(np.intp)


@dataclass(frozen=True)
class Series:
    label: str
    kind: Literal["dots", "line", "area"]
    tone: Literal["accent", "muted"]
    x: ArrayLike
    y: ArrayLike
    details: Sequence[str] = ()  # of each point, for the pointer and the keys to pick


class Tick(NamedTuple):
    position: float
    label: str


@dataclass(frozen=True)
class Axis:
    label: str
    low: float
    high: float
    log: bool = False
    unit: str = ""  # follows each tick's number

    @classmethod
    def around(cls, label: str, values: ArrayLike, *, log: bool = False, unit: str = "") -> "Axis":
        """Leaves a margin, so that no dot sits on the frame."""
        scaled = np.log(values) if log else np.asarray(values, float)
        margin = max(np.ptp(scaled) * 0.06, 0.5 if log else 0.01)
        ends = np.array([scaled.min() - margin, scaled.max() + margin])
        low, high = np.exp(ends) if log else ends
        return cls(label, low, high, log, unit)

    @property
    def title(self) -> str:
        return f"{self.label} (logarithmic)" if self.log else self.label

    def place(self, values: ArrayLike) -> NDArray[np.float64]:
        points = np.array([self.low, self.high, *np.ravel(values)], float)
        scaled = np.log(points) if self.log else points
        return np.asarray(np.interp(scaled[2:], scaled[:2], [0, 100])).round(2)

    @property
    def ticks(self) -> list[Tick]:
        values = self._log_ticks() if self.log else self._linear_ticks()
        labels = [f"{_short(value)}{self.unit}" for value in values]
        return list(map(Tick, self.place(values).tolist(), labels))

    def _linear_ticks(self) -> list[float]:
        least = (self.high - self.low) / (MAX_TICKS - 1)
        decade = 10.0 ** math.floor(math.log10(least))
        step = next(decade * factor for factor in (1, 2, 5, 10) if decade * factor >= least)
        return [i * step for i in range(math.ceil(self.low / step), int(self.high // step) + 1)]

    def _log_ticks(self) -> list[float]:
        decades = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
        for factors in ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,)):
            values = [factor * 10.0**decade for decade in decades for factor in factors]
            values = [value for value in values if self.low <= value <= self.high]
            if len(values) <= MAX_TICKS:
                break
        return values[:: math.ceil(len(values) / MAX_TICKS)] if values[1:] else self._linear_ticks()


def _short(value: float) -> str:
    """Narrow enough for the margin."""
    for suffix, size in (("M", 1e6), ("k", 1e3)):
        if abs(value) >= size and value % (size / 10) == 0:
            return f"{value / size:,.10g}{suffix}"
    return f"{value:,.10g}"


@dataclass(frozen=True)
class Chart:
    title: str
    lead: str
    x: Axis
    y: Axis
    series: Sequence[Series]
    caption: str = ""

    def marks(self, series: Series) -> list[tuple[tuple[float, float], str]]:
        return list(zip(self._places(series), series.details, strict=bool(series.details)))

    def polyline(self, series: Series) -> str:
        return " ".join(f"{left},{top}" for left, top in self._places(series))

    def _places(self, series: Series) -> list[tuple[float, float]]:
        """From the left and from the top."""
        tops = np.round(100 - self.y.place(series.y), 2)
        return list(zip(self.x.place(series.x).tolist(), tops.tolist(), strict=True))
