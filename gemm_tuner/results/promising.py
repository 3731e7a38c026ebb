"""The configs that are worth considering for many shapes at once."""

import numpy as np
from numpy.typing import NDArray

from gemm_tuner.problem.experiment import Config
from gemm_tuner.results.evidence import Evidence

MAX_CANDIDATES = 256
MERIT_POWER = 4  # a config 20% slower than a layer's best earns half as much there


def promising_configs(evidence: Evidence) -> tuple[list[Config], NDArray[np.intp]]:
    """The configs that come close to the best most often, and their row on each layer, or -1."""
    merit = np.zeros(len(evidence.configs))
    for layer in range(len(evidence.layers)):
        rows, costs = evidence.costs(layer)
        merit[evidence.config_of[rows]] += (costs.min(initial=np.inf) / costs) ** MERIT_POWER
    best = np.argsort(-merit, kind="stable")[:MAX_CANDIDATES]
    configs = [evidence.configs[number] for number in np.sort(best[merit[best] > 0]).tolist()]
    layers = range(len(evidence.layers))
    found = [[evidence.find(layer, config) for config in configs] for layer in layers]
    return configs, np.array(found, dtype=np.intp).reshape(len(layers), len(configs))
