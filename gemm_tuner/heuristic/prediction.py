"""Predicts every candidate's loss on new shapes, from the measured shapes that are like them.

This is kriging: a Gaussian process that, far from all measurements, holds to the nearest ones.
"""

import numpy as np
from numpy.typing import NDArray

from gemm_tuner.heuristic.distance import ALIGNMENT, OUTPUTS, distances, positions
from gemm_tuner.problem.features import Floats, Floats32

NOISE = 0.2  # in the units of `_disagreement`
DRIFT = 0.25  # with the number of outputs, whose effect does not level off
FOCUS = 1.5  # the borders between fast configs matter, and how slow a slow one is hardly does
ANCHOR = 0.2  # the share of a mean of the full losses, since kriging's negative weights overshoot
BLOCK = 256  # shapes at a time, to stay in the processor's cache


def predict(measured: NDArray[np.int64], losses: Floats, shapes: NDArray[np.int64]) -> Floats32:
    """Both `losses` and the result have a row for each shape and a column for each config."""
    known, asked = positions(measured), positions(shapes)
    # No branch can test K's alignment, so a leaf must suit the usual one.
    asked[ALIGNMENT] = known[ALIGNMENT].mean()
    # The last row and column make each shape's weights sum to one.
    system = _disagreement(known, known) - NOISE * np.eye(len(measured))
    system = np.pad(system, (0, 1), constant_values=1)
    system[-1, -1] = 0
    inverse = np.linalg.inv(system)[:, :-1].astype(np.float32)
    full = losses.astype(np.float32)
    capped = -np.expm1(-FOCUS * full) / FOCUS

    def answer(places: Floats32) -> Floats32:
        weights = _disagreement(places, known) @ inverse[:-1] + inverse[-1]
        squares = weights**2
        mean = squares @ full / squares.sum(axis=1, keepdims=True)
        return np.asarray((1 - ANCHOR) * (weights @ capped) + ANCHOR * mean)

    return np.vstack([answer(asked[:, at : at + BLOCK]) for at in range(0, len(shapes), BLOCK)])


def _disagreement(rows: Floats32, columns: Floats32) -> Floats32:
    """The variogram: how much the losses are expected to differ between two positions."""
    outputs_apart = np.abs(rows[OUTPUTS, :, None] - columns[OUTPUTS])
    return np.asarray(np.log1p(distances(rows, columns)) + DRIFT * outputs_apart)
