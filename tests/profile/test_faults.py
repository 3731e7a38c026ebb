"""A real driver that misbehaves while it profiles."""

import pytest

from gemm_tuner.measure.cost import Patience
from gemm_tuner.profile import run
from gemm_tuner.profile.problems import Gemm
from tests.opencl.drivers import in_native_kernel

pytestmark = pytest.mark.usefixtures("own_device_lock")


def verdicts(sizes, **options):
    problems = [Gemm(4, 4, k) for k in sizes]
    return run.profile(problems, kernels="native_2x2x2", **options).frame["verdict"].tolist()


def test_a_hung_kernel_spoils_only_its_own_row(customise, monkeypatch):
    customise(in_native_kernel("if (K == 8) for (volatile int forever = 1; forever;);"))
    hasty = Patience(batch_s=0, first_answer_s=1.5, slowdown=0)
    monkeypatch.setattr(run, "patience_for", lambda _: hasty)
    assert verdicts([7, 8, 9], clblast=False) == ["ok", "timeout", "ok"]


def test_a_result_that_is_wrong_only_once_is_reported(customise, tmp_path):
    customise(
        "import pathlib\n"
        "from gemm_tuner.profile.verify import Checker\n"
        f"check, marker = Checker.check, pathlib.Path({str(tmp_path / 'spoilt')!r})\n"
        "def once(self, memory):\n"
        "    if not marker.exists():\n"
        "        marker.touch()\n"
        "        memory = self.poisoned\n"
        "    return check(self, memory)\n"
        "Checker.check = once\n"
    )
    assert verdicts([7, 8], clblast=False, folder=tmp_path / "out") == ["wrong_result", "ok"]


@pytest.mark.parametrize("fault", ["os.abort()", "raise DriverError('status -1')"])
def test_a_fault_in_clblast_costs_only_a_warning(customise, caplog, fault):
    customise(
        "import os\n"
        "from gemm_tuner.profile.opencl import clblast, testbed\n"
        "from gemm_tuner.runners.opencl.driver import DriverError\n"
        f"def fail(_): {fault}\n"
        "clblast.is_usable, testbed.Testbed.run_clblast = lambda *_: True, fail\n"
    )
    assert verdicts([7, 8]) == ["ok", "ok"]
    assert caplog.text.count("CLBlast failed") == 1
