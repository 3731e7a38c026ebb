"""The heat map, by eye and by hand."""

import re
from itertools import combinations
from math import dist

import pytest
from selenium.webdriver import Keys

from gemm_tuner.report.page import report
from tests.report.tables import (
    LARGE,
    MEDIUM,
    NATIVE,
    SMALL,
    with_default,
    write_table,
)

PIXEL = """
const [x, y] = arguments;
return [...document.querySelector("canvas").getContext("2d").getImageData(x, y, 1, 1).data];
"""
# The columns are NATIVE, SMALL, MEDIUM, LARGE and then one that failed.
ROWS = {
    512: {NATIVE: 10, SMALL: 10, MEDIUM: 20, LARGE: 90, LARGE._replace(m0=8): "crashed"},
    8: {SMALL: 10},
}


@pytest.fixture(scope="module")
def heat_page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("heat")
    return report(with_default(write_table(folder / "t.csv", ROWS)), folder / "report.html")


def pixel(page, column, row=0):
    return page.execute_script(PIXEL, column, row)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_fast_slow_failed_unmeasured_and_unselectable_look_different(open_page, heat_page, scheme):
    page = open_page(heat_page, scheme=scheme)
    colours = [*(pixel(page, column) for column in range(5)), pixel(page, 3, 1)]
    assert min(dist(*pair) for pair in combinations(colours, 2)) > 70


def test_it_follows_a_change_of_colour_scheme(open_page, heat_page):
    page = open_page(heat_page)
    best = pixel(page, 1)
    assert sum(best) < sum(pixel(page, 2))
    page.emulate(scheme="dark")
    page.until(lambda: pixel(page, 1) != best)
    assert sum(pixel(page, 1)) > sum(pixel(page, 2))


def test_it_labels_its_rows_and_marks_winners_and_acls_choice(open_page, heat_page):
    page = open_page(heat_page)
    assert page.element(".labels").text.split() == ["512×64×32×1", "8×64×32×1"]
    marks = (page.element(f"path.{name}").get_attribute("d") for name in ("winner", "default"))
    assert [re.findall(r"M(\d) (\d)", x) for x in marks] == [[("1", "0"), ("1", "1")], [("3", "0")]]
    assert "60% of the cells" in page.text(".heat figcaption")


@pytest.mark.parametrize("by", ["mouse", "touch"])
def test_a_pointer_reads_a_cell(open_page, heat_page, by):
    page = open_page(heat_page)
    page.press(".cells", by, y=-5)
    assert page.text(".heat output") == f"512×64×32×1 · {MEDIUM} · 2.00× the best time"


def test_keys_reach_every_cell(open_page, heat_page):
    page = open_page(heat_page)
    for key, ending in (
        (Keys.RIGHT, f"{SMALL} · 1.00× the best time · the winner"),
        (Keys.LEFT, f"{NATIVE} · 1.00× the best time · no file can select it"),
        ("a", "the best time · ACL's choice"),
        (Keys.END, "failed"),
        (Keys.DOWN, "not measured"),
        ("w", "the winner"),
    ):
        page.element(".heat .scroll").send_keys(key)
        assert page.text(".heat output").endswith(ending)


def test_many_rows_get_their_labels_once_enlarged(open_report, tmp_path):
    page = open_report(write_table(tmp_path / "t.csv", {m: {SMALL: m} for m in range(1, 101)}))
    assert not page.element(".labels").is_displayed()
    page.press(".heat label", "touch")
    page.until(page.element(".labels").is_displayed)
    labels = page.execute_script("return document.querySelector('.labels').scrollHeight")
    assert labels == page.element(".cells").size["height"]
