"""What each candidate loses on each measured layer: the log of its time over the best time."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gemm_tuner.problem.experiment import Config, Layer
from gemm_tuner.problem.features import Floats
from gemm_tuner.problem.measurement import Status
from gemm_tuner.results.evidence import Evidence, config_run
from gemm_tuner.results.promising import promising_configs

# Failures that may be the kernel's fault on any shape. Limits of time or memory are not.
UNTRUSTED = (Status.WRONG_RESULT, Status.BUILD_FAILED, Status.CRASHED)
MAX_LAYERS = 2_000  # more would cost time, and the tree could hardly show the difference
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
        configs, rows = promising_configs(evidence)
        values = np.log(np.where(rows >= 0, evidence.slowdowns[rows], np.nan))
        has_time = ~np.isnan(values).all(axis=1)
        values[(evidence.noise[rows] > MOST_NOISE) & (values > 0)] = np.nan
        values[(rows >= 0) & evidence.failed[rows]] = UNUSABLE
        kinds = {layer.variant: layer for layer in evidence.layers}
        ignored = {kind: [not config_run(c, x) for c in configs] for kind, x in kinds.items()}
        values[np.array([ignored[x.variant] for x in evidence.layers], dtype=bool)] = UNUSABLE

        is_untrusted = evidence.frame["status"].isin(UNTRUSTED).to_numpy()
        is_trusted = ~((rows >= 0) & is_untrusted[rows])[has_time].any(axis=0)
        losses = cls(evidence.layers, configs, values, (rows >= 0) & evidence.is_screening[rows])
        # Layers stand in order of shape, so an even stride keeps their variety.
        timed = np.flatnonzero(has_time)
        kept = np.linspace(0, len(timed) - 1, min(MAX_LAYERS, len(timed))).round().astype(np.intp)
        return losses.of_layers(timed[kept]).of_configs(np.flatnonzero(is_trusted))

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
