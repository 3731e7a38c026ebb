import pytest

from gemm_tuner.report.page import report
from tests.report.browsers import BROWSERS
from tests.report.journals import LAYERS, write_journal
from tests.report.tables import TIMES, write_table
from tests.sweep.simulated import some_configs


@pytest.fixture(scope="session")
def browser(request):
    with BROWSERS[request.config.getoption("browser")]() as browser:
        yield browser


@pytest.fixture
def open_page(browser):
    """A script error or a blocked request fails the test."""

    def open_page(path, width=1280, scheme="light"):
        browser.emulate(width, scheme)
        browser.get(path.as_uri())
        return browser

    yield open_page
    assert browser.take_errors() == []


@pytest.fixture
def open_report(open_page, tmp_path):
    """Each page has its own name, or the browser would refill its inputs from the last."""

    def open_report(sources, width=1280, scheme="light", **options):
        path = tmp_path / f"report-{len([*tmp_path.glob('*.html')])}.html"
        return open_page(report(sources, path, **options), width, scheme)

    return open_report


@pytest.fixture
def table(tmp_path):
    return write_table(tmp_path / "times.csv", TIMES)


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return write_journal(tmp_path_factory.mktemp("run"), LAYERS, some_configs(12))


@pytest.fixture(scope="session")
def folders_page(folder, tmp_path_factory):
    return report(folder, tmp_path_factory.mktemp("page") / "report.html")
