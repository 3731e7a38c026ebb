import math
import random
from itertools import permutations

import numpy as np
import pytest

from gemm_tuner.problem.experiment import Config, DataType, Experiment, Shape, Strategy
from gemm_tuner.problem.geometry import Role
from gemm_tuner.problem.measurement import Build, Launch, Observation, Purpose, Status
from gemm_tuner.results.reducer import reduce
from gemm_tuner.results.table import COLUMNS

CONFIG = Config.from_fields(Strategy.RESHAPED, 4, 4, 4, 1, 3, 1, 1, 1, 0)
EXPERIMENT = Experiment(Shape(8, 8, 8), CONFIG, DataType.F32)


def launch(*samples, role=Role.GEMM, lws=(8, 2, 1), untuned=None):
    return Launch(role, "kernel", (8, 8, 1), lws, samples, untuned)


def timed(*launches, purpose=Purpose.FULL, experiment=EXPERIMENT, **more):
    return Observation(experiment, Status.OK, purpose, launches, **more)


def row(*observations, **options):
    (only,) = reduce(observations, **options).itertuples()
    return only


def test_an_experiments_time_is_the_sum_of_its_kernels_medians():
    reshape = launch(1.0, 2.0, 90.0, role=Role.RESHAPE_LHS, lws=(0, 0, 0), untuned=3.0)
    result = row(timed(reshape, launch(10.0, 11.0, 13.0, 500.0, untuned=20.0)))
    assert (result.reshape_lhs_us, result.gemm_us, result.row_sums_us) == (2, 12, 0)
    assert (result.time_us, result.untuned_us, result.samples) == (14, 23, 4)
    assert (result.reshape_lhs_lws, result.gemm_lws, result.row_sums_lws) == ("0x0x0", "8x2x1", "")


def test_the_best_evidence_speaks_in_whatever_order_it_came():
    screening = timed(launch(1.0), purpose=Purpose.SCREENING)
    full = timed(launch(5.0, 5.0, untuned=9.0))
    generic = timed(launch(6.0), purpose=Purpose.FINAL)
    finals = [timed(launch(t, t), purpose=Purpose.FINAL, build=Build.EXACT) for t in (7.0, 8.0)]
    assert row(full, screening).time_us == 5
    assert row(generic, full).time_us == 6
    assert row(generic, timed(launch(4.0), build=Build.EXACT)).time_us == 4
    for order in permutations([full, generic, *finals]):
        result = row(screening, *order)
        assert (result.purpose, result.build, result.time_us) == ("final", "exact", 7.5)
        assert (result.samples, result.untuned_us) == (4, 9)


def test_samples_of_different_local_sizes_are_not_pooled():
    result = row(timed(launch(5.0, 5.0, 5.0)), timed(launch(4.0, lws=(2, 2, 1))))
    assert (result.time_us, result.gemm_lws, result.samples) == (4, "2x2x1", 1)


def test_a_wrong_result_is_never_overruled():
    wrong = Observation(EXPERIMENT, Status.WRONG_RESULT, Purpose.SCREENING, reason="off by one")
    others = timed(launch(1.0), purpose=Purpose.FINAL), Observation(EXPERIMENT, Status.TIMEOUT)
    for order in permutations([wrong, *others]):
        result = row(*order)
        assert (result.status, result.reason) == ("wrong_result", "off by one")
        assert math.isnan(result.time_us)


def test_a_board_with_less_memory_does_not_overrule_one_that_ran_it():
    assert row(timed(launch(3.0)), Observation(EXPERIMENT, Status.UNSUPPORTED)).time_us == 3


@pytest.mark.parametrize("launches", [[], [launch()], [launch(0.0)], [launch(-1.0, math.nan, 2.0)]])
@pytest.mark.parametrize("repeats", [1, 2])
def test_a_record_without_a_usable_time_is_a_failure(launches, repeats):
    result = row(*[timed(*launches)] * repeats)
    assert result.status == "run_failed"
    assert math.isnan(result.time_us)
    assert math.isnan(result.gemm_us)


@pytest.mark.parametrize("samples", [4, 16])
def test_noise_is_close_to_the_real_scatter_of_the_times(samples):
    chance = random.Random(0)
    observations = [
        timed(
            launch(*(chance.gauss(100, 2) for _ in range(samples))),
            experiment=Experiment(Shape(m, 8, 8), CONFIG, DataType.F32),
        )
        for m in range(1, 2000)
    ]
    frame = reduce(observations)
    estimated = np.sqrt((frame["noise"] ** 2).mean())
    assert estimated == pytest.approx(frame["time_us"].std() / 100, rel=0.25)


def test_noise_allows_for_one_sample_a_coarse_timer_and_repeats_that_disagree():
    assert math.isnan(row(timed(launch(20.0))).noise)
    assert row(timed(launch(20.0, 20.0)), tick_us=1.0).noise > 0.01
    assert row(timed(launch(*[20.0] * 50)), timed(launch(*[22.0] * 50))).noise > 0.04


def test_no_observations_give_an_empty_table():
    frame = reduce([])
    assert (len(frame), list(frame)) == (0, COLUMNS)


def test_one_stalled_launch_or_repeat_does_not_make_a_steady_time_look_unsure():
    assert row(timed(launch(87.0, 87.5, 86.5, 87.2, 25_000.0))).noise < 0.02
    repeats = [timed(launch(time_us)) for time_us in (87.0, 87.5, 86.5, 87.2, 25_000.0)]
    assert row(*repeats).noise < 0.02
