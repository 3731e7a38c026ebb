from types import SimpleNamespace

import numpy as np
import pytest

from gemm_tuner.problem.device import Device
from gemm_tuner.problem.experiment import Config, DataType, Experiment, Shape, Strategy
from gemm_tuner.problem.geometry import Role
from gemm_tuner.problem.measurement import DRIVER_LWS, Request, Status, Timing, TunerMode
from gemm_tuner.runners.opencl import timer
from gemm_tuner.runners.opencl.driver import Readout
from tests.runtimes import measure, runner_on

NATIVE = Config(Strategy.NATIVE, 2, 2, 2)
EXPERIMENT = Experiment(Shape(16, 64, 8), NATIVE, DataType.F32)


@pytest.fixture(scope="module")
def runner():
    with runner_on() as opened:
        yield opened


def traced(runner, experiment=EXPERIMENT, **options):
    (observation,) = measure(runner, [Request(experiment, traced=True, **options)])
    assert observation.status is Status.OK
    return observation, [span.lws for span in observation.timeline]


def test_each_local_size_runs_once_and_the_winner_repeats(runner):
    observation, sizes = traced(runner)
    (launch,) = observation.launches
    rapid = [(1, 2, 1), (2, 1, 1), (2, 2, 1), (8, 1, 1), (8, 2, 1)]
    assert sizes == [(32, 4, 1), *rapid, *[launch.lws] * 4]
    trials = {span.lws: span.end_ns - span.start_ns for span in observation.timeline[:6]}
    assert trials[launch.lws] == min(trials.values())
    assert len(launch.samples_us) == 4
    assert launch.untuned_us > 0


def test_mode_off_keeps_the_untuned_size(runner):
    assert traced(runner, timing=Timing(TunerMode.OFF, 3))[1] == [(32, 4, 1)] * 3


def test_only_listed_sizes_that_fit_can_win(runner):
    timing = Timing(iterations=2, local_sizes=((4, 4, 1), (64, 1, 1)))
    assert traced(runner, timing=timing)[1] == [(32, 4, 1), (4, 4, 1), (4, 4, 1)]


def test_an_untuned_size_that_does_not_fit_gives_way_to_the_drivers(runner):
    small = Experiment(Shape(2, 2, 8), NATIVE, DataType.F32)
    assert traced(runner, small, timing=Timing(iterations=1), pinned=())[1] == [DRIVER_LWS]


def test_pinned_samples_follow_one_launch_that_does_not_count(runner):
    pinned = ((Role.GEMM, (4, 2, 1)),)
    observation, sizes = traced(runner, timing=Timing(iterations=70), pinned=pinned)
    assert sizes == [(4, 2, 1)] * 71
    counted = [(span.end_ns - span.start_ns) / 1000 for span in observation.timeline[1:]]
    assert list(observation.launches[0].samples_us) == counted


@pytest.mark.parametrize(
    ("config", "data_type", "roles"),
    [
        (NATIVE, DataType.QASYMM8, [Role.ROW_SUMS, Role.GEMM, Role.OUTPUT_STAGE]),
        (Config(Strategy.RESHAPED_RHS_ONLY, 2, 2, 2, h0=1), DataType.F32, [Role.GEMM]),
        (Config(Strategy.RESHAPED, 2, 2, 2, 1, 1), DataType.F32, [Role.RESHAPE_LHS, Role.GEMM]),
    ],
)
def test_what_acl_pays_on_every_run_is_timed(runner, config, data_type, roles):
    observation, _ = traced(runner, Experiment(EXPERIMENT.shape, config, data_type))
    assert [launch.role for launch in observation.launches] == roles


class CoarseClock:
    """A driver whose timer ticks in microseconds. A kernel's handle is its true time."""

    device = Device("coarse", timer_tick_ns=1000)

    def __init__(self):
        self.random, self.most_in_flight = np.random.default_rng(0), 0

    def launch(self, true_ns, arguments, gws, sizes):
        self.most_in_flight = max(self.most_in_flight, len(sizes))
        starts = self.random.uniform(0, 10**6, len(sizes))
        return [(x // 1000 * 1000, (x + true_ns) // 1000 * 1000) for x in starts]

    def fence(self, launches):
        return launches

    def wait(self, fence):
        return Readout(fence, b"")


def test_kernels_shorter_than_a_tick_are_still_ranked():
    driver, sizes, medians = CoarseClock(), [DRIVER_LWS] * 100, []
    clock = timer.Timer(driver)
    for true_ns in (1, 200, 450, 800, 1300):
        kernel = SimpleNamespace(handle=true_ns, has_run=True)
        step = timer.Step(Role.GEMM, "short", kernel, (1, 1, 1), ())
        first = clock.finish(clock.run_ns(step, sizes))[:4]
        times, _ = clock.finish(clock.resolve_ns(step, sizes[:4], first))
        medians.append(np.median(times))
        assert min(times) > 0
        assert medians[-1] == pytest.approx(true_ns, abs=100)
    assert medians == sorted(medians)
    assert driver.most_in_flight <= timer.MAX_QUEUED


def test_a_gpu_that_has_rested_is_warmed_up_and_then_checked_as_usual(customise):
    customise(
        "from gemm_tuner.runners.opencl import local_driver\n"
        "info = local_driver.device_info\n"
        "local_driver.device_info = lambda device: info(device) | {'TYPE': 4}\n"
    )
    with runner_on() as runner:
        assert runner.setup.device.is_gpu
        traced(runner)
        shapes = [Shape(16 - size, 64, 8 + size) for size in range(8)]  # several are in flight
        requests = [Request(Experiment(shape, NATIVE, DataType.F32)) for shape in shapes]
        assert {each.status for each in measure(runner, requests)} == {Status.OK}
