"""What each candidate loses on each measured layer: the log of its time over the best time."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gemm_tuner.problem.experiment import Config, Layer
from gemm_tuner.problem.features import Floats, Indices
from gemm_tuner.problem.measurement import Status
from gemm_tuner.results.evidence import Evidence, config_run
from gemm_tuner.results.promising import promising_configs, rows_of

# Failures that may be the kernel's fault on any shape. Limits of time or memory are not.
UNTRUSTED = (Status.WRONG_RESULT, Status.BUILD_FAILED, Status.CRASHED)
MAX_LAYERS = 500  # more would cost time, and the tree could hardly show the difference
MOST_NOISE = 0.1  # such a time was disturbed, and an estimate from its neighbours is better
UNUSABLE = float(np.log(8))  # the loss of a config that failed, or that ACL would not run


class Losses(NamedTuple):
    layers: list[Layer]
    configs: list[Config]
    values: Floats  # NaN where the layer could run the config, but no steady time was measured
    is_screening: NDArray[np.bool_]

    @classmethod
    def of(cls, evidence: Evidence) -> Self:
        """Layers on which nothing ran teach nothing, and are left out."""
        timed = np.unique(evidence.layer_of[evidence.eligible]).astype(np.intp)
        # Layers stand in order of shape, so an even stride keeps their variety.
        stride = np.linspace(0, len(timed) - 1, min(MAX_LAYERS, len(timed))).round()
        numbers = timed[stride.astype(np.intp)]
        configs = _trusted(evidence, promising_configs(evidence, numbers), timed)
        layers = [evidence.layers[number] for number in numbers.tolist()]
        rows = rows_of(evidence, numbers, configs)
        values = np.log(np.where(rows >= 0, evidence.slowdowns[rows], np.nan))
        has_time = ~np.isnan(values).all(axis=1)
        values[(evidence.noise[rows] > MOST_NOISE) & (values > 0)] = np.nan
        values[(rows >= 0) & evidence.failed[rows]] = UNUSABLE
        kinds = {layer.variant: layer for layer in layers}
        ignored = {kind: [not config_run(c, x) for c in configs] for kind, x in kinds.items()}
        is_ignored = np.array([ignored[x.variant] for x in layers], dtype=bool)
        values[is_ignored.reshape(values.shape)] = UNUSABLE
        losses = cls(layers, configs, values, (rows >= 0) & evidence.is_screening[rows])
        return losses.of_layers(np.flatnonzero(has_time))

    @property
    def shapes(self) -> NDArray[np.int64]:
        return np.array([layer.shape for layer in self.layers], dtype=np.int64).reshape(-1, 4)

    def of_layers(self, numbers: NDArray[np.intp]) -> Self:
        layers = [self.layers[number] for number in numbers.tolist()]
        return type(self)(layers, self.configs, self.values[numbers], self.is_screening[numbers])

    def of_configs(self, numbers: NDArray[np.intp]) -> Self:
        configs = [self.configs[number] for number in numbers.tolist()]
        values, is_screening = self.values[:, numbers], self.is_screening[:, numbers]
        return type(self)(self.layers, configs, values, is_screening)


def _trusted(evidence: Evidence, configs: list[Config], timed: Indices) -> list[Config]:
    is_untrusted = evidence.frame["status"].isin(UNTRUSTED).to_numpy()
    rows = rows_of(evidence, np.intersect1d(evidence.layer_of[is_untrusted], timed), configs)
    failures = ((rows >= 0) & is_untrusted[rows]).sum(axis=0)
    return [config for config, count in zip(configs, failures, strict=True) if not count]
