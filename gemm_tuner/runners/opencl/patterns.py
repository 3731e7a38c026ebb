"""Each shape's reference, on the device. Runs in the child process."""

from typing import NamedTuple

import numpy as np

from gemm_tuner.problem.experiment import Experiment, layer_key
from gemm_tuner.problem.memory import budget_bytes
from gemm_tuner.problem.quantisation import Requantisation
from gemm_tuner.problem.reference import make_reference, reference_bytes
from gemm_tuner.runners.opencl.driver import Buffer, Driver

_ALIGNMENT = 16
_BUDGET_SHARE = 0.05


class Pattern(NamedTuple):
    period: tuple[int, int, int]  # columns, rows, batches
    start: int
    element_bytes: int


class Patterns(NamedTuple):
    """One period of each operand and expected output, in one buffer."""

    buffer: Buffer
    places: dict[str, Pattern]
    stage: Requantisation | None


class PatternStore:
    """Keeps what it made, because a search returns to every shape in every round."""

    def __init__(self, driver: Driver, floors_multiply: bool) -> None:
        self._driver = driver
        self._floors_multiply = floors_multiply
        self._limit_bytes = _BUDGET_SHARE * budget_bytes(driver.device)
        self._kept: dict[object, Patterns] = {}
        self.kept_bytes = 0

    def bytes_to_make(self, experiment: Experiment) -> int:
        return 0 if layer_key(experiment) in self._kept else reference_bytes(experiment.shape)

    def of(self, experiment: Experiment) -> Patterns:
        key = shape, data_type, variant = layer_key(experiment)
        if key not in self._kept:
            if self.kept_bytes > self._limit_bytes:
                self._kept, self.kept_bytes = {}, 0
            reference = make_reference(shape, data_type, variant, self._floors_multiply)
            joined, places = bytearray(), {}
            for name, array in reference._asdict().items():
                if isinstance(array, np.ndarray):
                    batches, rows, columns = array.shape
                    places[name] = Pattern((columns, rows, batches), len(joined), array.itemsize)
                    joined += array.tobytes() + bytes(-array.nbytes % _ALIGNMENT)
            buffer = self._driver.upload(np.frombuffer(joined, np.uint8))
            self._kept[key] = Patterns(buffer, places, reference.stage)
            self.kept_bytes += len(joined)
        return self._kept[key]
