"""The page as a whole, with its charts, tree and failures, in a headless browser."""

import re

import pytest
from msgspec.structs import replace
from pyopencl import status_code
from selenium.webdriver import Keys

from gemm_tuner.heuristic.model import save_model
from gemm_tuner.heuristic.train import train
from gemm_tuner.heuristic.tree import Branch, Leaf, Tree
from gemm_tuner.problem.errors import InputError
from gemm_tuner.problem.experiment import DataType, Layer
from gemm_tuner.problem.opencl_errors import ERROR_NAMES
from gemm_tuner.report.page import MODEL_FILE, report
from gemm_tuner.report.tree_view import OPEN_BRANCHES
from tests.report.journals import LAYERS, write_journal
from tests.report.tables import (
    NATIVE,
    PACKED,
    SMALL,
    TIMES,
    changed,
    write_table,
)
from tests.sweep.simulated import DEVICE, SimulatedRunner

MARKUP = "</script><img src=x onerror=alert(1)>\"'&amp;"


def test_a_folders_own_tree_unfolds_to_its_deepest_leaf(open_report, tmp_path):
    folder = write_journal(tmp_path / "run", LAYERS[:1], [SMALL])
    model = train(folder, evaluate=False).model
    steps = [
        (Branch("workload", i + 0.5, 2 * i + 1, 2 * i + 2), Leaf(None))
        for i in range(OPEN_BRANCHES + 1)
    ]
    tree = Tree((*(node for step in steps for node in step), Leaf(PACKED)))
    heuristic = replace(model.heuristics[DataType.F32], tree=tree)
    save_model(replace(model, heuristics={DataType.F32: heuristic}), folder / MODEL_FILE)
    page = open_report(folder)
    assert str(PACKED) not in page.texts(".tree .leaf")
    page.press(".tree details:not([open]) summary", "keyboard")
    page.until(lambda: str(PACKED) in page.texts(".tree .leaf"))
    assert f"workload > {OPEN_BRANCHES}.5 → {PACKED}(1)" in page.texts(".tree div")
    assert page.text(".meanings").startswith("workloadm × n × b ÷ 20")


def test_failures_open_into_their_experiments_with_opencls_errors_by_name(open_report, tmp_path):
    times = changed(TIMES, 8, PACKED, "wrong_result: 3 values differ, by -5")
    times = changed(times, 64, PACKED, "wrong_result: 17 values differ, by -54")
    times = changed(times, 8, NATIVE, "run_failed: error -5")
    times = changed(times, 64, NATIVE, "run_failed: Error code: -54")
    page = open_report(write_table(tmp_path / "times.csv", times))
    assert page.texts(".failures summary") == [
        "2 experiments wrong result 3 values differ, by -5",
        "1 experiment run failed error CL_OUT_OF_RESOURCES",
        "1 experiment run failed Error code: CL_INVALID_WORK_GROUP_SIZE",
    ]
    page.press(".failures summary", "touch")
    assert page.until(lambda: page.element(".failures pre").text).splitlines() == [
        f"8,64,32,1 {PACKED} f32",
        f"64,64,32,1 {PACKED} f32: 17 values differ, by -54",
    ]


def test_the_names_of_errors_agree_with_pyopencls():
    known = {name: code for code, name in ERROR_NAMES.items() if name != "CL_INVALID_PROPERTY"}
    assert known == {name: getattr(status_code, name.removeprefix("CL_")) for name in known}


def test_names_from_users_files_stay_text(open_report, tmp_path):
    layers = [replace(x, name=MARKUP, network=f"{MARKUP}{x.name}") for x in LAYERS[:2]]
    runner = SimulatedRunner(device=replace(DEVICE, name=MARKUP, driver=MARKUP))
    folder = write_journal(tmp_path / "<u>run", layers, [SMALL], runner)
    table = write_table(tmp_path / "t.csv", changed(TIMES, 8, SMALL, f"crashed: {MARKUP}"))
    page = open_report([folder, table])
    assert page.texts("h1")[0] == MARKUP
    assert f"{MARKUP}conv0: {MARKUP}" in page.texts(".name")
    assert page.text(".reason") == MARKUP
    page.element(".plot").send_keys(Keys.RIGHT)
    assert MARKUP in page.element(".chart output").text
    assert not page.texts("img, u")


def test_devices_are_kept_apart(open_report, folder, tmp_path):
    runner = SimulatedRunner(device=replace(DEVICE, name="Mali-G715"))
    other = write_journal(tmp_path / "run", [Layer(x.shape) for x in LAYERS[-2:]], [SMALL], runner)
    page = open_report([folder, other], acl_version="v24.08")
    assert page.texts("h1") == [DEVICE.name, "Mali-G715"]
    assert page.texts(".about div:last-child dd") == [str(folder), str(other)]
    assert ["MMUL" in each for each in page.texts("#run-2 .config")] == [True, True]


@pytest.mark.parametrize(("width", "scheme"), [(360, "dark"), (1280, "light")])
def test_every_chart_is_drawn_and_the_page_fits_the_screen(open_page, folders_page, width, scheme):
    page = open_page(folders_page, width, scheme)
    assert page.execute_script("return document.documentElement.scrollWidth") <= width
    titles = ["Speed-up of each layer", "Gain against time spent", "Roofline", "Drift"]
    assert page.texts(".chart h2") == titles
    assert ["logarithmic" in x for x in page.texts(".chart")] == [x == "Roofline" for x in titles]
    assert page.execute_script("return performance.getEntriesByType('resource').length") == 0


def test_keys_read_every_mark_of_a_chart(open_page, folders_page):
    page, read = open_page(folders_page), set()
    for _ in LAYERS:
        page.element(".plot").send_keys(Keys.RIGHT)
        read.add(re.search(r"conv\d+", page.element(".chart output").text)[0])
    assert read == {layer.name for layer in LAYERS}


@pytest.mark.parametrize("by", ["mouse", "touch"])
def test_a_pointer_reads_the_nearest_mark_of_each_chart(open_page, folders_page, by):
    page = open_page(folders_page)
    for number, unit in enumerate(("×", "× after", "GFLOP/s", "% after"), 1):
        page.press(f".chart:nth-child({number}) .plot", by)
        assert unit in page.text(f".chart:nth-child({number}) output")
    assert len(page.texts("circle.picked")) == 4


def test_empty_cards_are_left_out(open_report, tmp_path):
    page = open_report(write_table(tmp_path / "times.csv", {8: {SMALL: 10}}))
    assert page.texts(".card > h2:first-child") == [
        "What to do next",
        "Every layer",
        "Every shape with every config",
        "Roofline",
    ]


def test_the_report_never_replaces_a_file_of_another_kind(table):
    before = table.read_bytes()
    with pytest.raises(InputError, match=r"\.html"):
        report(table, table)
    assert table.read_bytes() == before


def test_the_command_writes_the_page(table, tmp_path, run_cli):
    done = run_cli("report", table, "-o", tmp_path / "new" / "page.html")
    assert (done.returncode, done.stdout) == (0, "")
    assert str(PACKED) in (tmp_path / "new" / "page.html").read_text()
