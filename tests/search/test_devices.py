"""Which devices and layers `tune` takes on, and how it ends."""

import pytest
from msgspec.structs import replace

from gemm_tuner.journal.effort import Stop
from gemm_tuner.problem.errors import InputError
from gemm_tuner.problem.experiment import Config, DataType, Layer, Shape, Strategy
from gemm_tuner.problem.measurement import Purpose
from gemm_tuner.runners.base import RunnerLost
from gemm_tuner.runners.binaries.runner import ProgramRunner
from gemm_tuner.tune import output
from gemm_tuner.tune.run import tune
from tests.search.landscape import CONFIGS, LAYERS, time_us
from tests.sweep.simulated import DEVICE, SimulatedRunner
from tests.tuning_files import chosen_configs

SOME_CONFIGS = CONFIGS[1::16]
POOR = Config.from_fields(Strategy.RESHAPED_RHS_ONLY, 8, 16, 2, 1, 0, 1, 0)
FEW = [replace(layer, default_config=POOR) for layer in LAYERS[:2]]


def named(name, **details):
    return SimulatedRunner(device=replace(DEVICE, name=name, **details), time_us=time_us)


def answers(folder, target="g610", layers=FEW):
    return chosen_configs(folder / "heuristics.mlgo", target, layers)


def test_a_mali_whose_name_cannot_be_written_is_tuned_under_a_stand_in(plug_in, tmp_path):
    plug_in(named("Mali-LODX r0p0"))
    tuning = tune(FEW, tmp_path, configs=SOME_CONFIGS)
    assert all(answers(tmp_path, "g610"))
    assert "renames it g610" in " ".join(str(tuning).split())
    assert "GPUTarget::G610" in tuning.report_path.read_text()


def test_several_gpus_and_data_types_go_into_one_file(plug_in, tmp_path):
    plug_in(named("Mali-G610"), named("Mali-G52"))
    layers = [replace(FEW[0], data_type=data_type) for data_type in DataType]
    tuning = tune(layers, tmp_path, configs=SOME_CONFIGS)
    assert all(answers(tmp_path, "g610", layers) + answers(tmp_path, "g52", layers))
    assert len({path.parent for path in tuning.model_paths if path.exists()}) == 2
    assert "on Mali-G610" in str(tuning) and "on Mali-G52" in str(tuning)


def test_two_drivers_of_one_gpu_get_a_file_each(plug_in, tmp_path):
    plug_in(named("Mali-G610", driver="old"), named("Mali-G610", driver="new"))
    first, second = tune(FEW, tmp_path, configs=SOME_CONFIGS).exports
    assert first.folder != second.folder
    assert all(answers(first.folder) + answers(second.folder))


def test_layers_that_acl_gives_to_mmul_are_not_measured(plug_in, tmp_path):
    runner = plug_in(named("Mali-G715"))
    large = Layer(Shape(200, 64, 64))
    tuning = tune([FEW[0], large], tmp_path, configs=SOME_CONFIGS, acl_version="v24.08")
    assert "1 left to ACL: on a g715, ACL runs its MMUL kernel" in str(tuning)
    assert large.shape not in {request.experiment.shape for request in runner.asked}


def test_acls_programs_are_not_asked_for_qasymm8(plug_in, tmp_path):
    runner = plug_in()
    runner.capabilities = ProgramRunner.capabilities
    with pytest.raises(InputError, match="cannot time 8-bit"):
        tune(FEW, tmp_path, data_type="qasymm8")
    assert not runner.asked


def test_a_time_budget_ends_a_search_that_would_take_an_hour(plug_in, tmp_path):
    plug_in(SimulatedRunner(time_us=time_us, seconds=0.01))
    layers = [Layer(Shape(8 + size, 64, 64)) for size in range(3)]
    effort = tune(layers, tmp_path, budget="2s").devices[0].effort
    assert effort.stop is Stop.TIME
    assert effort.measured < 400


def test_a_lost_board_leaves_files_for_what_is_known(plug_in, tmp_path):
    class Runner(SimulatedRunner):
        def ready(self):
            if sum(request.purpose is not Purpose.DRIFT for request in self.asked) > 10:
                raise RunnerLost("unplugged")
            return super().ready()

    plug_in(Runner(time_us=time_us))
    assert tune(FEW, tmp_path, configs=CONFIGS).devices[0].effort.stop is Stop.LOST
    assert all(answers(tmp_path))


def test_ctrl_c_after_the_search_still_leaves_the_files(plug_in, tmp_path, monkeypatch):
    def fit(ranking, real=output.fit):
        monkeypatch.setattr(output, "fit", real)
        raise KeyboardInterrupt

    plug_in()
    monkeypatch.setattr(output, "fit", fit)
    assert tune(FEW, tmp_path, configs=SOME_CONFIGS).interrupted
    assert all(answers(tmp_path))


def test_the_shortest_time_budget_still_times_acls_choices_and_writes_a_file(plug_in, tmp_path):
    plug_in()
    assert tune(FEW, tmp_path, budget="0.000001s").devices[0].gains.compared == len(FEW)
    assert len(answers(tmp_path)) == len(FEW)
