"""What the device benchmarks share: a table's shapes and configs, and a cold, timed command."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from gemm_tuner.problem.experiment import Config, Shape
from gemm_tuner.results.sources import load_one
from gemm_tuner.results.table import SHAPE_COLUMNS, configs_of


class Job(NamedTuple):
    shapes: list[Shape]
    configs: list[Config]

    @classmethod
    def of(cls, table):
        frame = load_one(table).frame
        shapes = frame[SHAPE_COLUMNS].drop_duplicates().to_numpy().tolist()
        return cls(list(map(Shape._make, shapes)), list(dict.fromkeys(configs_of(frame))))

    @property
    def experiments(self):
        return len(self.shapes) * len(self.configs)

    def write(self, folder):
        """Returns the options that name the two files."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        shapes, configs = Path(folder, "shapes.csv"), Path(folder, "configs.csv")
        pd.DataFrame(self.shapes).to_csv(shapes, index=False)
        pd.DataFrame(self.configs).to_csv(configs, index=False)
        return ["-g", shapes, "-c", configs]


def run_cold(*arguments):
    """Runs Python with every compiler cache empty. Returns its wall seconds and its output."""
    with tempfile.TemporaryDirectory() as caches:
        names = "XDG_CACHE_HOME", "CUDA_CACHE_PATH", "POCL_CACHE_DIR"
        environment = os.environ | {name: f"{caches}/{name}" for name in names}
        started = time.monotonic()
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        seconds = time.monotonic() - started
    if done.returncode:
        sys.exit(done.stderr)
    return seconds, done


def cold_command(*arguments):
    return run_cold("-m", "gemm_tuner", *arguments)
