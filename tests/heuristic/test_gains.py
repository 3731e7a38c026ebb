import math
from math import isnan

import pytest

from gemm_tuner.acl.defaults import default_config
from gemm_tuner.acl.targets import Gpu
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
    model = train(table(rows), evaluate=False).model
    export([model], folder, cover="measured")
    return folder / "heuristics.mlgo"


def with_default(rows, default):
    return table(rows, [Layer(shape, default_config=default) for shape in (SHAPE, OTHER)])


def test_the_baseline_is_what_acl_would_choose_on_the_target():
    choices = {x: default_config(Layer(SHAPE), Gpu(x)) for x in ("g610", "g76")}
    rows = [row(A, 10), row(choices["g610"], 20), row(choices["g76"], 30)]
    assert gains(table(rows)).speedup == 2
    assert gains(table(rows), target="g76").speedup == 3


def test_no_gain_is_claimed_where_the_table_lacks_acls_choice():
    found = gains(table(ROWS))
    assert (found.compared, found.beyond_noise) == (0, False)
    assert math.isnan(found.speedup)


def test_a_tables_gain_has_no_interval_since_its_times_chose_the_winners():
    found = gains(with_default(ROWS, B))
    assert (found.baseline, found.speedup) == (Baseline.ACL_DEFAULTS, 1.5)
    assert found.beyond_noise and isnan(found.low)


def test_counts_weigh_the_layers():
    found = gains(with_default(({**x, "count": 10 if x["m"] == 64 else 1} for x in ROWS), B))
    assert found.speedup == pytest.approx(210 / 110)


def test_each_network_has_its_own_gain():
    uses = [(SHAPE, "a", 1), (OTHER, "a", 8), (SHAPE, "b", 1)]
    layers = [Layer(x, count=count, network=name, default_config=B) for x, name, count in uses]
    networks = gains(table(ROWS, layers)).networks
    assert {name: gain.speedup for name, gain in networks.items()} == {"a": 100 / 90, "b": 2}


def test_acls_choice_is_recognised_before_clamping():
    rows = [row(rhs_only(2, h0=64), 20), row(A, 10)]
    assert gains(with_default(rows, rhs_only(2, h0=16))).speedup == 2


def test_a_gain_within_noise_is_no_gain():
    found = gains(
        with_default([row(A, 10), row(B, 10.1), row(A, 10.1, OTHER), row(B, 10, OTHER)], B)
    )
    assert found.speedup == 1
    assert not found.beyond_noise
    assert not found.layers["beyond_noise"].any()


def test_an_old_file_is_scored_by_what_it_chooses(tmp_path):
    found = gains(table(ROWS), old_file(tmp_path, [row(C, 1), row(A, 1, OTHER)]))
    assert (found.baseline, found.speedup) == (Baseline.OLD_FILE, 4.5)


def test_an_old_file_that_chooses_nothing_measured_is_an_error(tmp_path):
    with pytest.raises(InputError, match="chooses none"):
        gains(table(ROWS), old_file(tmp_path, [row(rhs_only(8), 1)]))


def test_a_single_launch_is_no_baseline_for_a_tuned_winner():
    rows = [row(A, 10), row(C, 50, purpose="screening"), row(A, 10, OTHER), row(C, 20, OTHER)]
    found = gains(table(rows, [Layer(shape, default_config=C) for shape in (SHAPE, OTHER)]))
    assert (found.compared, found.speedup) == (1, 2)
