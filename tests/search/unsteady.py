"""A simulated GPU whose readings cannot all be trusted, and what `tune` makes of it."""

import zlib
from random import Random
from typing import NamedTuple

from gemm_tuner import api
from gemm_tuner.problem.rules import clamp
from tests.search.landscape import CONFIGS, time_us
from tests.sweep.simulated import SimulatedRunner


class Unsteady(SimulatedRunner):
    """`share` of the experiments take 12× as long. The other options are relative deviations."""

    def __init__(self, seed, share=0.0, reference_too=False, experiments=0.0, runs=0.0, **options):
        super().__init__(time_us=time_us, seed=seed, **options)
        self.seed, self.share, self.reference_too = seed, share, reference_too
        self.experiments, self.runs = experiments, runs

    def answer(self, request):
        self.slowness = self._random.lognormvariate(0, self.experiments)
        # Each context puts a kernel's buffers elsewhere, for as long as it lasts.
        place = f"{self.seed} {self.contexts} {request.experiment}"
        if request.purpose is not api.Purpose.DRIFT:
            self.slowness *= Random(zlib.crc32(place.encode())).lognormvariate(0, self.runs)
        is_exposed = self.reference_too or request.purpose is not api.Purpose.DRIFT
        if is_exposed and self._random.random() < self.share:
            self.slowness *= 12
        return super().answer(request)


class Score(NamedTuple):
    lost: float  # by what the file makes ACL run
    true_gain: float
    stated: api.Gains


def score(runner, layers, folder):
    choice = api.RunnerChoice(runner=runner)
    tuning = api.tune(layers, folder, configs=CONFIGS, seed=runner.seed, choice=choice, cold=True)
    gains = tuning.devices[0].gains
    chosen_us = baseline_us = best_us = 0
    for row in gains.layers.itertuples():
        layer = api.Layer((row.m, row.n, row.k, row.b))
        rivals = [row.baseline_config, *(clamp(config, layer.shape) for config in CONFIGS)]
        chosen = row.config if row.standing.is_claimed else row.baseline_config
        chosen_us += time_us(layer.run_with(chosen))
        baseline_us += time_us(layer.run_with(row.baseline_config))
        best_us += min(time_us(layer.run_with(config)) for config in rivals)
    return Score(chosen_us / best_us - 1, baseline_us / chosen_us, gains)
