"""Output folders: ACL's, and those of a real session on the simulated device."""

import shutil
import time
from itertools import count
from pathlib import Path
from unittest.mock import patch

from gemm_tuner.measure.session import Session
from gemm_tuner.problem.experiment import Layer
from gemm_tuner.problem.measurement import Request, Timing
from gemm_tuner.runners.base import FixedPool
from tests.sweep.simulated import SimulatedRunner, some_configs, some_shapes

ACL_RESULTS = Path(__file__).parents[1] / "boards" / "acl_results" / "h100"
CUT_FILE = "native_784_128_1152_1_4_4_4_f32.mlgo_benchmark"
LAYERS = [
    Layer(shape, name=f"conv{i}", default_config=some_configs(1)[0])
    for i, shape in enumerate(some_shapes(14))
]


def cut_short(folder):
    """A copy of ACL's results, in which one file has lost its end."""
    copy = shutil.copytree(ACL_RESULTS, folder / "cut")
    (copy / CUT_FILE).write_text((copy / CUT_FILE).read_text()[:300])
    return copy


def write_journal(folder, layers, configs, runner=None, samples=4):
    timing = Timing(iterations=samples + 1)
    requests = [Request(x.run_with(config), timing=timing) for x in layers for config in configs]
    # The simulated device can finish within one tick of the journal's clock, leaving no charts.
    with (
        patch("gemm_tuner.journal.run_writer._now", count(time.time(), 0.01).__next__),
        Session(folder, FixedPool(runner or SimulatedRunner()), timing) as session,
    ):
        session.note_layers(layers)
        session.measure(requests)
    return folder
