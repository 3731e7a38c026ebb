"""The table of layers."""

import pytest

from gemm_tuner import api
from gemm_tuner.problem.experiment import Layer, Shape, Variant
from gemm_tuner.report.fates import NO_WINNER
from gemm_tuner.report.page import report
from gemm_tuner.report.shapes_table import FIRST_ROWS
from gemm_tuner.results.sources import load_one
from tests.report.journals import write_journal
from tests.report.tables import (
    LARGE,
    PACKED,
    SMALL,
    TIMES,
    with_default,
    write_table,
)


def sort_by(page, heading, by="mouse"):
    page.press(f".shapes th:nth-child({page.texts('.shapes th').index(heading) + 1}) button", by)


def filter_by(page, text):
    box = page.element(".tools input")
    page.execute_script("arguments[0].value = ''", box)
    box.send_keys(text)
    return page.column("M")


@pytest.fixture(scope="module")
def long_page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    times = {m: {SMALL: 10 * m, LARGE: 20 * m} for m in range(1, FIRST_ROWS + 21)}
    return report(with_default(write_table(folder / "t.csv", times)), folder / "report.html")


def test_totals_and_savings_count_every_launch_and_order_the_rows(open_report, tmp_path):
    page = open_report(with_default(write_table(tmp_path / "times.csv", TIMES, count=3)))
    assert page.text("th[aria-sort=descending]") == "Saved, µs"
    assert page.column("Saved, µs") == ["30.0", "30.0", "0.0"]
    assert page.column("Total, µs") == ["300.0", "30.0", "120.0"]
    assert page.column("Config")[0] == f"{PACKED} was {LARGE}"


def test_without_a_baseline_the_rows_fall_by_their_total(open_report, table):
    page = open_report(table)
    assert page.text("th[aria-sort=descending]") == "Total, µs"
    assert page.column("Total, µs") == ["100.0", "40.0", "10.0"]


def test_layers_left_to_acl_are_named_with_the_reason(open_report, tmp_path):
    times = {8: {SMALL: 10, LARGE: 20}, 64: {LARGE: 40}, 96: {SMALL: 7}, 512: {SMALL: "crashed"}}
    page = open_report(with_default(write_table(tmp_path / "times.csv", times)))
    assert page.column("M") == ["8", "64", "96", "512"]
    assert page.column("Speed-up") == ["2.0×", "none", "", ""]
    assert "A blank speed-up means" in page.text(".shapes")
    unbeaten, failed = page.texts(".shapes .left")
    assert unbeaten == f"Left to ACL: {api.Reason.NO_FASTER} best: {LARGE}"
    assert failed == f"Left to ACL: {NO_WINNER}"


def test_a_winner_without_a_local_size_of_its_own_reads_untuned(open_report, tmp_path):
    results = load_one(write_table(tmp_path / "times.csv", {8: {SMALL: 9}, 64: {SMALL: 5}}))
    results.frame["gemm_lws"] = ["0x0x0", "8x2x1"]
    assert open_report(results).column("Local size") == ["untuned", "8x2x1"]


@pytest.mark.parametrize("by", ["mouse", "touch", "keyboard"])
def test_sorting_takes_in_every_row_and_returns_to_the_top(open_page, long_page, by):
    page = open_page(long_page)
    box = page.element(".shapes .scroll")
    page.execute_script("arguments[0].scrollTop = 900", box)
    sort_by(page, "Total, µs", by)
    page.until(lambda: page.column("Total, µs")[:2] == ["10.0", "20.0"])
    assert box.get_property("scrollTop") == 0
    sort_by(page, "Total, µs", by)
    page.until(lambda: page.column("Total, µs")[0] == "1,200.0")


def test_blanks_sort_last_both_ways(open_report, tmp_path):
    page = open_report(with_default(write_table(tmp_path / "t.csv", TIMES | {96: {SMALL: 7}})))
    sort_by(page, "Speed-up")
    assert page.column("Speed-up") == ["none", "1.10×", "2.0×", ""]
    sort_by(page, "Speed-up")
    assert page.column("Speed-up") == ["2.0×", "1.10×", "none", ""]


def test_a_long_table_shows_its_other_rows_on_request(open_page, long_page):
    page = open_page(long_page)
    assert page.text(".tools output") == "120 layers, the first 100 shown"
    page.press(".tools button", "keyboard")
    assert (len(page.column("M")), page.text(".tools output")) == (120, "120 layers")


def test_the_filter_takes_sizes_as_people_type_them(open_page, long_page):
    page = open_page(long_page)
    for text in "12x64x32", "12,64,32", "12 × 64 × 32", "12, 64, 32, 1", "12X64x3", "12x":
        assert filter_by(page, text) == ["12"]
    assert page.text(".tools output") == "1 of 120 layers"
    assert filter_by(page, "12x64x33") == []
    assert page.text(".tools output") == "0 of 120 layers"


def test_the_filter_takes_names_and_survives_back(open_page, folders_page, long_page):
    page = open_page(folders_page)
    assert filter_by(page, "CONV13") == ["136"]
    page.get(long_page.as_uri())
    page.back()
    page.until(lambda: page.texts(".tools output") == ["1 of 14 layers"])
    assert page.column("Layer") == ["conv13"]


def test_long_names_and_variants_are_shown_whole(open_report, tmp_path):
    names = [f"/model/backbone/stage.4/block.2/attention/dense_{end}/MatMul" for end in "qkv"]
    layers = [Layer(Shape(8, 8, 8), variant=Variant(bias=True), name=name) for name in names]
    page = open_report(write_journal(tmp_path / "run", layers, [SMALL]), width=390)
    page.press(".name summary", "touch")
    cell = page.element(".name")
    page.until(lambda: cell.text.split() == [*names[:2], "bias", "1", "more", "name", names[2]])
    assert cell.get_property("scrollWidth") <= cell.get_property("clientWidth")
    assert not page.texts("body [title], svg title")
