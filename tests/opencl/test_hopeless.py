import io
import json

import pandas as pd
import pytest

from gemm_tuner.problem.experiment import Config, DataType, Experiment, Shape, Strategy
from gemm_tuner.problem.geometry import Role
from gemm_tuner.problem.measurement import HOPELESS, Launch, Observation, Purpose, Request, Status
from gemm_tuner.runners.opencl.hopeless import Leaders

pytestmark = pytest.mark.usefixtures("own_device_lock")

# A launch of the kernel with m0 = 3 seems to take ten seconds, and is counted.
A_SLOW_KERNEL = """\
from gemm_tuner.runners.opencl.timer import Timer
read_ns = Timer.read_ns
def slowed(self, step, sizes, stamps):
    if ("M0", 3) not in step.kernel._spec.defines:
        return read_ns(self, step, sizes, stamps)
    with open({tally!r}, "a") as tally:
        tally.write("x" * len(sizes))
    return [1e10] * len(sizes)
Timer.read_ns = slowed
"""


def test_a_hopeless_config_gets_one_launch_and_counts_as_done(customise, run_cli, tmp_path):
    customise(A_SLOW_KERNEL.format(tally=str(tmp_path / "tally")))
    (tmp_path / "shapes.csv").write_text("8,8,8,1\n9,8,8,1\n10,8,8,1\n")
    (tmp_path / "configs.csv").write_text("3,2,2\n2,2,2\n4,2,2\n")
    for _ in range(2):
        done = run_cli("sweep", "-snative", "-gshapes.csv", "-cconfigs.csv", cwd=tmp_path)
        assert "3 × ok: hopeless" in done.stderr
    assert "measured" not in done.stderr
    redone = (tmp_path / "out/journal.jsonl").read_text().count('"dropped":true')
    assert len((tmp_path / "tally").read_text()) <= 3 * (1 + redone)
    table = pd.read_csv(io.StringIO(run_cli("results", tmp_path / "out").stdout), na_filter=False)
    marks = {(row.m0, row.purpose, row.reason, row.checked) for row in table.itertuples()}
    assert marks == {(3, "screening", HOPELESS, True), (2, "full", "", True), (4, "full", "", True)}
    file = json.loads((tmp_path / "out/native_9_8_8_1_3_2_2_f32.mlgo_benchmark").read_text())
    assert file["gemm-tuner"][2]["reason"] == HOPELESS


def purposes(leaders, m, m0, *times_us):
    """What is launched for a config that gives these readings, and whether it is hopeless."""
    request = Request(Experiment(Shape(m, 8, 8), Config(Strategy.NATIVE, m0, 2, 2), DataType.F32))
    asked, readings = [], iter(times_us)

    def time(request):
        asked.append(request.purpose)
        launch = Launch(Role.GEMM, "", (1, 1, 1), (1, 1, 1), (next(readings),))
        yield
        return Observation(request.experiment, Status.OK, request.purpose, (launch,))

    timing = leaders.time(request, m0, time)
    with pytest.raises(StopIteration) as done:
        while True:
            next(timing)
    return asked, done.value.value.reason == HOPELESS


ONE, FULL = Purpose.SCREENING, Purpose.FULL


@pytest.mark.parametrize(
    ("leader_us", "times_us", "expected"),
    [
        (10, [640_000], ([ONE], True)),
        (100, [50_000, 50_000], ([ONE, ONE], True)),
        (10, [200_000, 12, 11], ([ONE, ONE, FULL], False)),  # one stall
        (1e5, [12 * 12 * 1e5, 1e5], ([ONE, FULL], False)),  # disturbed, at a poor local size
        (1, [2000, 2000], ([ONE, FULL], False)),  # too quick to matter
    ],
)
def test_only_what_no_disturbance_explains_is_hopeless(leader_us, times_us, expected):
    purposes(leaders := Leaders(), 8, 1, leader_us, leader_us)
    assert purposes(leaders, 8, 2, *times_us) == expected


def test_a_kernel_that_has_kept_up_needs_no_first_look_on_the_next_shape():
    purposes(leaders := Leaders(), 8, 1, 1e4, 1e4)
    purposes(leaders, 8, 2, 10, 10)
    assert purposes(leaders, 9, 2, 10) == ([FULL], False)
    assert purposes(leaders, 9, 1, 1e6) == ([ONE], True)
