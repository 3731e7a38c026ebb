"""How much is under way at once."""

import pytest

from gemm_tuner.problem.experiment import Config, DataType, Experiment, Shape, Strategy
from gemm_tuner.problem.measurement import Request
from gemm_tuner.runners.opencl.window import Window, in_the_link, work_of
from tests.runtimes import in_driver, runner_on

NATIVE = Config(Strategy.NATIVE, 2, 2, 2)


def depth(round_trip_s, experiment_us):
    window = Window(round_trip_s)
    window.note(1000, experiment_us)
    return max(count for count in range(1, 1000) if window.has_room(count, count * 1000))


def test_the_window_grows_with_the_round_trip_and_shrinks_with_the_work():
    assert [depth(delay_s, 500) for delay_s in (0, 0.002, 0.02, 1)] == [12, 32, 140, 140]
    assert [depth(0.02, time_us) for time_us in (2000, 20_000, 1e6)] == [54, 5, 3]
    assert depth(0.02, 1) == 12 + in_the_link(0.02)


def test_a_large_shape_does_not_follow_small_ones_into_a_deep_queue():
    small, large = (
        work_of(Request(Experiment(Shape(size, size, size), NATIVE, DataType.F32)))
        for size in (64, 2048)
    )
    (window := Window(0.02)).note(small, 300)
    assert window.has_room(100, 100 * small)
    assert not window.has_room(4, 3 * small + large)


def waits(host, requests):
    """Runs in the driver's process. Counts the waits that found nothing else under way."""
    driver, counts = host.bench.driver, {"under way": 0, "drained": 0}
    fence, wait = driver.fence, driver.wait

    def counted_fence(*arguments):
        counts["under way"] += 1
        return fence(*arguments)

    def counted_wait(handle):
        counts["under way"] -= 1
        counts["drained"] += not counts["under way"]
        return wait(handle)

    driver.fence, driver.wait = counted_fence, counted_wait
    assert {each.status for each in host.bench.measure(requests)} == {"ok"}
    yield counts["drained"]


@pytest.mark.usefixtures("own_device_lock")
def test_the_queue_behind_a_link_does_not_drain_between_shapes():
    shapes = [Shape(8 + size, 8, 8) for size in range(30)]
    requests = [Request(Experiment(shape, NATIVE, DataType.F32)) for shape in shapes]
    with runner_on(agent=True) as runner:
        assert in_driver(runner, "tests.opencl.test_in_flight:waits", requests) <= 2
