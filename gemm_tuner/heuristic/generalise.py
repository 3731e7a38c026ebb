"""The tree for shapes that were not measured."""

import numpy as np

from gemm_tuner.heuristic.candidates import promising_configs
from gemm_tuner.heuristic.evidence import Evidence
from gemm_tuner.heuristic.splitting import fit_tree
from gemm_tuner.heuristic.tree import LEAVE_TO_ACL, Tree


def general_trees(evidence: Evidence, quick: bool) -> tuple[Tree, Tree | None]:
    configs, rows = promising_configs(evidence)
    keep = [i for i, config in enumerate(configs) if not config.export_image]
    if not keep:
        return LEAVE_TO_ACL, None
    times = np.log(evidence.times_at(rows[:, keep]))
    losses = np.nan_to_num(times - np.fmin.reduce(times, axis=1, keepdims=True), nan=0.5)
    shapes = np.array([layer.shape for layer in evidence.layers])
    return fit_tree(shapes, losses.astype(np.float32), [configs[i] for i in keep], 0.2), None
