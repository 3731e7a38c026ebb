"""What a manager reads first, and the commands that it prints."""

import os
import re
import subprocess
import sys
from datetime import date
from pathlib import Path

import pytest
from msgspec.structs import replace
from selenium.webdriver import Keys

from gemm_tuner import api
from gemm_tuner.export.folder import export
from gemm_tuner.heuristic.model import save_model
from gemm_tuner.heuristic.train import train
from gemm_tuner.problem.errors import InputError
from gemm_tuner.report.page import MODEL_FILE, report
from tests.report.browsers import HEIGHT
from tests.report.journals import ACL_RESULTS, LAYERS, write_journal
from tests.report.tables import (
    LARGE,
    MEDIUM,
    NATIVE,
    PACKED,
    SMALL,
    TIMES,
    with_default,
    write_mlgo,
    write_table,
)
from tests.search import landscape
from tests.sweep.simulated import DEVICE, SimulatedRunner

ANOTHER = replace(DEVICE, name="Another GPU", max_work_group_size=64)


def tuned(folder, device=DEVICE, **options):
    choice = api.RunnerChoice(runner=SimulatedRunner(time_us=landscape.time_us, device=device))
    layers = [replace(layer, network="detector") for layer in landscape.LAYERS[3::3]]
    return api.tune(layers, folder, configs=landscape.CONFIGS[::8], choice=choice, **options)


@pytest.fixture(scope="module")
def tuning(tmp_path_factory):
    return tuned(tmp_path_factory.mktemp("tuned"))


def test_one_screen_says_what_where_when_how_much_how_sure_and_what_next(open_page, tuning):
    page, verdict = open_page(tuning.report_path), tuning.devices[0].verdict
    assert page.text("h1") == DEVICE.name
    measured, _, when, source = page.texts(".about dd")
    assert measured == "detector 3 layers, f32"
    assert re.match(rf"\d+ \w+ {date.today().year}", when)
    assert source == str(tuning.folder)
    assert page.text(".headline") == f"{verdict.headline}."
    assert page.text(".sure b") == verdict.interval
    assert page.text(".target") == "g610"
    assert page.text(".step code") == "gemm-tuner verify"
    lead = page.element(".lead").rect
    assert lead["y"] + lead["height"] < HEIGHT


def test_it_states_no_figure_that_the_summary_lacks(open_page, tuning):
    figures = re.findall(r"\d+\.\d+", open_page(tuning.report_path).text(".verdict"))
    assert len(figures) >= 3
    assert set(figures) <= set(re.findall(r"\d+\.\d+", str(tuning)))


def test_an_unfinished_run_is_provisional_and_offers_no_files(open_report, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("gemm_tuner.tune.device.prove", interrupt)
    page = open_report(tuned(tmp_path / "run").folder)
    assert page.text("article > :first-child") == "Provisional: the run was interrupted."
    assert page.text(".headline").startswith("So far")
    assert "interval" not in page.text(".verdict")
    assert not page.texts(".headline strong, .bars, .code")


def test_no_gain_comes_without_times(open_report, tmp_path):
    times = {8: {SMALL: 100, LARGE: 100.5}, 64: {SMALL: 100.4, LARGE: 100}}
    page = open_report(with_default(write_table(tmp_path / "times.csv", times)))
    assert "no faster" in page.text(".headline")
    assert "µs" not in page.text(".verdict")
    assert page.column("Ties") == [f"1 {SMALL}"] * 2


def test_the_baseline_is_acls_choice_unless_an_old_file_is_given(open_report, table, tmp_path):
    assert "not known" in open_report(table).text(".headline")
    page = open_report(with_default(table))
    assert page.text(".headline").endswith("1.13× faster than with ACL's own choices for a g610.")
    assert page.texts(".bars b") == ["170 µs", "150 µs"]
    assert "interval" not in page.text(".verdict")
    page = open_report(table, baseline=write_mlgo(tmp_path / "old.mlgo", SMALL, MEDIUM))
    assert page.text(".headline") == "The GEMMs are 1.73× faster than with the old tuning file."


def test_a_gain_on_few_layers_is_not_passed_off_as_the_networks(open_report, tmp_path):
    times = {8: {SMALL: 10, LARGE: 20}, 64: {SMALL: 40}, 128: {SMALL: 60}}
    page = open_report(with_default(write_table(tmp_path / "times.csv", times)))
    assert page.text(".headline").startswith("The GEMMs of 1 layer are 2.00× faster")


def test_an_old_file_need_fit_only_one_of_the_devices(open_report, table, tmp_path):
    layer = replace(LAYERS[0], default_config=LARGE)
    runner = SimulatedRunner(device=ANOTHER)
    other = write_journal(tmp_path / "run", [layer], [LARGE, PACKED], runner)
    old = write_mlgo(tmp_path / "old.mlgo", SMALL, MEDIUM)
    first, second = open_report([table, other], baseline=old).texts(".headline")
    assert "the old tuning file" in first and "ACL's own choices" in second
    with pytest.raises(InputError, match="chooses none"):
        report(other, tmp_path / "other.html", baseline=old)


def test_each_network_has_its_gain(open_report, tmp_path):
    tables = [write_table(tmp_path / f"{m}.csv", {m: TIMES[m]}, network=f"n{m}") for m in (8, 64)]
    page = open_report([with_default(each) for each in tables])
    assert page.texts(".networks dt, .networks dd") == [
        "n8",
        "2.00×",
        "n64",
        "no gain beyond noise",
    ]


def test_a_networks_gain_says_when_it_covers_only_some_layers(tmp_path):
    both = write_table(tmp_path / "a.csv", {8: TIMES[8], 128: {SMALL: 60}}, network="a")
    whole = write_table(tmp_path / "b.csv", {64: TIMES[64]}, network="b")
    page = report([with_default(both), with_default(whole)], tmp_path / "report.html").read_text()
    assert "<dd>2.00× on 1 of 2 layers</dd>" in page and "<dd>no gain beyond noise</dd>" in page


@pytest.mark.parametrize("times", [{SMALL: "build_failed: no compiler"}, {NATIVE: 5}])
def test_a_run_without_a_winner_still_gets_its_page(open_report, tmp_path, times):
    page = open_report(write_table(tmp_path / "times.csv", {8: times}))
    assert page.text(".headline") == "No layer has a winner."
    assert not page.texts(".code, .chart, .tree")


def test_another_gpus_times_and_many_failures_are_on_a_phones_first_screen(open_report):
    page = open_report(ACL_RESULTS, width=390, target="g610")
    gpu, failures = page.texts(".warning")
    assert "no Mali" in gpu and "experiments failed" in failures
    assert page.element(".warning + .warning").rect["y"] < HEIGHT - 100


def test_each_device_is_sent_to_its_own_files(open_report, tmp_path):
    folders = [tmp_path / "Mali-G610", tmp_path / "Mali-G52"]
    for folder in folders:
        runner = SimulatedRunner(device=replace(DEVICE, name=folder.name))
        write_journal(folder, LAYERS[:1], [SMALL], runner)
        save_model(train(folder, evaluate=False).model, folder / MODEL_FILE)
        export(folder / MODEL_FILE, folder)
    page = open_report(folders)
    assert page.texts(".files code") == ["g610", str(folders[0]), "g52", str(folders[1])]
    assert not page.texts(".commands")
    with pytest.raises(InputError, match="--model"):
        report(folders[0], tmp_path / "other.html", models=[folders[1] / MODEL_FILE])


def test_the_page_names_the_gpu_that_the_exported_file_names(open_report, tmp_path):
    folder = write_journal(tmp_path / "run", LAYERS[:1], [SMALL])
    export(train(folder, evaluate=False).model, folder, target="g710")
    assert open_report(folder).text(".target") == "g710"


def test_a_gpu_that_acl_calls_5th_gen_is_renamed_in_every_load_line(open_report, tmp_path):
    runner = SimulatedRunner(device=replace(DEVICE, name="Mali-G725"))
    page = open_report(write_journal(tmp_path / "run", LAYERS[:1], [SMALL], runner))
    assert "5th Gen" in page.text(".warning")
    assert {"set_target" in each for each in page.texts(".loading details")} == {True}


@pytest.mark.parametrize("by", ["mouse", "touch", "keyboard"])
def test_the_copy_button_copies_the_load_lines(open_page, tuning, by):
    page = open_page(tuning.report_path)
    page.press(
        f".loading details:nth-child({['mouse', 'touch', 'keyboard'].index(by) + 1}) summary", by
    )
    page.press(".loading [open] button", by)
    page.until(lambda: page.text(".loading [open] button") == "Copied")
    page.execute_script("document.body.append(document.createElement('textarea'))")
    page.element("textarea").send_keys(Keys.CONTROL, "v")
    lines = page.element(".loading [open] pre").get_property("textContent")
    assert page.element("textarea").get_property("value") == lines
    assert "heuristics.mlgo" in lines
    assert ("#include" in lines) == ("::" in lines)


def test_every_command_runs_as_printed(open_report, tmp_path, monkeypatch):
    """For ACL's files, which name no GPU, and for a Mali's journal, whose name needs quoting."""
    monkeypatch.chdir(tmp_path)
    journal = write_journal(Path("-it's $(a) run"), LAYERS[:2], [SMALL])
    page = open_report([ACL_RESULTS, journal], acl_version="v24.08")
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    blocks = page.find_elements("css selector", "pre")
    scripts = [
        x for x in (each.get_property("textContent") for each in blocks) if "gemm-tuner " in x
    ]
    assert len(scripts) == 2
    runs = [subprocess.Popen(["sh", "-ec", each], env=os.environ | path) for each in scripts]
    assert [run.wait() for run in runs] == [0, 0]
    for folder, shape in ("exported", (784, 128, 1152)), ("exported-2", LAYERS[0]):
        answers = api.query(Path(folder, "heuristics.mlgo"), [shape], target="g610")
        assert answers["decided_by"].tolist() == ["file"]


def test_a_table_that_train_would_refuse_gets_no_command(open_report, tmp_path):
    first, second = (write_table(tmp_path / name, TIMES, device=name) for name in "AB")
    (both := tmp_path / "both.csv").write_text(
        first.read_text() + second.read_text().split("\n", 1)[1]
    )
    page = open_report(both)
    assert page.texts("h1") == ["A", "B"]
    assert not page.texts(".commands")
