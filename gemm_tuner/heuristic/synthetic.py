"""Made-up shapes, like the measured ones, on which a tree can learn what is predicted for them."""

import numpy as np
from numpy.typing import NDArray

SPREADS = (0.3, 0.6, 1.2)  # in octaves: beside a measured shape, near it, and far from it
SWAP_CHANCE = 0.15  # of taking a size from another measured shape
ROUND_CHANCE = 0.75
KEEP_ONE_CHANCE = 0.85  # one row, or one batch, is a kind of layer more than a size


def synthetic_shapes(measured: NDArray[np.int64], count: int) -> NDArray[np.int64]:
    rng = np.random.default_rng(0)

    def chance(share: float) -> NDArray[np.bool_]:
        return rng.random((count, 4)) < share

    own, other = measured[rng.integers(len(measured), size=(2, count))]
    sizes = np.where(chance(SWAP_CHANCE), other, own)
    octaves = np.log2(sizes) + rng.choice(SPREADS, (count, 1)) * rng.normal(size=(count, 4))
    # Networks favour sizes such as 64, 96, 128, 192..., which lie just below the tree's cuts.
    step = 2 ** (np.floor(octaves) - 1)
    moved = np.where(chance(ROUND_CHANCE), np.round(2**octaves / step) * step, 2**octaves)
    moved = np.where((sizes == 1) & chance(KEEP_ONE_CHANCE), 1, moved)
    return np.maximum(np.round(moved), 1).astype(np.int64)
