"""Ranks Kernel Tuner's strategies and options for `benchmarks.race`, with no device.

    python -m benchmarks.race_replay GENERIC_TABLE [--seeds 5] [--only WORD]...

Its real strategies run on the recorded times. The clock is their own CPU time, plus a fixed cost
for each layer, each new build and each launched config.
"""

import argparse
import random
import time
from math import inf
from statistics import median
from unittest.mock import patch

from threadpoolctl import threadpool_limits

from benchmarks.kernel_tuner_side import Setting, config_of, search
from benchmarks.race_rule import NEAR, Course

VARIATIONS = {
    "brute_force": [{}],
    "random_sample": [{}],
    "bayes_opt": [
        {},
        {"popsize": 5},
        *({"popsize": 10, "method": method} for method in ("ei", "poi", "lcb")),
        {"popsize": 20, "method": "ei"},
        {"popsize": 10, "method": "ei", "samplingmethod": "random"},
    ],
    "genetic_algorithm": [
        {},
        {"popsize": 10, "mutation_chance": 5},
        {"mutation_chance": 5},
        {"popsize": 40},
    ],
    "dual_annealing": [{}, {"method": "Powell"}],
    "greedy_ils": [{}, {"restart": False}, {"random_walk": 0.5}],
    "greedy_mls": [{}, {"neighbor": "adjacent"}],
    "mls": [{}],
    "pso": [{}, {"popsize": 10}],
    "simulated_annealing": [{}, {"T": 0.3}],
    "diff_evo": [{}, {"popsize": 3}],
    "firefly_algorithm": [{}],
    "hybrid_vndx": [{}],
    "adaptive_tabu_greywolf": [{}, {"pack_size": 16}],
}
WITHOUT_START = "brute_force", "random_sample", "bayes_opt", "hybrid_vndx", "adaptive_tabu_greywolf"


class RecordedDevice:
    """Stands in for Kernel Tuner's `DeviceInterface`."""

    units, requires_warmup, max_threads = {}, False, 1024

    def __init__(self, course, offers, costs, seed):
        self._offers = offers
        self._course, self._costs, self._random = course, costs, random.Random(seed)
        self._built, self._spent_s, self._layer = set(), 0.0, None

    def clock(self):
        return time.process_time() + self._spent_s

    def kernel_arguments(self, layer):
        self._layer = layer
        return {"kernel_source": lambda _: "", "problem_size": 1, "arguments": []}

    def open(self, *_, **__):
        self._spent_s += self._costs.open
        return self

    def ready_argument_list(self, arguments):
        return arguments

    def get_environment(self):
        return {}

    def compile_and_benchmark(self, _source, _arguments, parameters, *_):
        experiment = self._offers[self._layer][config_of(parameters)].experiment
        kernel = self._course.generic_kernel(experiment)
        build_s = self._costs.build * (kernel not in self._built)
        self._built.add(kernel)
        self._spent_s += build_s + self._costs.launch
        noise = self._random.lognormvariate(0, self._costs.noise)
        time_ms = self._course.time_us[experiment] / 1000 * noise
        unused = dict.fromkeys(("verification_time", "benchmark_time"), 0)
        return {"time": time_ms, "times": [time_ms], "compile_time": 1000 * build_s, **unused}


def replay(course, setting, costs):
    offers = course.offers()
    device, trials = RecordedDevice(course, offers, costs, setting.seed), []
    with patch("kernel_tuner.runners.sequential.DeviceInterface", device.open):
        search(offers, setting, device.kernel_arguments, trials.append, device.clock)
    return trials


def summary(course, setting, costs, seeds):
    runs = [replay(course, setting._replace(seed=seed), costs) for seed in range(seeds)]
    arrivals = [course.uniform_arrival(trials, NEAR) for trials in runs]
    seconds = median(each.seconds if each.has_arrived else inf for each in arrivals)
    lost = median(course.lost(trial.experiment for trial in trials) for trials in runs)
    whole_s = median(sum(trial.seconds for trial in trials) for trials in runs)
    each = (f"{x.seconds:.0f} s at {x.evaluations}" if x.has_arrived else "never" for x in arrivals)
    return f"{seconds:.1f} s ({', '.join(each)}); {lost:.1%} lost after all {whole_s:.0f} s"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--only", action="append", help="settings whose name has this in it")
    parser.add_argument("--evaluations", type=int, help="for each layer [default: its configs]")
    parser.add_argument("--build", type=float, default=0.12, help="seconds")
    parser.add_argument("--launch", type=float, default=0.005, help="seconds, for a cached build")
    parser.add_argument("--open", type=float, default=0.1, help="seconds, for each layer")
    parser.add_argument("--noise", type=float, default=0.01)
    given = parser.parse_args()
    course = Course(given.table)
    for strategy, variations in VARIATIONS.items():
        for options in variations:
            for carries in (False,) if strategy in WITHOUT_START else (False, True):
                name = f"{strategy} {options}{' carrying' * carries}"
                if not given.only or any(word in name for word in given.only):
                    setting = Setting(strategy, options, given.evaluations, carries)
                    with threadpool_limits(1):
                        print(f"{name}: {summary(course, setting, given, given.seeds)}", flush=True)


if __name__ == "__main__":
    main()
