"""When two times differ by more than their noise. Noise is a relative standard error."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from gemm_tuner.problem.measurement import Purpose

STANDARD_ERRORS = 2.0  # about 95% confidence
UNKNOWN_NOISE = 0.006  # a table's rows carry no samples; a desktop GPU repeats about this well
SINGLE_LAUNCH_NOISE = 0.03
LEAST_NOISE = 0.002  # a coarse timer makes samples equal, which does not make them exact


def noise_of(frame: pd.DataFrame) -> NDArray[np.float64]:
    """Each row's noise, with an assumed value where it is unknown."""
    noise = frame["noise"].to_numpy(dtype=float)
    is_single = (frame["purpose"] == Purpose.SCREENING).to_numpy()
    assumed = np.where(is_single, SINGLE_LAUNCH_NOISE, UNKNOWN_NOISE)
    return np.maximum(np.where(np.isnan(noise), assumed, noise), LEAST_NOISE)


def beyond_noise(ratio: ArrayLike, noise: ArrayLike, other_noise: ArrayLike) -> NDArray[np.bool_]:
    """Whether the ratio of two times differs from 1, in either direction."""
    return np.asarray(np.abs(np.log(ratio)) > STANDARD_ERRORS * np.hypot(noise, other_noise))
