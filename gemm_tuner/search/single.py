"""The best single config: the baseline for the gain where ACL's defaults are unknown."""

import numpy as np

from gemm_tuner.problem.experiment import DataType
from gemm_tuner.search.features import Floats, Indices
from gemm_tuner.search.space import Space

GUESSES = 3


def guess_singles(space: Space, times: Floats, leaders: Indices) -> list[int]:
    """The candidates of the configs most likely to be best for all layers of a data type.

    Predictions can be far off, and a weak baseline would flatter the gain, so the config that leads
    on the most layers is always among the guesses.
    """
    leads = np.zeros(len(space))
    leads[leaders] = 1
    chosen = []
    for rows in _rows_by_type(space):
        ranked = _ranked(rows, _weighted_us(space, times))
        columns = dict.fromkeys([ranked[0], _ranked(rows, -leads)[0], *ranked[:GUESSES]])
        chosen += rows[:, list(columns)[:GUESSES]].T.ravel().tolist()
    return [candidate for candidate in dict.fromkeys(chosen) if candidate >= 0]


def best_singles(space: Space, times: Floats) -> list[int]:
    """The candidates of each data type's best config. A missing time counts as the worst."""
    costs = _weighted_us(space, times)
    columns = (rows[:, _ranked(rows, costs)[0]] for rows in _rows_by_type(space))
    return [candidate for column in columns for candidate in column.tolist() if candidate >= 0]


def _rows_by_type(space: Space) -> list[Indices]:
    masks = ([layer.data_type is data_type for layer in space.layers] for data_type in DataType)
    return [space.by_given[mask].astype(np.intp) for mask in masks if any(mask)]


def _weighted_us(space: Space, times: Floats) -> Floats:
    worst = np.fmax.reduceat(times, space.starts[:-1])[space.layer_of]
    times_us = np.nan_to_num(np.exp(np.where(np.isnan(times), worst, times)))
    return np.asarray(times_us * space.weights[space.layer_of])


def _ranked(rows: Indices, costs: Floats) -> Indices:
    """The columns that serve the most layers first, and among those the cheapest."""
    is_offered = rows >= 0
    return np.lexsort(((costs[rows] * is_offered).sum(axis=0), -is_offered.sum(axis=0)))
