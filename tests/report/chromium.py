"""Headless Chromium, for the tests and the benchmark."""

import shutil

from selenium import webdriver
from selenium.webdriver.chrome.service import Service

from tests.capabilities import need


def open_chromium():
    # With both paths given, Selenium downloads nothing.
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    need(chromium and driver, "Chromium and ChromeDriver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for flag in ("headless=new", "no-sandbox", "disable-dev-shm-usage", "window-size=1280,900"):
        options.add_argument(f"--{flag}")
    return webdriver.Chrome(options, Service(driver))
