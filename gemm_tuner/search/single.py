"""The config with the least total time on all layers: the baseline where ACL's choice is unknown.

The search has looked only near each layer's best, so its predictions for a compromise are poor, and
a weak baseline would flatter the gain. So the likely configs race, first on the heaviest layers.
"""

from collections.abc import Callable

import numpy as np

from gemm_tuner.problem.experiment import DataType
from gemm_tuner.problem.features import Floats, Indices
from gemm_tuner.search.space import Space
from gemm_tuner.search.times import CandidateTimes

PROBED_SHARE, MOST_PROBED = 0.6, 12  # the heaviest layers: their share of the time, and number
PROBES, PROBING_ROUNDS = 5, 2  # configs tried on them in each round
RIVALS = 24  # configs that are then predicted on every layer
GUESSES = 3  # and timed on every layer

Look = Callable[[Indices, Floats], None]  # measures the untried candidates, given their log times
Forecast = Callable[[Indices], Floats]  # log times, measured or predicted from all that is known


def baseline_experiments(layers: int) -> int:
    """About how many the race takes, since many of its candidates are measured already."""
    return (GUESSES * layers + PROBES * PROBING_ROUNDS * min(layers, MOST_PROBED)) * 2 // 3


def best_singles(
    space: Space, known: CandidateTimes, forecast: Forecast, look: Look, has_news: bool
) -> list[int]:
    """The candidates of each data type's best config. Without news, an earlier race stands."""
    stakes = space.weights * np.exp(known.least(known.times()))
    chosen = []
    for data_type in DataType:
        layers = np.flatnonzero([layer.data_type is data_type for layer in space.layers])
        if len(layers := layers[np.isfinite(stakes[layers])]):
            layers = layers[np.argsort(-stakes[layers], kind="stable")]
            table = _table(space, layers)
            is_timed = (known.tried[table] | (table < 0)).all(axis=0)
            if not has_news and is_timed.sum() >= GUESSES:
                table = table[:, is_timed]
            chosen += _race(table, space.weights[layers], stakes[layers], forecast, look)
    return chosen


def _table(space: Space, layers: Indices) -> Indices:
    """Candidates: a row for each layer, and a column for each config that serves the most."""
    table = space.by_given[layers].astype(np.intp)
    served = (table >= 0).sum(axis=0)
    return np.unique(table[:, served == served.max()], axis=1)


def _race(
    table: Indices, weights: Floats, stakes: Floats, forecast: Forecast, look: Look
) -> list[int]:
    """The rows come heaviest first."""

    def ranked(rows: int, table: Indices, tried: int = 0) -> Indices:
        """By the total time on the first rows. The best `tried` columns are measured there."""
        cells = table[:rows]
        log_times = np.full(cells.shape, -np.inf)
        log_times[cells >= 0] = forecast(cells[cells >= 0])
        order = np.argsort(weights[:rows] @ np.exp(log_times), kind="stable")
        best, guesses = cells.T[order[:tried]], log_times.T[order[:tried]]
        look(best[best >= 0], guesses[best >= 0])
        return table[:, order]

    heaviest = min(int(stakes.cumsum().searchsorted(PROBED_SHARE * stakes.sum())) + 1, MOST_PROBED)
    for turn in range(1, PROBING_ROUNDS + 1):
        table = ranked(heaviest, table, turn * PROBES)
    table = ranked(heaviest, table)[:, :RIVALS]
    table = ranked(len(table), table, GUESSES)[:, :GUESSES]
    winner = ranked(len(table), table)[:, 0]
    chosen: list[int] = winner[winner >= 0].tolist()
    return chosen
