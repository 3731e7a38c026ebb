import random
import sys
from tempfile import TemporaryDirectory

import pytest

from gemm_tuner.export.folder import export
from gemm_tuner.heuristic import losses
from gemm_tuner.heuristic.evaluation import BEST_SINGLE, TREE_ALL, assign_folds
from gemm_tuner.heuristic.model import load_model, save_model
from gemm_tuner.heuristic.text import outline
from gemm_tuner.heuristic.train import train
from gemm_tuner.problem.errors import InputError
from gemm_tuner.problem.experiment import Layer, Shape, Strategy, Variant
from gemm_tuner.problem.geometry import Role
from tests.heuristic.tables import (
    GRID,
    SHAPE,
    TILES,
    native,
    rhs_only,
    row,
    table,
    toy_lost,
    toy_rows,
)
from tests.report.journals import write_journal
from tests.tuning_files import chosen_configs

A, B = rhs_only(1), rhs_only(2)
UNSEEN = [Shape(m, n, 300) for m in (12, 90, 700, 2000) for n in (24, 128, 512)]


def fit(rows, **options):
    return train(table(rows), evaluate=False, **options).model


def answers(model, shapes, cover="all"):
    with TemporaryDirectory() as folder:
        return chosen_configs(export(model, folder, cover=cover), None, shapes, raw=True)


def test_measured_shapes_lose_nothing_and_unseen_ones_far_less_than_one_config_would():
    model = fit(toy_rows())
    assert toy_lost(GRID, answers(model, GRID)) == 0
    single = min(toy_lost(UNSEEN, [config] * len(UNSEEN)) for config in TILES)
    assert toy_lost(UNSEEN, answers(model, UNSEEN)) < single / 3


def test_quick_is_accepted_and_changes_nothing():
    rows = toy_rows(GRID[::3])[::2]
    assert fit(rows, quick=True).heuristics == fit(rows).heuristics


def test_fitting_does_not_import_scikit_learn(monkeypatch):
    """Importing it takes longer than the whole fit."""
    for name in ["sklearn", *(name for name in sys.modules if name.startswith("sklearn."))]:
        monkeypatch.setitem(sys.modules, name, None)
    assert fit(toy_rows()[::5]).heuristics["f32"].tree.leaf_count > 1


def test_what_wins_only_on_an_odd_k_does_not_spread_to_its_neighbours():
    depths = (64, 128, 147, 256, 363, 512, 1024, 2048)
    rows = [row(A, 10, SHAPE._replace(k=k)) for k in depths]
    rows += [row(B, 8 if k % 2 else 11, SHAPE._replace(k=k)) for k in depths]
    assert answers(fit(rows), [SHAPE._replace(k=k) for k in (144, 368)]) == [A, A]


def test_a_config_that_collapses_on_odd_depths_goes_to_no_unmeasured_shape():
    shapes = [SHAPE._replace(k=k) for k in (*range(64, 640, 16), 147, 363)]
    rows = [row(A, 300 if s.k % 2 else 10, s) for s in shapes] + [row(B, 11, s) for s in shapes]
    assert fit(rows).heuristics["f32"].tree.configs == [B]


def test_a_config_that_is_very_slow_only_far_away_keeps_the_shapes_that_it_suits():
    rows = [row(A, 10, Shape(1, n, 64)) for n in (64, 128)] + [row(A, 20, Shape(4000, 512, 64))]
    rows += [row(B, 300, Shape(1, n, 64)) for n in (64, 128)] + [row(B, 10, Shape(4000, 512, 64))]
    assert answers(fit(rows), [Shape(3500, 512, 64)]) == [B]


def test_unmeasured_is_not_slow():
    """Each shape has a random third of its times, so any config is missing on most shapes."""
    shapes = [shape._replace(k=k) for shape in GRID[::2] for k in (64, 200, 500, 900)]
    rows = toy_rows(shapes)
    model = fit(random.Random(0).sample(rows, len(rows) // 3))
    assert toy_lost(UNSEEN, answers(model, UNSEEN)) < 0.12


def test_a_disturbed_time_does_not_turn_the_tree_from_a_good_config():
    shapes = [Shape(m, 64, 64) for m in (20, 40, 80, 160, 320)]
    rows = [row(config, time, s) for s in shapes for config, time in ((A, 10), (B, 14))]
    rows[4] = row(A, 70, shapes[2], noise=0.5)
    assert fit(rows).heuristics["f32"].tree.choose([(70, 64, 64, 1)]) == [A]


def test_the_same_rows_in_any_order_give_the_same_file(tmp_path):
    rows = toy_rows(GRID[::3])[::2]
    save_model(fit(rows), tmp_path / "a.json")
    save_model(fit(rows[::-1]), tmp_path / "b.json")
    assert (tmp_path / "a.json").read_bytes() == (tmp_path / "b.json").read_bytes()


@pytest.mark.parametrize("cover", ["measured", "near", "all"])
def test_a_config_is_never_routed_to_a_shape_on_which_it_failed(cover):
    partly, wholly = SHAPE._replace(m=65), SHAPE._replace(m=66)
    rows = [row(A, 1), row(B, 9), row(A, "timeout", partly), row(B, 9, partly)]
    rows += [row(A, "run_failed", wholly), row(B, "run_failed", wholly)]
    assert answers(fit(rows), [SHAPE, partly, wholly], cover) == [A, B, None]


def test_a_config_that_gave_a_wrong_result_goes_to_no_unmeasured_shape():
    far = Shape(4000, 4000, 4000)
    model = fit([row(A, 1), row(B, 9), row(A, "wrong_result", far), row(B, 9, far)])
    assert model.heuristics["f32"].tree.configs == [B]


def test_a_wrong_result_counts_on_a_layer_outside_the_sample(monkeypatch):
    monkeypatch.setattr(losses, "MAX_LAYERS", 2)
    shapes = [SHAPE._replace(m=m) for m in (10, 20, 30)]
    rows = [row(config, time, s) for s in shapes for config, time in ((A, 1), (B, 9))]
    rows[2] = row(A, "wrong_result", shapes[1])
    assert fit(rows).heuristics["f32"].tree.configs == [B]


def test_no_cover_gives_an_unmeasured_shape_an_image():
    image, shapes = rhs_only(4, image=1), [SHAPE, SHAPE._replace(m=65)]
    model = fit([row(image, 1), row(B, 2)])
    assert answers(model, shapes, "near") == answers(model, shapes, "all") == [image, B]


def test_shapes_near_a_changing_rhs_get_block_sizes_and_never_an_image():
    attention = Shape(128, 128, 64, 12)
    rows = [row(rhs_only(4, image=1), 1), row(B, 2)]
    rows += [row(native(m0), 9 - m0, attention, Variant(constant_rhs=False)) for m0 in (1, 8)]
    near = [
        SHAPE._replace(m=65),
        Layer(attention._replace(m=130), "f32", Variant(constant_rhs=False)),
    ]
    assert answers(fit(rows), near) == [B, native(8)]


def test_mode_off_ranks_by_the_untuned_time_and_names_no_local_size():
    rows = [row(A, 1, untuned_us=9, gemm_lws="8x2x1"), row(B, 2, untuned_us=3, gemm_lws="8x1x1")]
    (tuned,), (untuned,) = (fit(rows, mode=m).heuristics["f32"].winners for m in (None, "off"))
    assert (tuned.config, tuned.local_sizes) == (A, {Role.GEMM: (8, 2, 1)})
    assert (untuned.config, untuned.time_us, untuned.local_sizes) == (B, 3, {})
    with pytest.raises(InputError, match="untuned"):
        fit([row(A, 1)], mode="off")


def test_rows_with_a_caveat_are_used_only_on_request():
    rows = [row(A, 1, caveat="reads the wrong buffer")]
    with pytest.raises(InputError, match="reads the wrong buffer"):
        fit(rows)
    assert answers(fit(rows, keep_caveats=True), [SHAPE]) == [A]


@pytest.mark.parametrize("rows", [[], [row(A, "crashed")]])
def test_results_without_a_time_are_an_error(rows):
    with pytest.raises(InputError, match="usable time"):
        fit(rows)


def test_near_ties_keep_each_strategys_best_within_arms_tolerance():
    rows = [row(A, 100), row(B, 109), row(rhs_only(4), 111), row(native(4), 500)]
    (ties,) = fit(rows).heuristics["f32"].near_ties
    assert [each.config for each in ties.contenders] == [A, B, native(4)]


def test_a_sweep_that_acl_would_ignore_is_left_to_acl_with_a_note():
    training = train(table([row(native(4), 5), row(native(4), 5, GRID[0])], notes=("ids 3-9",)))
    assert training.model.heuristics["f32"].tree.choose([SHAPE]) == [None]
    assert training.model.heuristics["f32"].near_ties[0].contenders[0].config.strategy is (
        Strategy.NATIVE
    )
    assert training.notes[0] == "ids 3-9"
    assert "2 of 2 layers" in training.notes[1]


def test_folds_hold_whole_networks_or_else_whole_shapes():
    layers = [Layer(shape, network=f"net{shape.n}") for shape in GRID]
    folds, by_network = assign_folds(layers)
    assert by_network
    assert len({(x.network, fold) for x, fold in zip(layers, folds, strict=True)}) == 3
    twins = [Layer(shape, variant=Variant(bias=bias)) for shape in GRID for bias in (False, True)]
    folds, by_network = assign_folds(twins)
    assert not by_network
    assert (folds[::2] == folds[1::2]).all()
    assert len(set(folds)) == 5


def test_cross_validation_scores_only_shapes_that_the_tree_has_not_seen():
    other = Shape(900, 900, 900)
    rows = [row(A, 1), row(B, 2), row(A, 8, other, count=3), row(B, 1, other, count=3)]
    scores = {each.method: each for each in train(table(rows)).evaluations["f32"].scores}
    for method in (TREE_ALL, BEST_SINGLE):
        assert scores[method].lost == pytest.approx((2 * 8**3) ** 0.25 - 1)
        assert (scores[method].worst, scores[method].worst_shape) == (pytest.approx(8), other)


def test_the_outline_shows_each_side_of_a_branch():
    rows = [row(A, 1, Shape(1, 64, 64)), row(B, 9, Shape(1, 64, 64)), row(A, 9), row(B, 1)]
    below, above = outline(fit(rows).heuristics["f32"], depth=1)
    assert " <= " in below and str(A) in below and "(1 measured)" in below
    assert " > " in above and str(B) in above


def test_the_command_writes_a_model_and_prints_its_evaluation(run_cli, tmp_path):
    table(toy_rows(GRID[::4])).frame.to_csv(tmp_path / "times.csv", index=False)
    done = run_cli("train", tmp_path / "times.csv", "-o", tmp_path / "new" / "model.json")
    assert done.returncode == 0, done.stderr
    for text in ("holding out networks", "best single config", "plain classifier", "<="):
        assert text in done.stdout
    assert len(load_model(tmp_path / "new" / "model.json").heuristics["f32"].winners) == 6


def test_the_command_never_replaces_a_journal(run_cli, tmp_path):
    journal = write_journal(tmp_path, [Layer(SHAPE)], [A]) / "journal.jsonl"
    before = journal.read_bytes()
    assert run_cli("train", tmp_path, "-o", journal).returncode == 2
    assert journal.read_bytes() == before


def test_the_command_spares_older_files_when_it_cannot_train(run_cli, tmp_path):
    source, old = tmp_path / "times.csv", tmp_path / "model.json"
    table([row(A, "crashed")]).frame.to_csv(source, index=False)
    old.write_text("old")
    for output in (old, source):
        before = output.read_text()
        done = run_cli("train", source, "-o", output)
        assert (done.returncode, done.stdout, output.read_text()) == (2, "", before)
        assert "Traceback" not in done.stderr
