"""What a choice costs against the best, over many layers."""

import numpy as np
from numpy.typing import ArrayLike


def geometric_mean(ratios: ArrayLike, weights: ArrayLike | None = None) -> float:
    """NaN is left out."""
    logs = np.log(np.asarray(ratios, dtype=float))
    shares = np.where(np.isnan(logs), 0, 1 if weights is None else weights)
    return float(np.exp(np.nansum(logs * shares) / shares.sum())) if shares.any() else np.nan


def time_lost(slowdowns: ArrayLike, weights: ArrayLike | None = None) -> float:
    """From each layer's chosen time over its best time: 0.02 is 2%."""
    return geometric_mean(slowdowns, weights) - 1
