"""Scripts and notebooks give names, lists and NumPy's integers."""

import msgspec
import numpy as np
import pytest

from gemm_tuner.problem.errors import InputError
from gemm_tuner.problem.experiment import Config, DataType, Layer, Shape, Strategy
from gemm_tuner.problem.measurement import DRIVER_LWS, Timing, TunerMode
from gemm_tuner.runners.choice import Parallel, RunnerChoice


def test_a_timing_takes_the_name_of_a_mode_and_lists_of_sizes():
    timing = Timing("Off", np.int64(3), [[8, 2], np.array([4, 4, 2]), (0, 0)])
    assert timing.mode is TunerMode.OFF
    assert timing.local_sizes == ((8, 2, 1), (4, 4, 2), DRIVER_LWS)
    assert msgspec.json.decode(msgspec.json.encode(timing), type=Timing) == timing


def test_layers_and_configs_become_what_the_journal_stores():
    layer = Layer(np.array([3, 4, 5]), "QASYMM8")
    config = Config("Native", *np.array([2, 3, 4]), h0=7).normalised()
    assert layer.data_type is DataType.QASYMM8
    assert config.strategy is Strategy.NATIVE
    stored = msgspec.json.encode([layer.shape, config])
    assert stored == msgspec.json.encode([Shape(3, 4, 5), Config(Strategy.NATIVE, 2, 3, 4)])


def test_a_choice_takes_a_number_one_board_and_names(tmp_path):
    choice = RunnerChoice(device=0, via="adb", parallel="Never", binaries=str(tmp_path))
    assert (choice.device, choice.via, choice.binaries) == ("0", ("adb",), tmp_path)
    assert choice.parallel is Parallel.NEVER


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        (Timing, "mode", "quick"),
        (Timing, "iterations", 0),
        (Timing, "local_sizes", (8, 2)),
        (Timing, "local_sizes", [(8, -2)]),
        (RunnerChoice, "jobs", -1),
    ],
)
def test_other_values_are_refused(kind, name, value):
    with pytest.raises(InputError, match="expected"):
        kind(**{name: value})
