"""A table's shapes and configs, as a job for the device benchmarks."""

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
