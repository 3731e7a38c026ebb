"""What `tune` chooses and states on a simulated GPU with noisy and disturbed readings."""

import argparse
import logging
import tempfile

import numpy as np

from tests.search.landscape import LAYERS
from tests.search.unsteady import Unsteady, score

CONDITIONS = {
    "3% noise in each launch": {"noise": 0.03},
    "3% in each launch, experiment and run": {"noise": 0.03, "experiments": 0.03, "runs": 0.03},
    "30% of experiments 12× slower": {"noise": 0.02, "share": 0.3},
    "half of them, the reference too": {"noise": 0.02, "share": 0.5, "reference_too": True},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--layers", type=int, default=4)
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    layers = LAYERS[:: len(LAYERS) // options.layers][: options.layers]
    for name, condition in CONDITIONS.items():
        scores = []
        for seed in range(options.runs):
            with tempfile.TemporaryDirectory() as folder:
                scores.append(score(Unsteady(seed, **condition), layers, folder))
        lost = np.array([each.lost for each in scores])
        off = np.array([abs(each.stated.speedup / each.true_gain - 1) for each in scores])
        held = sum(each.stated.low <= each.true_gain <= each.stated.high for each in scores)
        width = np.nanmedian([each.stated.high / each.stated.speedup - 1 for each in scores])
        print(
            f"{name}: lost {lost.mean():.1%} (worst {lost.max():.1%}); the stated gain is off by "
            f"{off.mean():.1%} (worst {off.max():.1%}); its interval of ±{width:.1%} holds the "
            f"truth in {held} of {len(scores)}",
            flush=True,
        )


if __name__ == "__main__":
    main()
