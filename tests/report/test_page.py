"""The report as a person meets it, in headless Chromium."""

import pytest
from msgspec.structs import replace
from selenium.webdriver import ActionChains
from selenium.webdriver.support.wait import WebDriverWait

from gemm_tuner.export.folder import export
from gemm_tuner.heuristic.model import save_model
from gemm_tuner.heuristic.train import train
from gemm_tuner.heuristic.tree import Branch, Leaf, Tree
from gemm_tuner.problem.errors import InputError
from gemm_tuner.problem.experiment import DataType, Layer, Shape
from gemm_tuner.problem.measurement import Setup
from gemm_tuner.report.page import MODEL_FILE, report
from gemm_tuner.report.tree_view import OPEN_BRANCHES
from gemm_tuner.results.sources import load_one
from tests.report.journals import write_journal
from tests.report.tables import (
    LARGE,
    MEDIUM,
    NATIVE,
    PACKED,
    SMALL,
    TIMES,
    changed,
    with_default,
    write_mlgo,
    write_table,
)
from tests.sweep.simulated import DEVICE, SimulatedRunner, some_configs, some_shapes

MARKUP = "</script><img src=x onerror=alert(1)>\"'&amp;"
LAYERS = [
    Layer(shape, name=f"conv{i}", default_config=some_configs(1)[0])
    for i, shape in enumerate(some_shapes(14))
]
PIXEL = """
const [x, y] = arguments;
return [...document.querySelector("canvas").getContext("2d").getImageData(x, y, 1, 1).data];
"""


@pytest.fixture
def table(tmp_path):
    return write_table(tmp_path / "times.csv", TIMES)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_journal(tmp_path_factory.mktemp("run"), LAYERS, some_configs(12))


def test_the_first_screen_says_which_device_how_much_how_sure_and_how_to_load(open_report, folder):
    page = open_report(folder)
    assert page.text("h1") == DEVICE.name
    assert page.text(".target code") == "g610"
    assert "reload_from_file" in page.text(".loading details[open]")
    assert "168 of 168" in page.text(".facts")
    for selector in ("h1", ".headline", ".facts", ".loading details[open]"):
        box = page.element(selector).rect
        assert box["y"] + box["height"] < 800


def test_the_baseline_is_acls_choice_unless_an_old_file_is_given(open_report, table, tmp_path):
    assert open_report(table).text(".headline") == "No baseline"
    page = open_report(with_default(table))
    assert page.text(".headline") == "1.13× faster"
    assert page.text(".against") == "than ACL's defaults"
    assert "interval" not in page.text(".verdict")
    assert "take 150 µs instead of 170 µs" in page.text(".verdict")
    page = open_report(table, baseline=write_mlgo(tmp_path / "old.mlgo", SMALL, MEDIUM))
    assert page.text(".headline") == "1.73× faster"
    assert "the old tuning file" in page.text(".against")


def test_an_old_file_need_fit_only_one_of_the_devices(open_report, table, tmp_path):
    runner = SimulatedRunner(device=replace(DEVICE, name="Another GPU"))
    layer = replace(LAYERS[0], default_config=LARGE)
    other = write_journal(tmp_path / "run", [layer], [LARGE, PACKED], runner)
    old = write_mlgo(tmp_path / "old.mlgo", SMALL, MEDIUM)
    page = open_report([table, other], baseline=old)
    assert page.texts(".against strong") == ["the old tuning file", "ACL's defaults"]
    with pytest.raises(InputError, match="chooses none"):
        report(other, tmp_path / "other.html", baseline=old)


def test_acls_defaults_are_the_baseline_where_they_were_measured(open_report, tmp_path):
    layer = Layer(Shape(64, 64, 32), default_config=SMALL)
    runner = SimulatedRunner(time_us=lambda experiment: 400 / experiment.config.m0)
    page = open_report(write_journal(tmp_path / "run", [layer], [SMALL, LARGE], runner))
    assert page.text(".headline") == "4.00× faster"
    assert "ACL's defaults" in page.text(".against")


def test_a_gain_within_noise_is_called_none_and_shown_as_a_tie(open_report, tmp_path):
    times = {8: {SMALL: 100, LARGE: 100.5}, 64: {SMALL: 100.4, LARGE: 100}}
    page = open_report(with_default(write_table(tmp_path / "times.csv", times)))
    assert page.text(".headline") == "No gain beyond noise"
    assert page.texts(".shapes td pre") == [str(SMALL), str(SMALL)]


def test_what_a_search_left_unmeasured_is_explained(open_report, table, tmp_path):
    assert "blank" not in open_report(with_default(table)).text(".shapes")
    times = {8: {SMALL: 10, LARGE: 20}, 64: {LARGE: 40}, 128: {LARGE: 60}, 512: {PACKED: 100}}
    page = open_report(with_default(write_table(tmp_path / "sparse.csv", times)))
    assert page.text(".against") == "than ACL's defaults"
    assert page.column("Speed-up")[0] == ""
    assert "A blank speed-up means" in page.text(".shapes")
    assert "42% of the cells" in page.text(".heat figcaption")


def test_a_winner_without_a_local_size_of_its_own_reads_untuned(open_report, tmp_path):
    results = load_one(write_table(tmp_path / "times.csv", {8: {SMALL: 9}, 64: {SMALL: 5}}))
    results.frame["gemm_lws"] = ["0x0x0", "8x2x1"]
    assert open_report(results).column("Local size") == ["untuned", "8x2x1"]


def test_shapes_sort_by_number_both_ways(open_report, table):
    page = open_report(with_default(table))
    assert page.column("Winner") == [str(PACKED), f"{LARGE} (ACL's default)", str(SMALL)]
    page.element(".shapes th:nth-child(1) button").click()
    assert page.column("M") == ["8", "64", "512"]
    for _ in range(2):
        page.element(".shapes th:nth-child(5) button").click()
    assert page.column("Speed-up") == ["2.00×", "1.10×", "none"]


def test_shapes_can_be_filtered(open_report, folder):
    page = open_report(folder)
    page.element("input").send_keys("CONV13")
    assert page.column("Layer") == ["conv13"]


def test_the_heat_map_tells_times_failures_and_gaps_apart(open_report, tmp_path):
    times = {512: {SMALL: 10, MEDIUM: 20, LARGE: "crashed"}, 8: {SMALL: 10}}
    page = open_report(write_table(tmp_path / "times.csv", times))
    best, slower, failed, gap = (page.run(PIXEL, *at) for at in [(0, 0), (1, 0), (2, 0), (1, 1)])
    assert sum(best) < sum(slower)
    assert failed[0] > 2 * failed[1]
    assert gap[3] == 0
    canvas = page.element("canvas")
    page.run("arguments[0].scrollIntoView({block: 'center'})", canvas)
    ActionChains(page.browser).move_to_element_with_offset(canvas, 0, -5).perform()
    assert page.text("output") == f"512×64×32×1 · {MEDIUM} · 2.00× the best time"
    page.emulate(scheme="dark")
    WebDriverWait(page.browser, 30).until(lambda _: page.run(PIXEL, 0, 0) != best)
    assert sum(page.run(PIXEL, 0, 0)) > sum(page.run(PIXEL, 1, 0))


def test_a_folders_own_tree_unfolds_to_its_deepest_leaf(open_report, tmp_path):
    folder = write_journal(tmp_path / "run", LAYERS[:1], [SMALL])
    model = train(folder, evaluate=False, quick=True).model
    steps = [
        (Branch("m", i + 0.5, 2 * i + 1, 2 * i + 2), Leaf(None)) for i in range(OPEN_BRANCHES + 1)
    ]
    tree = Tree((*(node for step in steps for node in step), Leaf(PACKED)))
    heuristic = replace(model.heuristics[DataType.F32], tree=tree)
    save_model(replace(model, heuristics={DataType.F32: heuristic}), folder / MODEL_FILE)
    page = open_report(folder)
    assert str(PACKED) not in page.texts(".tree .leaf")
    page.element(".tree details:not([open]) summary").click()
    WebDriverWait(page.browser, 30).until(lambda _: str(PACKED) in page.texts(".tree .leaf"))
    assert f"m > {OPEN_BRANCHES} → {PACKED}(1)" in page.texts(".tree div")


def test_failures_are_grouped_by_reason(open_report, tmp_path):
    times = changed(TIMES, 8, PACKED, "wrong_result: 3 values differ")
    times = changed(times, 64, PACKED, "wrong_result: 17 values differ")
    times = changed(times, 8, NATIVE, "run_failed: error -5")
    times = changed(times, 64, NATIVE, "run_failed: error -54")
    page = open_report(write_table(tmp_path / "times.csv", times))
    assert page.texts(".failures td:nth-child(1)") == ["2", "1", "1"]
    assert page.texts(".failures td:nth-child(2)") == ["wrong_result", "run_failed", "run_failed"]


@pytest.mark.parametrize("times", [{SMALL: "build_failed: no compiler"}, {NATIVE: 5}])
def test_a_run_without_a_winner_still_gets_its_page(open_report, tmp_path, times):
    page = open_report(write_table(tmp_path / "times.csv", {8: times}))
    assert page.text(".headline") == "No winner"
    assert not page.texts(".loading")


def test_names_from_users_files_stay_text(open_report, tmp_path):
    layer = Layer(Shape(8, 8, 8), name=MARKUP, network=MARKUP)
    runner = SimulatedRunner(device=replace(DEVICE, name=MARKUP, driver=MARKUP))
    folder = write_journal(tmp_path / "<b>run", [layer], [SMALL], runner)
    table = write_table(tmp_path / "t.csv", changed(TIMES, 8, SMALL, f"crashed: {MARKUP}"))
    page = open_report([folder, table])
    assert page.texts("h1")[0] == MARKUP
    assert page.texts(".name") == [f"{MARKUP}: {MARKUP}"]
    assert page.text(".reason").startswith(MARKUP)
    assert not page.texts("img, b")


def test_devices_are_kept_apart(open_report, folder, tmp_path):
    runner = SimulatedRunner(device=replace(DEVICE, name="Mali-G715"))
    other = write_journal(tmp_path / "run", LAYERS[-2:], [SMALL], runner)
    page = open_report([folder, other], acl_version="v24.08")
    assert page.texts("h1") == [DEVICE.name, "Mali-G715"]
    assert len(page.texts("#run-2 .shapes tbody tr")) == 2
    assert "MMUL kernel for 2 shapes" in page.text(".warning")


def test_the_page_names_the_gpu_that_the_exported_file_names(open_report, tmp_path):
    folder = write_journal(tmp_path / "run", LAYERS[:1], [SMALL])
    assert "gemm-tuner export" in open_report(folder).text(".loading")
    export(train(folder, evaluate=False, quick=True).model, folder, target="g710")
    page = open_report(folder)
    assert page.text(".target code") == "g710"
    assert "gemm-tuner export" not in page.text(".loading")


def test_files_for_a_mali_that_another_gpu_timed_come_with_a_warning(open_report, tmp_path):
    runner = SimulatedRunner()
    runner.setup = Setup("opencl", replace(DEVICE, name="Another GPU", max_work_group_size=64))
    folder = write_journal(tmp_path / "run", LAYERS[:1], [SMALL], runner)
    assert "unassigned" in open_report(folder).text(".warning")
    assert "not from that GPU" in open_report(folder, target="g610").text(".warning")


def test_each_device_is_sent_to_its_own_files(open_report, tmp_path):
    folders = [tmp_path / "Mali-G610", tmp_path / "Mali-G52"]
    for folder in folders:
        runner = SimulatedRunner(device=replace(DEVICE, name=folder.name))
        write_journal(folder, LAYERS[:1], [SMALL], runner)
        save_model(train(folder, evaluate=False, quick=True).model, folder / MODEL_FILE)
        export(folder / MODEL_FILE, folder)
    expected = [str(folders[0]), "g610", str(folders[1]), "g52"]
    assert open_report(folders).texts(".loading code") == expected
    with pytest.raises(InputError, match="--model"):
        report(folders[0], tmp_path / "other.html", models=[folders[1] / MODEL_FILE])


@pytest.mark.parametrize(("width", "scheme"), [(360, "dark"), (1280, "light")])
def test_every_chart_is_drawn_and_the_page_fits_the_screen(open_report, folder, width, scheme):
    page = open_report(folder, width, scheme)
    assert page.run("return document.documentElement.scrollWidth") <= width
    assert len(page.texts("[data-chart=roofline] .accent circle")) == len(LAYERS)
    for name in ("profile", "gain", "drift"):
        assert page.element(f"[data-chart={name}] svg .accent").size["width"] > 0
    assert page.run("return performance.getEntriesByType('resource').length") == 0


def test_the_report_never_replaces_a_file_of_another_kind(table):
    before = table.read_bytes()
    with pytest.raises(InputError, match=r"\.html"):
        report(table, table)
    assert table.read_bytes() == before


def test_the_command_writes_the_page(table, tmp_path, run_cli):
    done = run_cli("report", table, "-o", tmp_path / "new" / "page.html")
    assert (done.returncode, done.stdout) == (0, "")
    assert str(PACKED) in (tmp_path / "new" / "page.html").read_text()
