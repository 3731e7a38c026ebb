"""When two times differ by more than their noise. Noise is a relative standard error."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from gemm_tuner.problem.device import Device
from gemm_tuner.problem.measurement import Purpose

STANDARD_ERRORS = 2.0  # about 95% confidence
UNKNOWN_NOISE = 0.006  # a table's rows carry no samples; a desktop GPU repeats about this well
SINGLE_LAUNCH_NOISE = 0.03
CPU_NOISE = 0.1  # a CPU has other work, so its runs differ far more than one run's samples do
LEAST_NOISE = 0.002  # a coarse timer makes samples equal, which does not make them exact


def noise_of(frame: pd.DataFrame) -> NDArray[np.float64]:
    """Each row's noise, with an assumed value where it is unknown."""
    noise = frame["noise"].to_numpy(dtype=float)
    is_single = (frame["purpose"] == Purpose.SCREENING).to_numpy()
    assumed = np.where(is_single, SINGLE_LAUNCH_NOISE, UNKNOWN_NOISE)
    return np.maximum(np.where(np.isnan(noise), assumed, noise), LEAST_NOISE)


def noise_of_one_experiment(device: Device | None) -> float:
    """An experiment's samples share the device's state, so they say nothing of this."""
    return CPU_NOISE if device and not device.is_gpu else UNKNOWN_NOISE


def noise_between_runs(
    noise: "pd.Series[float]", peers: ArrayLike, device: Device
) -> NDArray[np.float64]:
    """For setting two runs side by side. Equal `peers` are rows that were measured alike."""
    # The error of a few samples is itself noisy, so no row counts as quieter than its peers.
    usual = noise.groupby(np.asarray(peers)).transform("median")
    return np.asarray(noise.clip(lower=usual).clip(lower=0 if device.is_gpu else CPU_NOISE), float)


def beyond_noise(ratio: ArrayLike, noise: ArrayLike, other_noise: ArrayLike) -> NDArray[np.bool_]:
    """Whether the ratio of two times differs from 1, in either direction."""
    return np.asarray(np.abs(np.log(ratio)) > STANDARD_ERRORS * np.hypot(noise, other_noise))
