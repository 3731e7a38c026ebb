import io

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from scipy.stats import spearmanr

from gemm_tuner.problem.errors import InputError
from gemm_tuner.problem.experiment import Layer, Shape
from gemm_tuner.report.compare import compare
from tests.report.journals import ACL_RESULTS, CUT_FILE, cut_short, write_journal
from tests.report.tables import (
    LARGE,
    MEDIUM,
    NATIVE,
    PACKED,
    SMALL,
    TIMES,
    changed,
    noisy,
    scaled,
    write_mlgo,
    write_table,
)
from tests.sweep.simulated import DEVICE, SimulatedRunner


@pytest.fixture
def compared(tmp_path):
    def run(a, b, **options):
        paths = write_table(tmp_path / "a.csv", a), write_table(tmp_path / "b.csv", b)
        return compare(*paths, **options)

    return run


def test_a_uniformly_slower_driver_fails_but_chooses_the_same(compared):
    comparison = compared(TIMES, scaled(TIMES, 2))
    assert comparison.shapes["speedup"].tolist() == [0.5] * 3
    assert comparison.time_ratio == pytest.approx(2)
    assert comparison.rank_correlation == pytest.approx(1)
    assert set(comparison.time_lost.values()) == {0}
    assert "shapes that are slower in B: 3" in comparison.failures()
    assert not comparison.failures("choice")


def test_a_faster_driver_fails_only_when_any_change_should(compared):
    comparison = compared(TIMES, scaled(TIMES, 0.5))
    assert set(comparison.shapes["change"]) == {"faster"}
    assert not comparison.failures()
    assert comparison.failures("change")


def test_time_lost_is_by_the_second_sources_times_and_leaves_float_native_out(compared):
    lost = compared(TIMES, changed(changed(TIMES, 64, MEDIUM, 20), 512, LARGE, 25)).time_lost
    assert lost == pytest.approx(
        {"native": 0, "reshaped": 0, "reshaped_rhs_only": 2 ** (1 / 3) - 1, "across": 1}
    )


def test_rank_correlation_is_spearmans_with_ties(compared):
    a, b = changed(TIMES, 8, MEDIUM, 20), noisy(TIMES, 0.6, seed=1)
    expected = [spearmanr(list(a[m].values()), list(b[m].values())).statistic for m in a]
    comparison = compared(a, b)
    assert comparison.shapes["rank_correlation"].tolist() == pytest.approx(expected)
    assert comparison.rank_correlation == pytest.approx(np.median(expected))


def test_noise_over_many_shapes_is_no_change_but_one_real_slowdown_is(compared):
    many = dict.fromkeys(range(8, 508), TIMES[64])
    a, b = noisy(many, 0.006, seed=1), noisy(many, 0.006, seed=2)
    assert not compared(a, b, tolerance=0).failures("change")
    shapes = compared(a, changed(b, 77, LARGE, 44), tolerance=0).shapes
    assert shapes.loc[shapes["change"] == "slower", "m"].tolist() == [77]


def test_outliers_in_both_directions_are_noise_and_hide_no_common_slowdown(compared):
    row = {SMALL._replace(k0=k0, h0=h0): 100 + h0 for k0 in (4, 8) for h0 in range(1, 17)}
    a = {8: row | {LARGE: 50}, 16: row | {LARGE: 50}, 32: row}
    b = changed(changed(a, 8, LARGE, 55), 16, LARGE, 45)
    assert not compared(a, b).failures("change")
    assert compared(a, changed(a, 8, LARGE, 55)).failures()
    shapes = compared(a, b | scaled({32: row}, 1.06)).shapes
    assert shapes["change"].tolist() == ["same", "same", "slower"]


def test_large_changes_in_both_directions_are_still_changes(compared):
    b = changed(changed(TIMES, 8, SMALL, 14), 64, LARGE, 28)
    assert compared(TIMES, b).shapes["change"].tolist() == ["slower", "faster", "same"]


def test_the_tolerance_hides_smaller_differences(compared):
    assert compared(TIMES, scaled(TIMES, 1.08)).failures()
    assert not compared(TIMES, scaled(TIMES, 1.08), tolerance=0.1).failures("change")


def test_the_old_winner_slowing_down_fails_though_another_config_takes_its_place(compared):
    comparison = compared(TIMES, changed(changed(TIMES, 64, LARGE, 80), 64, MEDIUM, 40))
    assert set(comparison.shapes["change"]) == {"same"}
    assert comparison.failures() == ["A's best configs that are slower in B: 1"]


@pytest.mark.parametrize("fail_on", ["slower", "change", "choice"])
def test_a_new_wrong_result_always_fails(compared, fail_on):
    comparison = compared(TIMES, changed(TIMES, 8, PACKED, "wrong_result: 3 values differ"))
    assert "experiments that fail only in B: 1" in comparison.failures(fail_on)
    assert comparison.experiments["reason_b"].tolist() == ["3 values differ"]


def test_a_shape_that_no_longer_runs_fails_and_one_not_tried_is_unknown(compared):
    b = {8: TIMES[8], 64: dict.fromkeys(TIMES[64], "unsupported")}
    comparison = compared(TIMES, b)
    assert comparison.shapes["change"].tolist() == ["same", "failed", "unknown"]
    assert comparison.failures() == ["shapes that fail only in B: 1"]


def test_a_smaller_sweep_is_set_against_the_configs_in_common(compared):
    shapes = compared(TIMES, {8: {MEDIUM: 15, LARGE: 5}}).shapes.head(1)
    columns = ["speedup", "common", "common_speedup", "lost"]
    assert shapes[columns].iloc[0].tolist() == pytest.approx([2, 2, 2, 2])


@pytest.mark.parametrize(("is_gpu", "change"), [(True, "slower"), (False, "same")])
def test_a_cpu_must_slow_down_more_than_a_gpu_before_it_counts(tmp_path, is_gpu, change):
    device = replace(DEVICE, is_gpu=is_gpu)
    runners = {
        name: SimulatedRunner(slowness=x, device=device) for name, x in [("a", 1), ("b", 1.2)]
    }
    layers = [Layer(Shape(64, 64, 32))]
    a, b = (write_journal(tmp_path / name, layers, [SMALL], each) for name, each in runners.items())
    assert compare(a, b).shapes["change"].tolist() == [change]


def test_sweeps_of_different_strategies_compare_by_their_best(compared):
    a, b = ({m: {config: row[config]} for m, row in TIMES.items()} for config in (NATIVE, PACKED))
    comparison = compared(a, b)
    assert comparison.shapes["speedup"].tolist() == [0.125, 1.5, 5]
    assert "cannot be judged" in comparison.failures("choice")[0]


def test_sources_with_no_shape_in_common_are_refused(compared):
    with pytest.raises(InputError, match="both have timed"):
        compared({8: TIMES[8]}, {64: TIMES[64]})


def test_two_files_are_judged_by_one_sources_times(tmp_path):
    old = write_mlgo(tmp_path / "old.mlgo", LARGE, LARGE)
    new = write_mlgo(tmp_path / "new.mlgo", SMALL, LARGE)
    table = write_table(tmp_path / "t.csv", TIMES)
    comparison = compare(old, new, on=table)
    assert comparison.shapes["speedup"].tolist() == [2, 1, 1]
    assert comparison.shapes[["rank_a", "rank_b"]].to_numpy().tolist() == [[3, 1], [1, 1], [2, 2]]
    assert comparison.time_lost == pytest.approx({"A": 2.2 ** (1 / 3) - 1, "B": 1.1 ** (1 / 3) - 1})
    assert not comparison.failures()
    assert compare(new, old, on=table).failures() == ["shapes that are slower in B: 1"]


def test_a_file_that_chooses_a_failing_config_fails_and_one_that_declines_is_unknown(tmp_path):
    old = write_mlgo(tmp_path / "old.mlgo", LARGE, LARGE)
    new = write_mlgo(tmp_path / "new.mlgo", None, MEDIUM)
    table = write_table(tmp_path / "t.csv", changed(TIMES, 64, MEDIUM, "crashed"))
    shapes = compare(old, new, on=table).shapes
    assert shapes["change"].tolist() == ["unknown", "failed", "slower"]
    assert shapes["config_b"][0] == "left to ACL"


def test_a_leaf_that_makes_acl_throw_fails_though_nothing_timed_it(tmp_path):
    old = write_mlgo(tmp_path / "old.mlgo", None, LARGE)
    new = write_mlgo(tmp_path / "new.mlgo", SMALL._replace(m0=0), LARGE)
    comparison = compare(old, new, on=write_table(tmp_path / "t.csv", TIMES))
    assert comparison.failures() == ["shapes that fail only in B: 1"]


def test_files_need_a_source_and_trees_for_the_named_gpu(tmp_path):
    file = write_mlgo(tmp_path / "a.mlgo", SMALL, LARGE, target="g610")
    table = write_table(tmp_path / "t.csv", TIMES)
    with pytest.raises(InputError, match="--target"):
        compare(file, file, on=table, target="g710")
    assert compare(file, file, on=table).speedup == 1
    with pytest.raises(InputError, match="--on"):
        compare(file, file)


def test_a_driver_on_which_nothing_runs_has_failed(compared):
    dead = {m: dict.fromkeys(row, "crashed") for m, row in TIMES.items()}
    assert "shapes that fail only in B: 3" in compared(TIMES, dead).failures()
    with pytest.raises(InputError, match="nothing ran"):
        compared(dead, TIMES)


def test_a_result_file_that_was_left_out_is_named(tmp_path, caplog):
    compare(ACL_RESULTS, cut_short(tmp_path))
    assert f"{CUT_FILE}: left out" in caplog.text


def test_the_command_prints_csv_and_its_exit_status_tells_ci(tmp_path, run_cli):
    a = write_table(tmp_path / "a.csv", TIMES)
    b = write_table(tmp_path / "b.csv", scaled(TIMES, 1.25))
    slower = run_cli("compare", a, b)
    assert slower.returncode == 1
    assert pd.read_csv(io.StringIO(slower.stdout))["speedup"].tolist() == [0.8] * 3
    assert "3 slower" in slower.stderr
    assert run_cli("compare", a, b, "--tolerance", "30%").returncode == 0
    assert run_cli("compare", a, b, "--tolerance", "lots").returncode == 2
