import pytest

from gemm_tuner.report.page import report
from tests.report.chromium import open_chromium


@pytest.fixture(scope="session")
def browser():
    with open_chromium() as browser:
        yield browser


class Page:
    def __init__(self, browser):
        self.browser = browser
        self.run = browser.execute_script

    def element(self, selector):
        return self.browser.find_element("css selector", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
        return [" ".join(text.split()) for text in self.run(script, selector)]

    def text(self, selector):
        (text,) = self.texts(selector)
        return text

    def column(self, heading):
        position = self.texts(".shapes th").index(heading) + 1
        return self.texts(f".shapes tr:not([hidden]) td:nth-child({position})")

    def emulate(self, width=1280, scheme="light"):
        size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        feature = {"name": "prefers-color-scheme", "value": scheme}
        self.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [feature]})


@pytest.fixture
def open_report(browser, tmp_path):
    """Writes the report and opens it. A script error or a blocked request fails the test."""

    def open_report(sources, width=1280, scheme="light", **options):
        page = Page(browser)
        page.emulate(width, scheme)
        browser.get(report(sources, tmp_path / "report.html", **options).as_uri())
        return page

    yield open_report
    assert [line for line in browser.get_log("browser") if line["level"] == "SEVERE"] == []
