"""`tune --app`. The search runs on a simulated device that disagrees with the program."""

import json
import re
import shutil
from pathlib import Path

import pytest

from gemm_tuner.acl.tuner_csv.table import TunerTable, read_tuner_table
from gemm_tuner.api import (
    InputError,
    Layer,
    RunnerChoice,
    TunerError,
    Variant,
    export,
    load_one,
    report,
    train,
    tune,
    verify,
)
from gemm_tuner.measure import session
from gemm_tuner.program.runs import Files, Program
from gemm_tuner.runners.base import FixedPool
from tests.acl.models import reshaped, rhs_only
from tests.sweep.simulated import SimulatedRunner
from tests.tuning_files import chosen_configs

FIRST, SECOND = rhs_only(8, 4, 4, 4, 1, 1, 0), rhs_only(1, 2, 16, 4, 1, 1, 0)
BOTH_RESHAPED = reshaped(4, 8, 2, 2, 2, 1, 1, 1, 0)
CONFIGS = [FIRST, SECOND, BOTH_RESHAPED]
SHAPES = {27: (12769, 64, 27), 384: (196, 64, 384), 512: (196, 64, 512), 64: (16, 256, 64, 36)}
FILES = "heuristics.mlgo", "acl_tuner.csv"


def search_us(experiment):
    """Our kernels like the three in this order, and all of them better than ACL's choice."""
    m, n, k, b = experiment.shape
    rank = {(8, 4, 4): 0.6, (1, 2, 16): 0.7, (4, 8, 2): 0.8}.get(experiment.config[1:4], 1)
    return m * n * k * b / 2e5 * rank


@pytest.fixture(autouse=True)
def device(monkeypatch):
    monkeypatch.setattr(
        session, "open_pools", lambda _: [FixedPool(SimulatedRunner(time_us=search_us))]
    )


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def run(network, out):
    def tune_it(kind="graph", *words, **options):
        return tune(folder=out, app=network.command(kind, *words), **{"configs": CONFIGS} | options)

    return tune_it


def chosen(folder):
    configs = chosen_configs(folder / FILES[0], "g610", list(SHAPES.values()))
    return dict(zip(SHAPES, configs, strict=True))


def contents(folder):
    return [(folder / name).read_bytes() for name in FILES]


@pytest.mark.parametrize("kind", ["graph", "armnn"])
def test_the_program_has_the_last_word_on_each_layer(network, run, out, kind):
    """Layers with K = 384 and K = 512 launch alike, and have different winners."""
    network.set(factors={"8,4,4": 1.3, "384 8,4,4": 0.5, "512 1,2,16": 0.5, "64 4,8,2": 0.5})
    tuning = run(kind)
    assert chosen(out) == {27: None, 384: FIRST, 512: SECOND, 64: BOTH_RESHAPED}
    layers = tuning.devices[0].gains.layers.set_index("k")
    assert layers.loc[64, "count"] == 2
    assert layers.loc[512, "speedup"] == pytest.approx(2, rel=0.03)
    assert tuning.verification.headline in str(tuning)
    fresh = verify(out, network.command(kind))
    assert tuning.verification.kernels.ratio == pytest.approx(fresh.kernels.ratio, rel=0.01)
    assert fresh.kernels.ratio == pytest.approx(341 / (341 - 36 - 16 - 35), rel=0.01)


def test_no_gain_after_a_short_search_is_not_the_last_word(run):
    text = str(run(configs=None, budget="0.1%"))
    assert "before it had settled" in text and "Next: run again with a larger --budget" in text


def test_a_helper_kernel_counts_against_its_layer(network, run, out):
    network.set(factors={"4,8,2": 0.5}, reshape_us=20)
    run()
    assert chosen(out) == {27: BOTH_RESHAPED, 384: None, 512: None, 64: BOTH_RESHAPED}


def test_no_layer_pays_for_another_with_its_shape(network, run, out):
    network.set(factors={"384 8,4,4": 0.3, "384 8,4,4 plain": 1.2, "384 1,2,16": 0.8})
    run()
    assert chosen(out)[384] == SECOND


@pytest.mark.parametrize(
    ("size", "row"),
    [("2x2", (2, 2, 1)), ("16x4", (16, 4, 1))],
    ids=["ours", "the tuner's"],
)
def test_local_sizes_race_too(network, run, out, size, row):
    network.set(factors={"8,4,4": 0.7, "16x4": 0.9, size: 0.8}, tuners_pick="16;4;1")
    run()
    rows = read_tuner_table(out / FILES[1]).rows
    assert [rows[key] for key in rows if "_14_64_512_14_" in key] == [row]


def test_the_csv_has_a_row_for_every_kernel_and_no_other(network, run, out):
    for factors in {"4,8,2": 0.3}, {"1,2,16": 0.3, "27 1,2,16": 2}:
        network.set(factors=factors)
        (network.folder / "libarm_compute.so").write_text(str(factors))  # a new build
        run()
        with Program(network.command()) as program:
            launched = program.tune(Files((out / FILES[0]).read_bytes(), TunerTable()))
        assert read_tuner_table(out / FILES[1]).rows.keys() == launched.rows.keys()
    assert chosen(out) == {27: None, 384: SECOND, 512: SECOND, 64: SECOND}


def test_acls_choice_is_judged_beside_the_other_layers_winners(network, run, out):
    """On an H100, a short kernel seems slower once the one before it no longer hides its launch."""
    network.set(factors={"8,4,4": 0.5, "512 8,4,4": 0.85}, hidden_launch_us={"512": 8})
    run()
    assert chosen(out)[512] == FIRST


def test_runs_at_other_speeds_do_not_choose_the_winners(network, run, out):
    network.set(factors={"8,4,4": 1.1, "4,8,2": 1.1, "1,2,16": 0.88}, run_noise=0.3)
    run()
    assert set(chosen(out).values()) == {SECOND}


def test_a_finalist_that_crashes_the_program_costs_no_other_layer_its_gain(
    network, run, out, caplog
):
    network.set(factors={"8,4,4": 0.5, "1,2,16": 0.8}, crashes_on={"512": "8,4,4"})
    run()
    assert chosen(out) == {27: FIRST, 384: FIRST, 512: SECOND, 64: FIRST}
    assert "Leaving out 196,64,512,1 reshaped_rhs_only 8,4,4" in caplog.text


@pytest.mark.parametrize("done", [5, -2])
def test_a_failed_job_writes_no_files_and_carries_on_where_it_stopped(network, run, out, done):
    network.set(factors={"1,2,16": 0.5})
    run()
    whole, runs = contents(out), len(network.runs())
    shutil.rmtree(out)
    network.forget()
    network.set(fails_from=done % runs + 1)
    with pytest.raises(TunerError, match="out of memory"):
        run()
    assert [path.name for path in out.iterdir()] == ["journal.jsonl"]
    network.set(fails_from=10**6)
    failed = len(network.runs()) - done % runs
    run()
    assert len(network.runs()) - failed == pytest.approx(runs, abs=2)  # its noise is another
    assert contents(out)[0] == whole[0]


def test_a_finished_job_is_remade_from_its_journal(network, run, out, tmp_path):
    network.set(factors={"1,2,16": 0.5, "27 1,2,16": 2})
    first = run()
    files = contents(out)
    network.forget()
    assert run().verification == first.verification
    assert (network.runs(), contents(out)) == ([], files)
    export(train(out), out, target="g610")
    assert contents(out)[0] == files[0]
    page = report(out, tmp_path / "again.html").read_text()
    assert first.verification.headline in re.sub("</?strong>", "", page)
    assert "GEMM-like kernels that cannot be tuned" in page
    assert tune([(64, 64, 64)], out, configs=CONFIGS).verification is None
    assert chosen(out) == {27: None, 384: SECOND, 512: SECOND, 64: SECOND}


def test_a_models_own_description_of_a_layer_does_not_stand_against_the_program(network, run, out):
    network.set(factors={"1,2,16": 0.5})
    unflagged = Variant(bias=True, activation=True, out_width=14, pointwise=True)
    tune([Layer(SHAPES[512], variant=unflagged)], out, configs=CONFIGS)
    assert chosen(out)[512] == FIRST
    run()
    assert chosen(out)[512] == SECOND


@pytest.mark.parametrize("via", ["ssh", "adb"], indirect=True)
def test_it_runs_on_a_board(network, run, out, via):
    network.set(factors={"1,2,16": 0.5}, batch=2)
    tuning = run(choice=RunnerChoice(via=via))
    assert tuning.verification.kernels.low > 1.5
    assert tuning.verification.board[:3] == via[0][:3]


def test_another_program_gives_its_layers_and_its_verdict(network, run, out):
    network.set(factors={"8,4,4": 0.5})
    tuning = run("own", "{mlgo}", "{tuner}", metric=r"took (\S+)")
    assert set(chosen(out).values()) == {FIRST}
    assert tuning.verification.whole.low > 1.3
    assert any(key.startswith("softmax") for key in read_tuner_table(out / FILES[1]).rows)


def test_files_that_make_a_program_slower_are_not_written(network, run, out):
    tune([(64, 64, 64)], out, configs=CONFIGS)
    files = contents(out)
    network.set(factors={"8,4,4": 1.5})
    with pytest.raises(TunerError, match=r"(?s)slower with these files.*95% interval"):
        run("own", "{mlgo}", "{tuner}", metric=r"took (\S+)")
    assert contents(out) == files
    page = report(out, out.with_name("later.html")).read_text()
    assert "slower with these files, so nothing was written" in page and "× faster" not in page
    network.set(factors={"8,4,4": 0.5})
    assert run("own", "{mlgo}", "{tuner}", metric=r"took (\S+)").verification.whole.low > 1


def test_a_program_without_a_tuner_csv_needs_its_layers_given(network, run, out):
    network.set(factors={"8,4,4": 0.5})
    with pytest.raises(InputError, match="-g: expected the program's layers"):
        run("own", "{mlgo}")
    tuning = run("own", "{mlgo}", shapes=[SHAPES[64]], metric=r"took (\S+)")
    assert tuning.verification.whole.low > 1.05


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"gpu": "5th Gen"}, "(?s)calls this GPU '5th Gen'.*set_target"),
        ({"ignores_file": True}, "ignores the .mlgo file"),
    ],
)
def test_a_program_that_cannot_take_the_file_is_told_why_and_can_be_mended(
    network, run, out, settings, message
):
    network.set(**settings)
    with pytest.raises(TunerError, match=message):
        run()
    assert not (out / FILES[0]).exists()
    network.set(gpu="g610", ignores_file=False, factors={"8,4,4": 0.5})
    assert run().verification.uptake == "taken"


def test_the_programs_name_for_the_gpu_is_the_files(network, run, out):
    network.set(gpu="g52", factors={"8,4,4": 0.5})
    with pytest.raises(InputError, match="--target: expected g52"):
        run(target="g610")
    assert run().verification.uptake == "taken"
    assert ", g52, " in (out / FILES[0]).read_text()


def test_a_stored_version_2_journal_keeps_its_meaning():
    stored = Path(__file__).parent / "data" / "version-2.jsonl"  # never to be edited
    kinds = {json.loads(line)["kind"] for line in stored.read_text().splitlines()}
    assert {"program", "entered", "verified", "refused"} <= kinds
    assert not (results := load_one(stored)).notes
    assert results.verification.kernels.ratio == pytest.approx(1.34, abs=0.01)
    winners = {x.shape.k: x.config for x in train(stored).model.heuristics["f32"].winners}
    assert (winners[384], winners[512], winners[64]) == (FIRST, SECOND, BOTH_RESHAPED)
