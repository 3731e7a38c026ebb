"""Which library the agent takes, and what it says of the devices."""

from contextlib import closing
from ctypes.util import find_library as find_soname
from pathlib import Path

import pytest

from gemm_tuner.runners.agent.install import install_agent
from gemm_tuner.runners.opencl.agent_library import connect, find_library
from tests.runtimes import as_a_board, runner_on

# As on some Rockchip boards: ACL's first names fail, PyOpenCL sees a CPU, and libmali has a GPU.
ONLY_LIBMALI_HAS_A_GPU = """\
from gemm_tuner.runners.opencl.agent_library import Library
info = Library._info
mali = {"NAME": "Mali-G610 r0p0", "TYPE": 4}
Library._info = lambda self, id: info(self, id) | (mali if self.name == "libmali.so" else {})
"""


@pytest.fixture
def libmali(tmp_path, monkeypatch):
    loader = next(Path("/usr/lib").glob(f"*-linux-gnu*/{find_soname('OpenCL')}"))
    (tmp_path / "libmali.so").symlink_to(loader)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))


@pytest.mark.parametrize("runtime", ["default", "intel"])
def test_a_device_is_the_same_through_the_agent(runtime):
    with runner_on(runtime) as direct, runner_on(runtime, agent=True) as distant:
        assert distant.setup.device == direct.setup.device


def test_a_mali_without_an_icd_file_is_used_locally(customise, libmali, run_cli, tmp_path):
    customise(ONLY_LIBMALI_HAS_A_GPU)
    done = run_cli("sweep", "-gbert_tiny", "-snative", "-n1", "-o", tmp_path / "out")
    assert " on Mali-G610 r0p0" in done.stderr
    assert ": 1 ok" in done.stderr


def test_android_has_names_and_folders_of_its_own(libmali, tools):
    route = install_agent(as_a_board())._replace(is_android=True)
    with closing(connect(route)) as connection:
        library, tried = find_library(connection)
    names = [line.partition(": ")[0] for line in tried if not line.startswith("libOpenCL.so")]
    assert library.infos
    assert names[:3] == ["libGLES_mali.so", "libOpenCL-pixel.so", "libOpenCL-car.so"]
    assert "/system/vendor/lib64/egl/libGLES_mali.so" in names


def test_a_board_without_a_driver_says_what_was_tried(run_cli, sshd, tmp_path):
    config = sshd.root / "sshd_config"
    config.write_text(config.read_text().replace("SetEnv", f"SetEnv OCL_ICD_VENDORS={sshd.home}"))
    sshd.power_off()
    sshd.start()
    done = run_cli("devices", "--via", sshd.via)
    assert (done.returncode, done.stdout) == (1, "")
    assert "libOpenCL.so.1: it lists no device" in done.stderr
    assert "libmali.so: cannot open shared object file" in done.stderr
