"""What each layer matters to each network, whose time is the loss."""

from collections.abc import Sequence

import numpy as np

from gemm_tuner.problem.experiment import Layer, layer_key
from gemm_tuner.problem.features import Floats


class Stakes:
    def __init__(self, searched: Sequence[Layer], listed: Sequence[Layer]) -> None:
        """`listed` has each network's own count of a layer."""
        columns = {layer_key(layer): column for column, layer in enumerate(searched)}
        listed = [layer for layer in listed if layer_key(layer) in columns]
        rows = {name: row for row, name in enumerate(dict.fromkeys(x.network for x in listed))}
        self._counts = np.zeros((len(rows), len(columns)))
        for layer in listed:
            self._counts[rows[layer.network], columns[layer_key(layer)]] += layer.count

    def shares(self, log_times: Floats) -> Floats:
        """A row for each network: each layer's share of its time. Untimed layers have none."""
        times = self._counts * np.nan_to_num(np.exp(log_times), posinf=0)
        return np.asarray(times / np.maximum(times.sum(axis=1, keepdims=True), 1e-30))

    def weights(self, log_times: Floats, gains_left: Floats | None = None) -> Floats:
        """Mostly by the networks that have most left to gain, with a mean of 1.

        A part is spread evenly: a light layer is quick to time, and teaches as much as a heavy one.
        """
        shares = self.shares(log_times)
        gains = np.ones(len(log_times)) if gains_left is None else gains_left.mean(axis=0)
        needs = shares @ gains + 1e-9
        by_time = needs @ shares
        return np.asarray((1 + by_time / max(by_time.mean(), 1e-30)) / 2)
