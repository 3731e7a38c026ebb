"""The race's one rule: when had a tuner tried configs that bring the network near its best time?

A recorded sweep of the kind of build that the tuner times says what each config is worth.
"""

from collections import defaultdict
from math import inf
from typing import NamedTuple

from benchmarks.kernel_tuner_side import Offer, is_tunable
from gemm_tuner.inputs.configs import shipped_configs
from gemm_tuner.problem.experiment import layer_key
from gemm_tuner.problem.geometry import Role
from gemm_tuner.problem.measurement import DRIVER_LWS, Build, Status
from gemm_tuner.problem.rules import clamp
from gemm_tuner.results.sources import load_one
from gemm_tuner.results.table import experiments_of, local_sizes_of
from gemm_tuner.runners.opencl.kernels import KernelChooser

NEAR = 0.02
ALL = 512  # stands for h0 = 0, as many as fit, so that the values are in order
USUAL_LWS = 8, 2, 1  # where the driver's choice won, which Kernel Tuner cannot ask for


class Arrival(NamedTuple):
    seconds: float
    has_arrived: bool  # else the seconds are a lower bound
    evaluations: int  # in all for us, and on each layer for Kernel Tuner

    def __str__(self):
        return f"{'' if self.has_arrived else 'over '}{self.seconds:.2f} s"


class Course:
    def __init__(self, table):
        results = load_one(table)
        frame = results.frame[results.frame["status"] == Status.OK]
        self.device, self.builds = results.setup.device, set(frame["build"])
        self.time_us = dict(zip(experiments_of(frame), frame["time_us"].tolist(), strict=True))
        self.layers = {layer_key(layer): layer for layer in results.layers}
        self._sizes = dict(zip(self.time_us, local_sizes_of(frame), strict=True))
        self._best_us = dict.fromkeys(self.layers, inf)
        for each in self.time_us:
            self._note(self._best_us, each)
        self._chooser = KernelChooser(self.device, floors_multiply=True)

    def offers(self):
        """For Kernel Tuner. All layers get one space of parameters, so equal seeds share builds."""
        offers = {layer: {} for layer in self.layers.values()}
        for layer, own in offers.items():
            for config in filter(is_tunable, shipped_configs(layer.data_type)):
                experiment = layer.run_with(clamp(config, layer.shape))
                if experiment in self._sizes:
                    lws = self._sizes[experiment][Role.GEMM]
                    given = config._replace(h0=config.h0 or ALL)
                    own[given] = Offer(experiment, USUAL_LWS if lws == DRIVER_LWS else lws)
        return offers

    def generic_kernel(self, experiment):
        return self._chooser.timed(experiment, Build.GENERIC)[Role.GEMM]

    def lost(self, tried):
        """The network's time with each layer's best of these, as a share above its least."""
        found_us = dict.fromkeys(self.layers, inf)
        for each in tried:
            self._note(found_us, each)
        return self._lost(found_us)

    def arrival(self, dated, near):
        """From (seconds, experiment), in order."""
        found_us = dict.fromkeys(self.layers, inf)
        for count, (seconds, experiment) in enumerate(dated, 1):
            self._note(found_us, experiment)
            if self._lost(found_us) <= near:
                return Arrival(seconds, True, count)
        return Arrival(dated[-1][0], False, len(dated))

    def uniform_arrival(self, trials, near, is_cut_short=False):
        """As if Kernel Tuner had been given the least number of evaluations a layer that suffices.

        What a run that was cut short did not get to is taken to be perfect, and to take no time.
        """
        by_layer = defaultdict(list)
        for trial in trials:
            by_layer[layer_key(trial.experiment)].append(trial)
        unfinished = self.layers.keys() - list(by_layer)[:-1] if is_cut_short else ()
        found_us = dict.fromkeys(self.layers, inf)
        for count in range(1, max(map(len, by_layer.values()), default=0) + 1):
            for own in by_layer.values():
                self._note(found_us, own[:count][-1].experiment)
            hoped = {x: self._best_us[x] for x in unfinished if len(by_layer.get(x, ())) < count}
            if self._lost(found_us | hoped) <= near:
                return Arrival(self._seconds(by_layer, count), not hoped, count)
        return Arrival(sum(trial.seconds for trial in trials), False, count)

    def _seconds(self, by_layer, count):
        """A build that a later trial of an earlier layer paid for falls to its first real user."""
        build_s, total_s = {}, 0.0
        for own in by_layer.values():
            for place, trial in enumerate(own):
                kernel = self.generic_kernel(trial.experiment)
                if place < count:
                    total_s += trial.seconds + max(build_s.get(kernel, 0) - trial.compile_s, 0)
                    build_s[kernel] = 0
                else:
                    build_s.setdefault(kernel, trial.compile_s)
        return total_s

    def _note(self, found_us, experiment):
        if experiment in self.time_us:
            key = layer_key(experiment)
            found_us[key] = min(found_us[key], self.time_us[experiment])

    def _lost(self, found_us):
        found, best = (
            sum(layer.count * times[key] for key, layer in self.layers.items())
            for times in (found_us, self._best_us)
        )
        return found / best - 1
