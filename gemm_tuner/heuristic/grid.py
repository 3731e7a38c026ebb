"""The places at which features are cut. Sharing them keeps a tuning file's tree small."""

import numpy as np

from gemm_tuner.acl.features import FEATURES
from gemm_tuner.heuristic.boxes import cut_above
from gemm_tuner.problem.experiment import Shape

_STEPS = np.outer(2.0 ** np.arange(-32, 96), [1, 1.25, 1.5, 1.75]).ravel()
# Sizes are cut just above 4, 5, 6, 7, 8, 10, 12..., since launches are rounded up to powers of two.
_SIZE_CUTS = np.unique([cut_above(size) for size in _STEPS])
# Other features are cut a little off those round values, on which many real shapes lie.
_OTHER_CUTS = (_STEPS * 1.003).astype(np.float32).astype(float)

CUTS = {name: _SIZE_CUTS if name in Shape._fields else _OTHER_CUTS for name in FEATURES}


def nearest_cut(feature: str, value: float) -> float:
    cuts = CUTS[feature]
    return float(cuts[np.abs(np.log(cuts / value)).argmin()])
