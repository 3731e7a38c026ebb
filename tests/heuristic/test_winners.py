import math

import pytest

from gemm_tuner.problem.experiment import DataType, Layer, Shape, Variant
from gemm_tuner.results.ranking import winners
from tests.heuristic.tables import SHAPE, native, reshaped, rhs_only, row, table

A, B, C = rhs_only(1), rhs_only(2), rhs_only(4)
CHANGING, BIAS, SIGNED = Variant(constant_rhs=False), Variant(bias=True), Variant(signed=True)


def chosen(*rows, layers=()):
    frame = winners(table(rows, layers))
    return dict(zip(frame["variant"], frame["config"], strict=True))


def test_the_fastest_wins_and_those_within_noise_are_its_ties():
    (winner,) = winners(table([row(A, 100.5), row(B, 100), row(C, 110)])).itertuples()
    assert (winner.config, winner.time_us, winner.ties) == (B, 100, (A,))


@pytest.mark.parametrize("time", [0, -1, math.nan, math.inf, "wrong_result", "timeout"])
def test_a_failure_or_an_impossible_time_never_wins(time):
    assert chosen(row(A, time), row(B, 50)) == {"": B}


def test_a_time_with_a_caveat_never_wins():
    assert chosen(row(A, 1, caveat="wrong buffer"), row(B, 50)) == {"": B}


def test_only_what_acl_obeys_wins():
    assert chosen(row(native(4), 1), row(B, 50)) == {"": B}
    rows = [row(reshaped(4), 1), row(native(4), 9), row(B, 50)]
    assert chosen(*({**each, "data_type": "qasymm8"} for each in rows)) == {"": native(4)}


def test_no_rows_give_no_winners():
    assert winners(table([])).empty
    assert winners(table([row(A, "crashed")])).empty


def test_finalists_outrank_a_faster_time_from_another_moment():
    rows = row(A, 50), row(B, 101, purpose="final"), row(C, 90, purpose="final")
    assert chosen(*rows) == {"": C}


@pytest.mark.parametrize(("time", "expected"), [(98, B), (80, A)])
def test_a_single_launch_wins_only_by_a_clear_margin(time, expected):
    assert chosen(row(A, time, purpose="screening", noise=math.nan), row(B, 100)) == {"": expected}


@pytest.mark.parametrize(("time", "expected"), [(100.9, A), (103, B)])
def test_acls_default_stays_unless_beaten_beyond_noise(time, expected):
    frame = winners(table([row(A, time), row(B, 100)], [Layer(SHAPE, default_config=A)]))
    assert frame["config"].tolist() == [expected]
    assert frame["kept_default"].tolist() == [expected == A]


@pytest.mark.parametrize(("time", "expected_h0"), [(100.5, 4), (105, 64)])
def test_a_config_that_runs_as_measured_is_preferred_when_as_fast(time, expected_h0):
    rows = row(rhs_only(2, h0=64), 100), row(rhs_only(2, h0=4), time)
    assert chosen(*rows)[""].h0 == expected_h0


def test_a_config_whose_clamped_form_failed_never_wins():
    rows = row(rhs_only(2, h0=64), 1), row(rhs_only(2, h0=16), "wrong_result"), row(A, 50)
    assert chosen(*rows) == {"": A}


@pytest.mark.parametrize(("count", "expected"), [(1, A), (10, B)])
def test_layers_of_one_shape_share_the_config_that_saves_most(count, expected):
    rows = [row(A, 10), row(B, 20)]
    rows += [row(A, 15, variant=BIAS, count=count), row(B, 10, variant=BIAS, count=count)]
    assert chosen(*rows) == {"": expected, "bias": expected}


def test_a_shared_leaf_avoids_a_config_that_failed_on_either_layer():
    rows = row(A, 1), row(B, 20), row(A, "crashed", variant=BIAS), row(B, 20, variant=BIAS)
    assert chosen(*rows) == {"": B, "bias": B}


def test_a_changing_rhs_takes_the_block_sizes_of_the_rhs_only_leaf_which_has_no_image():
    rows = [row(rhs_only(4, image=1), 1), row(B, 10), row(C, 11)]
    rows += [row(native(2), 30, variant=CHANGING), row(native(4), 10, variant=CHANGING)]
    assert chosen(*rows) == {"": C, str(CHANGING): native(4)}


def test_reshaped_cannot_win_beside_a_changing_twin_which_its_type_leaf_would_reach():
    rows = [row(reshaped(8), 5), row(B, 10)]
    rows += [row(native(2), 30, variant=CHANGING), row(native(4), 10, variant=CHANGING)]
    assert chosen(*rows) == {"": rhs_only(2), str(CHANGING): native(2)}


def test_signed_layers_get_rhs_only_beside_a_native_twin():
    rows = [row(native(4), 5), row(A, 9), row(native(4), 5, variant=SIGNED)]
    rows.append(row(B, 9, variant=SIGNED))
    found = chosen(*({**each, "data_type": DataType.QASYMM8.value} for each in rows))
    assert found == {"": native(4), "signed": B}


def test_names_come_from_the_layers():
    other = Shape(8, 8, 8)
    results = table([row(A, 1), row(A, 1, other)], [Layer(other, name="conv1")])
    assert winners(results)["name"].tolist() == ["conv1", ""]


def test_a_layer_that_the_runner_cannot_time_leaves_its_twin_a_winner():
    rows = row(A, 1), row(B, 2), *(row(each, "unsupported", variant=BIAS) for each in (A, B))
    assert chosen(*rows) == {"": A}
