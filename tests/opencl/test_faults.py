"""A real driver that hangs, crashes and prints, under the real coordinator."""

import shutil
import signal
import subprocess
import sys
from contextlib import closing
from types import SimpleNamespace

import psutil
import pytest

from gemm_tuner.measure.cost import Patience
from gemm_tuner.measure.session import Session
from gemm_tuner.problem.errors import TunerError
from gemm_tuner.problem.experiment import Config, DataType, Experiment, Shape, Strategy
from gemm_tuner.problem.measurement import Request, Status, Timing
from gemm_tuner.problem.memory import memory_bytes
from gemm_tuner.runners.base import FixedPool
from gemm_tuner.runners.opencl import builders, context
from tests.opencl.drivers import in_native_kernel
from tests.processes import is_gone, wait_for
from tests.runtimes import in_driver, measure, runner_on

pytestmark = pytest.mark.usefixtures("own_device_lock")

SPIN = "if (M0 == 3) for (volatile int forever = 1; forever;);"
SEGFAULT = "if (M0 == 3) *(volatile global int *)(size_t)(8 + lhs_start) = 1;"
REQUESTS = [
    Request(Experiment(Shape(8, 8, 8), Config(Strategy.NATIVE, m0, 2, 2), DataType.F32))
    for m0 in (2, 3, 4)
]


def statuses(observations):
    return [each.status for each in observations]


@pytest.mark.parametrize(("fault", "status"), [(SPIN, Status.TIMEOUT), (SEGFAULT, Status.CRASHED)])
def test_only_the_culprit_is_blamed(customise, tmp_path, agent, fault, status):
    customise(in_native_kernel(fault))
    patience = Patience(answer_s=1.5, first_answer_s=20, cooling_s=0)
    with (
        runner_on(agent=agent) as runner,
        Session(tmp_path, FixedPool(runner), patience=patience) as session,
    ):
        assert statuses(session.measure(REQUESTS)) == [Status.OK, status, Status.OK]


def test_a_failed_build_keeps_its_log_and_spares_the_rest_of_its_program(customise, agent):
    customise(in_native_kernel("#if M0 == 3\n#error no threes\n#endif"))
    with runner_on(agent=agent, jobs=1) as runner:
        observations = measure(runner, REQUESTS)
    assert statuses(observations) == [Status.OK, Status.BUILD_FAILED, Status.OK]
    assert "no threes" in observations[1].reason


def test_a_build_that_fails_on_a_full_disk_blames_no_config(customise, monkeypatch, tmp_path):
    customise(in_native_kernel("#error no space left on device"))
    with runner_on(jobs=1) as runner, Session(tmp_path, FixedPool(runner)) as session:
        monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
        with pytest.raises(TunerError, match="no room is left to build kernels"):
            session.measure(REQUESTS[:1])
        assert session.past == []


@pytest.mark.parametrize(
    ("action", "reason"), [("time.sleep(1000)", "no answer within"), ("os.abort()", "signal 6")]
)
def test_a_build_that_hangs_or_crashes_is_recorded(customise, monkeypatch, action, reason):
    customise(
        "import os, time\n"
        "from gemm_tuner.runners.opencl.programs import Programs\n"
        "build = Programs.build\n"
        "def risky(self, specs):\n"
        f"    if any(('M0', 3) in spec.defines for spec in specs): {action}\n"
        "    build(self, specs)\n"
        "Programs.build = risky\n"
    )
    with runner_on(jobs=1) as runner:
        measure(runner, REQUESTS[:1])
        monkeypatch.setattr(builders, "BUILD_LIMIT_S", 3)
        (failed,) = measure(runner, REQUESTS[1:2])
        monkeypatch.setattr(builders, "BUILD_LIMIT_S", 300)
        assert statuses(measure(runner, REQUESTS)) == [Status.OK, Status.BUILD_FAILED, Status.OK]
    assert reason in failed.reason


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_hung_driver_dies_with_its_parent(customise, tmp_path, stop):
    marker = tmp_path / "hanging"
    customise(
        "import ctypes, pathlib\n"
        "from gemm_tuner.runners.opencl.bench import Bench\n"
        "def hang(*_):\n"
        f"    pathlib.Path({str(marker)!r}).touch()\n"
        "    ctypes.PyDLL(None).sleep(1000)  # holds the interpreter's lock\n"
        "Bench.measure = hang\n"
    )
    command = [sys.executable, "-m", "gemm_tuner", "sweep", "-gbert_tiny", "-snative", "-n1"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as parent:
        wait_for(marker.exists)
        children = psutil.Process(parent.pid).children(recursive=True)
        parent.send_signal(stop)
        assert "Traceback" not in parent.communicate(timeout=30)[1]
    assert children
    wait_for(lambda: all(map(is_gone, children)))


def test_a_banner_never_reaches_standard_output(customise, run_cli):
    customise("import os\nos.write(1, b'arm_release_ver: g13p0\\n')\n")
    done = run_cli("devices")
    assert done.stdout.startswith("0: ")
    assert "arm_release_ver" not in done.stdout
    assert "arm_release_ver" in done.stderr


def test_a_shape_that_does_not_fit_is_refused_and_the_rest_go_on():
    huge = Request(Experiment(Shape(10**5, 10**5, 8), REQUESTS[0].experiment.config, DataType.F32))
    with runner_on() as runner:
        refused, rest = measure(runner, [huge, REQUESTS[0]])
    assert (refused.status, rest.status) == (Status.UNSUPPORTED, Status.OK)
    assert "MiB" in refused.reason


def test_a_thin_shape_whose_reference_does_not_fit_is_refused(customise):
    customise(
        "import psutil, types\n"
        "psutil.virtual_memory = lambda: types.SimpleNamespace(available=200 << 20)\n"
    )
    thin = Request(Experiment(Shape(2, 2, 5_000_000), REQUESTS[0].experiment.config, DataType.F32))
    assert memory_bytes(thin.experiment) < 100 << 20
    with runner_on() as runner:
        refused, rest = measure(runner, [thin, REQUESTS[0]])
    assert (refused.status, rest.status) == (Status.UNSUPPORTED, Status.OK)
    assert "only 200 MiB are free" in refused.reason


def test_a_cache_folder_that_cannot_be_written_costs_only_a_warning(monkeypatch, tmp_path, caplog):
    monkeypatch.delenv("POCL_CACHE_DIR", raising=False)
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file/cache"))
    with runner_on() as runner:
        assert statuses(measure(runner, REQUESTS[:1])) == [Status.OK]
    (warning,) = caplog.messages
    assert "set XDG_CACHE_HOME" in warning


def test_a_damaged_cache_is_built_again(customise, tmp_path):
    with runner_on() as runner:
        measure(runner, REQUESTS[:1])
    with runner_on() as runner:
        assert runner.build_key(REQUESTS[0]) is None
        assert runner.build_key(REQUESTS[1]) is not None
    for path in (tmp_path / "cache/gemm-tuner").glob("*/*.bin"):
        path.write_bytes(path.read_bytes()[:100])
    with runner_on() as runner:
        assert statuses(measure(runner, REQUESTS[:1])) == [Status.OK]


def test_a_local_size_that_the_driver_refuses_is_skipped(customise, agent):
    customise(
        "from gemm_tuner.problem.local_sizes import LaunchLimits\n"
        "LaunchLimits.allow = lambda *_: True\n"
    )
    experiment, too_large = REQUESTS[0].experiment, (8192, 8192, 1)
    searched = Request(experiment, timing=Timing(local_sizes=(too_large, (2, 2, 1))))
    pinned = Request(REQUESTS[2].experiment, pinned=(("gemm", too_large),))
    with runner_on(agent=agent) as runner:
        observations = measure(runner, [searched, pinned])
    assert [each.launches[0].lws for each in observations] == [(2, 2, 1), (0, 0, 0)]


@pytest.mark.parametrize(
    ("sabotage", "reason"),
    [
        ("arguments = (*arguments, 1)", "clSetKernelArg failed: CL_INVALID_ARG_INDEX"),
        (
            "arguments = (self.allocate(1 << 50), *arguments[1:])",
            "clCreateBuffer failed: CL_INVALID_BUFFER_SIZE",
        ),
    ],
)
def test_a_call_that_fails_is_charged_to_its_own_experiment(customise, sabotage, reason):
    customise(
        "from gemm_tuner.runners.opencl.agent_driver import AgentDriver\n"
        "launch = AgentDriver.launch\n"
        "def risky(self, kernel, arguments, gws, sizes):\n"
        f"    if gws == (4, 64, 1): {sabotage}\n"
        "    return launch(self, kernel, arguments, gws, sizes)\n"
        "AgentDriver.launch = risky\n"
    )
    odd = Request(Experiment(Shape(128, 8, 8), REQUESTS[0].experiment.config, DataType.F32))
    with runner_on(agent=True) as runner:
        observations = measure(runner, [*REQUESTS, odd, *REQUESTS])
    assert statuses(observations) == [*[Status.OK] * 3, Status.RUN_FAILED, *[Status.OK] * 3]
    assert reason in observations[3].reason


def test_a_driver_whose_memory_grows_is_restarted(customise, monkeypatch, agent):
    monkeypatch.setattr(context, "LOOK_S", 0)
    customise("from gemm_tuner.runners.opencl import bench\nbench._GROWTH_SHARE = 0\n")
    with runner_on(agent=agent) as runner:
        measure(runner, REQUESTS[:1])
        first = runner.context.child
        measure(runner, REQUESTS[:1])
        assert runner.context.child is first
        in_driver(runner, "tests.opencl.drivers:leak", 300 << 20)
        assert statuses(measure(runner, REQUESTS[:1])) == [Status.OK]
        assert not first.is_alive


def test_a_caller_that_stops_early_gets_no_stale_answers():
    with runner_on() as runner:
        measure(runner, REQUESTS)
        with closing(runner.measure(REQUESTS)) as answers:
            next(answers)
        once = Request(REQUESTS[0].experiment, timing=Timing(iterations=2))
        (observation,) = measure(runner, [once])
    assert observation.experiment == once.experiment
    assert len(observation.launches[0].samples_us) == 1


def test_the_api_works_twice_in_an_unguarded_script_that_holds_a_context(tmp_path):
    (tmp_path / "script.py").write_text(
        "import pyopencl as cl\n"
        "from gemm_tuner import api\n"
        "context = cl.Context(cl.get_platforms()[0].get_devices())\n"
        "plan = api.plan_sweep([(8, 8, 8)], [api.Config('native', 2, 2, 2)])\n"
        "for folder in 'ab':\n"
        "    api.sweep(plan, folder)\n"
        "    print(*api.load_one(folder).frame['status'])\n"
    )
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout == "ok\nok\n", done.stderr
