"""A device made of arithmetic, for tests and benchmarks that need no driver."""

import random
import threading
import zlib

from gemm_tuner.problem.device import FP16, Device
from gemm_tuner.problem.experiment import Config, DataType, Experiment, Shape, Strategy
from gemm_tuner.problem.geometry import Role, global_size, roles
from gemm_tuner.problem.measurement import Condition, Launch, Observation, Request, Setup, Status
from gemm_tuner.problem.rules import unsupported_reason
from gemm_tuner.runners.base import Runner, RunnerCrashed

DEVICE = Device("Mali-G610 r0p0", "simulated", compute_units=4, extensions=(FP16,))


def true_time_us(experiment):
    """The same in every process. Configs differ by up to 2×, and by shape."""
    m, n, k, b = experiment.shape
    luck = zlib.crc32(str(experiment).encode()) / 2**32
    return (5 + m * n * k * b / 1e5) * (1 + luck)


def some_shapes(count):
    return [Shape(32 + 8 * index, 64, 48) for index in range(count)]


def some_configs(count):
    """Valid for every data type."""
    blocks = [(m0, n0, k0) for m0 in (1, 2, 3, 4) for n0 in (2, 4, 8) for k0 in (2, 4, 8, 16)]
    fields = [(*blocks[index % 48], 1 + index // 48, 1, 1, 0) for index in range(count)]
    return [Config.from_fields(Strategy.RESHAPED_RHS_ONLY, *each) for each in fields]


def some_requests(shapes, configs):
    return [
        Request(Experiment(shape, config, DataType.F32))
        for shape in some_shapes(shapes)
        for config in some_configs(configs)
    ]


class SimulatedRunner(Runner):
    """Change `slowness` as it runs, or override `answer`, to make it misbehave.

    `seconds` is the wall time of each answer. A named board takes the device lock, like a real one.
    """

    def __init__(
        self, board="", *, slowness=1.0, noise=0.0, seconds=0.0, seed=0, device=DEVICE, time_us=None
    ):
        self.setup = Setup("simulated", device, "1", board)
        self.slowness, self.noise, self.seconds = slowness, noise, seconds
        self.time_us = time_us or true_time_us
        self.asked = []  # every request, drift checks included
        self.contexts = 0
        self.killed = threading.Event()
        self.killed.set()
        self._random = random.Random(seed)

    def ready(self):
        self.contexts += self.killed.is_set()
        self.killed.clear()
        return Condition()

    def measure(self, requests):
        for request in requests:
            self.asked.append(request)
            self.pause(self.seconds)
            yield self.answer(request)

    def pause(self, seconds):
        """None hangs until its time limit."""
        if self.killed.wait(seconds):
            raise RunnerCrashed("the simulated driver was killed")

    def answer(self, request):
        experiment, iterations = request.experiment, request.timing.iterations
        if reason := unsupported_reason(experiment, self.setup.device):
            return Observation.failed(request, Status.UNSUPPORTED, reason)
        total_us = self.time_us(experiment) * self.slowness
        count = max(iterations - (request.pinned is None), 1)
        launches = []
        for role in (kernels := roles(experiment)):
            share = 1 - 0.1 * (len(kernels) - 1) if role is Role.GEMM else 0.1
            noises = (self._random.lognormvariate(0, self.noise) for _ in range(count))
            samples = tuple(round(total_us * share * noise, 3) for noise in noises)
            untuned_us = round(1.1 * total_us * share, 3) if request.pinned is None else None
            gws = global_size(experiment, role)
            launches.append(Launch(role, f"simulated_{role}", gws, (2, 2, 1), samples, untuned_us))
        device_us = round(total_us * iterations, 3)
        return Observation(
            experiment,
            Status.OK,
            request.purpose,
            tuple(launches),
            "",
            request.build,
            True,
            "",
            device_us,
        )

    def kill(self):
        self.killed.set()
