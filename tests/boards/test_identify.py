import pytest

from gemm_tuner.problem.device import UNKNOWN_GPU
from gemm_tuner.runners.heat import parse_sensors
from tests.runtimes import runner_on


def test_the_agent_describes_the_device_that_the_programs_use(open_board, programs, via):
    with runner_on() as local:
        programs.set(version=local.setup.device.version)
    assert open_board(*via).setup.device == local.setup.device


def test_the_programs_and_our_kernels_share_the_name_by_which_they_take_turns(open_board):
    with runner_on() as ours:
        assert open_board().setup.board == ours.setup.board


def test_a_device_that_the_agent_cannot_find_gets_no_guessed_name(open_board, caplog):
    assert open_board().setup.device.name == UNKNOWN_GPU
    assert "does not tell its GPU's name" in caplog.text


@pytest.mark.parametrize(
    ("zones", "celsius"),
    [
        ({"soc-thermal": 70000, "gpu-thermal": 55500}, 55.5),
        ({"cpu_thermal": 61000, "gpu-thermal": -274000}, 61),
        ({"x86_pkg_temp": 90000}, None),
    ],
)
def test_the_gpus_own_sensor_is_preferred(zones, celsius):
    listing = "".join(
        f"/sys/class/thermal/thermal_zone{i}/type:{name}\n"
        f"/sys/class/thermal/thermal_zone{i}/temp:{reading}\n"
        for i, (name, reading) in enumerate(zones.items())
    )
    assert parse_sensors(listing)[0].temperature_c == celsius
