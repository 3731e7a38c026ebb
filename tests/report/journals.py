"""Output folders, written by a real session on the simulated device."""

from gemm_tuner.problem.measurement import Request, Timing
from gemm_tuner.runners.base import FixedPool
from gemm_tuner.sweep.session import Session
from tests.sweep.simulated import SimulatedRunner


def write_journal(folder, layers, configs, runner=None, samples=4):
    timing = Timing(iterations=samples + 1)
    requests = [Request(x.run_with(config), timing=timing) for x in layers for config in configs]
    with Session(folder, FixedPool(runner or SimulatedRunner()), timing) as session:
        session.note_layers(layers)
        session.measure(requests)
    return folder
