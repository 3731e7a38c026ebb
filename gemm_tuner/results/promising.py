"""The configs that are worth considering for many shapes at once."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from gemm_tuner.problem.experiment import Config
from gemm_tuner.results.evidence import Evidence

MAX_CANDIDATES = 256
MERIT_POWER = 4  # a config 20% slower than a layer's best earns half as much there


def promising_configs(evidence: Evidence, layers: NDArray[np.intp]) -> list[Config]:
    """The configs that come close to the best on these layers most often."""
    merit = np.zeros(len(evidence.configs))
    for layer in layers.tolist():
        rows, costs = evidence.costs(layer)
        merit[evidence.config_of[rows]] += (costs.min(initial=np.inf) / costs) ** MERIT_POWER
    best = np.argsort(-merit, kind="stable")[:MAX_CANDIDATES]
    return [evidence.configs[number] for number in np.sort(best[merit[best] > 0]).tolist()]


def rows_of(
    evidence: Evidence, layers: NDArray[np.intp], configs: list[Config]
) -> NDArray[np.intp]:
    """Each config's row on each layer, or -1."""
    # A leaf keeps its block sizes on any layer, which rules out most of a search's configs at once.
    columns = defaultdict(list)
    for column, config in enumerate(configs):
        columns[config.m0, config.n0, config.k0].append(column)
    found = np.full((len(layers), len(configs)), -1, dtype=np.intp)
    for rows, layer in zip(found, layers.tolist(), strict=True):
        for blocks in {(x.m0, x.n0, x.k0) for x in map(evidence.config_at, evidence.rows(layer))}:
            rows[columns[blocks]] = [evidence.find(layer, configs[at]) for at in columns[blocks]]
    return found
