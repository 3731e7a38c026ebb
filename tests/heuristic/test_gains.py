import math

import pytest

from gemm_tuner.export.folder import export
from gemm_tuner.heuristic.train import train
from gemm_tuner.problem.errors import InputError
from gemm_tuner.problem.experiment import Layer, Shape
from gemm_tuner.results.gains import Baseline, gains
from tests.heuristic.tables import SHAPE, rhs_only, row, table

A, B, C = rhs_only(1), rhs_only(2), rhs_only(4)
OTHER = Shape(4096, 8, 8)
ROWS = [row(A, 10), row(B, 20), row(C, 50), row(A, 40, OTHER), row(B, 10, OTHER)]


def old_file(folder, rows):
    model = train(table(rows), evaluate=False, quick=True).model
    export([model], folder, cover="measured")
    return folder / "heuristics.mlgo"


def test_the_best_single_config_has_the_least_total_time():
    found = gains(table(ROWS))
    assert found.baseline is Baseline.BEST_SINGLE
    assert found.layers["baseline_config"].tolist() == [B, B]
    assert found.layers["speedup"].tolist() == [2, 1]
    assert found.low < found.speedup == 1.5 < found.high
    assert found.beyond_noise


def test_counts_weigh_the_layers():
    found = gains(table({**each, "count": 10 if each["m"] == 64 else 1} for each in ROWS))
    assert found.layers["baseline_config"].tolist() == [A, A]
    assert found.speedup == pytest.approx(140 / 110)


def test_a_config_timed_on_few_layers_is_not_the_best_single_one():
    assert set(gains(table([*ROWS, row(rhs_only(8), 1)])).layers["baseline_config"]) == {B}


def test_one_config_is_recognised_in_its_clamped_forms():
    rows = [row(rhs_only(2, h0=16), 20), row(A, 10), row(rhs_only(2, h0=2), 10, OTHER)]
    assert gains(table(rows)).compared == 2


def test_acls_defaults_come_first_and_cover_the_layers_that_have_one(tmp_path):
    results = table(ROWS, [Layer(SHAPE, default_config=C)])
    found = gains(results, old_file(tmp_path, ROWS))
    assert (found.baseline, found.compared, found.speedup) == (Baseline.ACL_DEFAULTS, 1, 5)
    assert math.isnan(found.layers["speedup"][1])


def test_an_old_file_is_scored_by_what_it_chooses(tmp_path):
    found = gains(table(ROWS), old_file(tmp_path, [row(C, 1), row(A, 1, OTHER)]))
    assert (found.baseline, found.speedup) == (Baseline.OLD_FILE, 4.5)


def test_an_old_file_that_chooses_nothing_measured_is_an_error(tmp_path):
    with pytest.raises(InputError, match="chooses none"):
        gains(table(ROWS), old_file(tmp_path, [row(rhs_only(8), 1)]))


def test_a_gain_within_noise_is_no_gain():
    rows = [row(A, 10), row(B, 10.1), row(A, 10.1, OTHER), row(B, 10, OTHER)]
    found = gains(table(rows))
    assert found.speedup == 1
    assert not found.beyond_noise
    assert not found.layers["beyond_noise"].any()


def test_a_single_launch_is_no_baseline_for_a_tuned_winner():
    rows = [row(A, 10), row(C, 50, purpose="screening"), row(A, 10, OTHER), row(C, 20, OTHER)]
    found = gains(table(rows, [Layer(shape, default_config=C) for shape in (SHAPE, OTHER)]))
    assert (found.compared, found.speedup) == (1, 2)
