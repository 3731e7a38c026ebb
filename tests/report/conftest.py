import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.chrome.service import Service

from gemm_tuner.report.page import report
from tests.capabilities import need


@pytest.fixture(scope="session")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    need(chromium and driver, "Chromium and ChromeDriver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for flag in ("headless=new", "no-sandbox", "disable-dev-shm-usage", "window-size=1280,900"):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, Service(driver)) as browser:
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
