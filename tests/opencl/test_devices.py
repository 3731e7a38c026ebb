import os

import pytest

from gemm_tuner.problem.device import FP16, Device
from gemm_tuner.problem.errors import InputError, TunerError
from gemm_tuner.problem.experiment import DataType
from gemm_tuner.runners.choice import RunnerChoice
from gemm_tuner.runners.devices import ListedDevice
from gemm_tuner.runners.opencl.advice import mali_advice
from gemm_tuner.runners.opencl.inventory import select_devices
from gemm_tuner.runners.pools import open_pools
from tests.runtimes import runner_on

CPU = Device("pthread", platform="Portable Computing Language", is_gpu=False)
DEVICES = [CPU, CPU, Device("H100"), Device("Mali-G610 r0p0", extensions=(FP16,))]
# Lists the real device twice, first as a GPU that builds nothing.
A_USELESS_GPU = """\
from gemm_tuner.runners.opencl import driver, local_driver
real, info = local_driver.all_devices()[0], local_driver.device_info
class Impostor:
    pass
local_driver.all_devices = lambda: [Impostor, real]
useless = {"NAME": "Useless", "TYPE": 4}
local_driver.device_info = lambda device: info(real) | (useless if device is Impostor else {})
import pyopencl
context, build = pyopencl.Context, local_driver.LocalDriver.build
pyopencl.Context = lambda devices: context([real])
def refuse(self, code):
    if self.device.name == "Useless":
        raise driver.BuildFailed("no linker")
    return build(self, code)
local_driver.LocalDriver.build = refuse
"""


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ({}, ([2, 3, 0, 1], False)),
        ({"data_types": (DataType.F16,)}, ([3, 2, 0, 1], False)),
        ({"device": "ALL"}, ([2, 3], True)),
        ({"device": "3, 0"}, ([3, 0], True)),
        ({"device": "portable"}, ([0, 1], False)),
        ({"device": "610"}, ([3], False)),
    ],
)
def test_gpus_come_first_unless_the_user_chooses(choice, expected):
    assert select_devices(DEVICES, RunnerChoice(**choice)) == expected


@pytest.mark.parametrize("wanted", ["6", "adreno"])
def test_an_unknown_device_is_refused_with_the_list(wanted):
    with pytest.raises(InputError, match=rf"3 \(Mali-G610 r0p0\); got '{wanted}'"):
        select_devices(DEVICES, RunnerChoice(device=wanted))


def test_a_device_that_cannot_build_is_passed_over(customise, caplog):
    customise(A_USELESS_GPU)
    with runner_on() as runner:
        assert runner.setup.device.name != "Useless"
    assert "Useless: it cannot build a kernel: no linker" in caplog.text
    with pytest.raises(TunerError, match="no linker"):
        open_pools(RunnerChoice(device="0"))


def test_equal_devices_share_a_sweep(customise, run_cli, tmp_path):
    customise(
        "from gemm_tuner.runners.opencl import local_driver\n"
        "twice = local_driver.all_devices()[:1] * 2\n"
        "local_driver.all_devices = lambda: twice\n"
    )
    (tmp_path / "shapes.csv").write_text("".join(f"8,8,{k},1\n" for k in range(1, 41)))
    (tmp_path / "configs.csv").write_text("2,2,2\n")
    options = ["-s", "native", "-g", "shapes.csv", "-c", "configs.csv", "--device", "0,1"]
    assert run_cli("sweep", *options, cwd=tmp_path).returncode == 0
    assert run_cli("results", tmp_path / "out").stdout.count(",ok,") == 40
    journal = (tmp_path / "out/journal.jsonl").read_text()
    assert ':0"' in journal
    assert ':1"' in journal


def test_without_a_driver_the_commands_say_what_to_install(customise, run_cli, tmp_path):
    customise("import pyopencl\npyopencl.get_platforms = list\n")
    for arguments in (["devices"], ["tune", "-g", "bert_tiny", "-o", tmp_path / "out"]):
        done = run_cli(*arguments)
        assert (done.returncode, done.stdout) == (1, "")
        assert "pocl-opencl-icd" in done.stderr
    assert "no OpenCL driver" in run_cli("--version").stdout


def test_a_mali_that_is_present_but_unusable_gets_advice(tmp_path, monkeypatch):
    assert mali_advice(tmp_path) == []
    device = tmp_path / "sys/class/drm/renderD128/device"
    device.mkdir(parents=True)
    (tmp_path / "panthor").mkdir()
    (device / "driver").symlink_to(tmp_path / "panthor")
    assert "panthor kernel driver" in mali_advice(tmp_path)[0]
    (tmp_path / "dev").mkdir()
    (tmp_path / "dev/mali0").touch()
    assert "libmali" in mali_advice(tmp_path)[0]
    monkeypatch.setattr(os, "access", lambda *_: False)  # root may open anything
    assert "usermod -aG" in mali_advice(tmp_path)[0]


def test_each_acl_version_names_the_device():
    text = str(ListedDevice(0, Device("Mali-G720-Immortalis"), None))
    assert "g72 (v23.02 to v23.11); g720 (v24.01 to v24.12); g720 (v25.01 to v52.4)" in text


@pytest.mark.parametrize("data_type", [DataType.F32, DataType.QASYMM8])
def test_the_acl_version_keeps_only_quantised_results_apart(data_type):
    with (
        runner_on(data_types=(data_type,), acl_version="v24.08") as old,
        runner_on(data_types=(data_type,)) as new,
    ):
        assert (old.setup == new.setup) == data_type.is_float
