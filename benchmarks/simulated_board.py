"""How soon `tune` is within 2% of the best on a simulated board, in real time.

    python -m benchmarks.simulated_board TABLE [--cores 4] [--build 0.4] [--slowdown 40] ...

TABLE is a SOURCE with every candidate's time. Builds and kernels are sleeps, so the search itself
has this machine's speed. A kernel's time does not depend on its local size here.
"""

import argparse
import logging
import random
import tempfile
import threading
import time
from collections import deque
from dataclasses import dataclass

import numpy as np

from gemm_tuner import api
from gemm_tuner.measure.cost import request_work, shape_work
from gemm_tuner.problem.experiment import layer_key
from gemm_tuner.problem.geometry import Role
from gemm_tuner.results.table import experiments_of
from gemm_tuner.runners.base import Building
from gemm_tuner.runners.opencl.kernels import KernelChooser

NEAR = 0.02


@dataclass
class Board:
    cores: int = 4
    build: float = 0.4  # seconds
    slowdown: float = 40.0
    noise: float = 0.03
    link: float = 0.002  # seconds for a round trip, which a batch pays once for each shape
    request: float = 0.0005  # seconds of the host for each


class SimulatedBoard(api.Runner):
    capabilities = api.Capabilities(builds=True)

    def __init__(self, table, board, seed):
        self.setup = api.Setup("simulated", table.setup.device)
        times = (table.frame["time_us"] * board.slowdown).tolist()
        self.true_us = dict(zip(experiments_of(table.frame), times, strict=True))
        self.timed = []  # when, and what
        self._board, self._random = board, random.Random(seed)
        self._chooser = KernelChooser(self.setup.device, floors_multiply=True)
        self.built, self._begun, self._todo = set(), set(), deque()
        self._is_open = True
        for _ in range(board.cores):
            threading.Thread(target=self._build, daemon=True).start()

    def offered(self, layer):
        return [each for each in self.true_us if layer_key(each) == layer_key(layer)]

    def build_key(self, request):
        key = self._chooser.timed(request.experiment, request.build)[Role.GEMM]
        return None if key in self.built else key

    def build_ahead(self, requests):
        keys = dict.fromkeys(filter(None, map(self.build_key, requests)))
        self._todo = deque(key for key in keys if key not in self._begun)

    def building(self):
        pending = len(self._todo) + len(self._begun) - len(self.built)
        return Building(self._board.build, self._board.cores, pending)

    def _build(self):
        while self._is_open:
            try:
                self._begun.add(key := self._todo.popleft())
            except IndexError:
                time.sleep(0.005)
            else:
                time.sleep(self._board.build)
                self.built.add(key)

    def prepare(self, requests, progress):
        if any(map(self.build_key, requests)):
            self.build_ahead(requests)
        while any(map(self.build_key, requests)):
            time.sleep(0.005)

    def measure(self, requests):
        board, due, shape = self._board, time.monotonic(), None
        for request in requests:
            experiment, timing = request.experiment, request.timing
            time_us = self.true_us.get(experiment, 10 * board.slowdown)
            device_us = time_us * request_work(request) / shape_work(experiment.shape)
            due += max(device_us / 1e6, board.request) + board.link * (shape != experiment.shape)
            shape = experiment.shape
            time.sleep(max(due - time.monotonic(), 0))
            self.timed.append((time.monotonic(), experiment))
            count = timing.samples if request.pinned is None else timing.iterations
            samples = [time_us * self._random.lognormvariate(0, board.noise) for _ in range(count)]
            launch = api.Launch(Role.GEMM, "gemm", (1, 1, 1), (8, 2, 1), tuple(samples))
            answer = experiment, api.Status.OK, request.purpose, (launch,)
            yield api.Observation(*answer, build=request.build, device_us=device_us)

    def close(self):
        self._is_open = False


def run(table, board, seed):
    """Seconds until the winners had been timed, seconds in all, the time lost, and builds."""
    runner = SimulatedBoard(table, board, seed)
    counts = {layer_key(layer): layer.count for layer in table.layers}
    best_us, found_us = dict.fromkeys(counts, np.inf), dict.fromkeys(counts, np.inf)
    for experiment, time_us in runner.true_us.items():
        best_us[layer_key(experiment)] = min(time_us, best_us[layer_key(experiment)])

    def lost(times_us):
        return (
            np.divide(*(sum(n * x[key] for key, n in counts.items()) for x in (times_us, best_us)))
            - 1
        )

    with tempfile.TemporaryDirectory() as folder:
        choice = api.RunnerChoice(runner=runner)
        started, near_s = time.monotonic(), np.inf
        tuning = api.tune(table.layers, folder, seed=seed, choice=choice, cold=True)
        seconds = time.monotonic() - started
    for at, experiment in runner.timed:
        if (key := layer_key(experiment)) in counts and near_s == np.inf:
            found_us[key] = min(found_us[key], runner.true_us.get(experiment, np.inf))
            near_s = at - started if lost(found_us) <= NEAR else np.inf
    chosen = experiments_of(api.winners(tuning.devices[0].results))
    chosen_us = {layer_key(each): runner.true_us[each] for each in chosen}
    return near_s, seconds, lost(chosen_us), len(runner.built), len(runner.timed)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table")
    for name, default in vars(Board()).items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("-v", action="store_true")
    options = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("gemm_tuner").setLevel(logging.DEBUG if options.v else logging.ERROR)
    table = api.load_one(options.table)
    board = Board(**{name: getattr(options, name) for name in vars(Board())})
    for seed in range(options.seeds):
        near_s, seconds, lost, builds, requests = run(table, board, seed)
        print(
            f"Seed {seed}: within {NEAR:.0%} after {near_s:.1f} s; done after {seconds:.1f} s with "
            f"{lost:.2%} of the time lost, {builds} builds and {requests} requests",
            flush=True,
        )


if __name__ == "__main__":
    main()
