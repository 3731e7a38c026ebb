"""The figures behind the page's charts."""

from base64 import b64decode

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gemm_tuner.acl.targets import GpuChoice
from gemm_tuner.heuristic.train import train
from gemm_tuner.problem.experiment import Layer, Shape
from gemm_tuner.problem.geometry import Role
from gemm_tuner.problem.measurement import Launch, Observation, Purpose, Setup, Status, Timing
from gemm_tuner.report.chart import MAX_TICKS, Axis
from gemm_tuner.report.heat_map import FASTEST, STEPS_PER_DOUBLING, heat_maps
from gemm_tuner.report.plots import roofline
from gemm_tuner.report.shape_rows import shape_rows
from gemm_tuner.report.timeline import Timeline
from gemm_tuner.report.verdict import judge
from gemm_tuner.results.gains import gains
from gemm_tuner.results.ranking import rank
from gemm_tuner.results.sources import DatedObservation, load_one
from tests.report.tables import (
    LARGE,
    MEDIUM,
    NATIVE,
    PACKED,
    SMALL,
    TIMES,
    with_default,
    write_table,
)
from tests.sweep.simulated import DEVICE


@pytest.fixture
def results(tmp_path):
    return load_one(write_table(tmp_path / "times.csv", TIMES))


def recorded(at, m=8, config=SMALL, time_us=1.0, run=1, purpose=Purpose.FULL, board=""):
    launch = Launch(Role.GEMM, "gemm", (1, 1, 1), (1, 1, 1), (time_us,))
    experiment = Layer(Shape(m, 64, 32)).run_with(config)
    observation = Observation(experiment, Status.OK, purpose, (launch,))
    return DatedObservation(
        observation, Setup("opencl", DEVICE, board=board), Timing(), at=at, run=run
    )


def test_the_gain_grows_to_the_headline_and_skips_pauses_and_configs_that_acl_ignores(results):
    steps = [(0, 8, NATIVE), (10, 8, MEDIUM), (20, 8, SMALL), (30, 8, LARGE)]
    resumed = [(9000, 512, SMALL), (9010, 512, PACKED)]
    timeline = Timeline([*(recorded(*x) for x in steps), *(recorded(*x, run=2) for x in resumed)])
    gain = gains(with_default(results))
    (line,) = timeline.gain(results.frame, gain).series
    assert timeline.spent_s == 40
    reached = np.interp([5, 15, 35, 40], line.x, line.y)
    assert reached == pytest.approx([1, 170 / 165, 170 / 160, gain.speedup])


def test_drift_is_against_each_boards_own_median():
    checks = [("slow", 200), ("slow", 200), ("slow", 300), ("fast", 100), ("fast", 100)]
    timeline = Timeline(
        [
            recorded(at, time_us=time_us, purpose=Purpose.DRIFT, board=board)
            for at, (board, time_us) in enumerate(checks)
        ]
    )
    (dots,) = timeline.drift().series
    assert dict(zip(dots.x, dots.y, strict=True)) == {0: 0, 1: 0, 2: 50, 3: 0, 4: 0}


def test_the_roofline_counts_operations_and_bytes(results):
    model = train(results, evaluate=False).model
    verdict = judge(rank(results), model, None, GpuChoice())
    roof, winners = roofline(shape_rows(verdict)).series
    operations = 2 * 8 * 64 * 32
    assert winners.x[-1] == pytest.approx(operations / (4 * (8 * 32 + 32 * 64 + 8 * 64)))
    assert winners.y[-1] == pytest.approx(operations / 10e-6 / 1e9)
    assert (np.interp(winners.x, roof.x, roof.y) >= winners.y * (1 - 1e-9)).all()


def test_a_heat_map_with_too_many_configs_merges_those_that_differ_in_h0(tmp_path):
    times = {SMALL._replace(h0=h0): 100 + h0 for h0 in range(1, 500)} | {LARGE: 202}
    (heat,) = heat_maps(rank(write_table(tmp_path / "t.csv", {8: times})))
    assert heat.configs == ["reshaped_rhs_only 1,4,4,*,1,1,0", "reshaped_rhs_only 4,4,4,*,1,1,0"]
    assert list(b64decode(heat.cells)) == [FASTEST, FASTEST + STEPS_PER_DOUBLING]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(1e-4, 1e7), min_size=1, max_size=4), st.booleans())
def test_an_axis_holds_its_values_and_has_ticks_to_read_them_by(values, log):
    axis = Axis.around("", values, log=log)
    assert all(0 <= at <= 100 for at in [*axis.place(values), *(t.position for t in axis.ticks)])
    assert 2 <= len({tick.label for tick in axis.ticks}) == len(axis.ticks) <= MAX_TICKS
