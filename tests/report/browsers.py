"""Headless browsers, for the tests and the benchmark. CI uses Chromium alone."""

import shutil

from selenium import webdriver
from selenium.webdriver.common.actions.action_builder import ActionBuilder
from selenium.webdriver.common.actions.pointer_input import PointerInput
from selenium.webdriver.support.wait import WebDriverWait

from tests.capabilities import need

HEIGHT = 800


def installed(*names):
    """With both paths given, Selenium downloads nothing."""
    paths = [*map(shutil.which, names)]
    need(all(paths), " and ".join(names))
    return paths


class Page:
    def element(self, selector):
        return self.find_element("css selector", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
        return [" ".join(text.split()) for text in self.execute_script(script, selector)]

    def text(self, selector):
        (text,) = self.texts(selector)
        return text

    def column(self, heading):
        position = self.texts(".shapes th").index(heading) + 1
        return self.texts(f".shapes tr:not([hidden]) td:nth-child({position})")

    def press(self, selector, by, x=0, y=0):
        """By mouse or touch, at an offset from the middle; or by keyboard."""
        target = self.element(selector)
        if by == "keyboard":
            return target.send_keys(webdriver.Keys.ENTER)
        self.execute_script("arguments[0].scrollIntoView({block: 'center'})", target)
        actions = ActionBuilder(self, mouse=PointerInput(by, by), duration=0)
        actions.pointer_action.move_to(target, x, y).pointer_down().pointer_up()
        return actions.perform()

    def until(self, condition):
        return WebDriverWait(self, 30, poll_frequency=0.02).until(lambda _: condition())


class Chromium(Page, webdriver.Chrome):
    def __init__(self):
        options = webdriver.ChromeOptions()
        options.binary_location, driver = installed("chromium", "chromedriver")
        for flag in ("headless=new", "no-sandbox", "disable-dev-shm-usage", "window-size=1280,900"):
            options.add_argument(f"--{flag}")
        super().__init__(options, webdriver.ChromeService(driver))

    def emulate(self, width=1280, scheme="light"):
        size = {"width": width, "height": HEIGHT, "deviceScaleFactor": 1, "mobile": False}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        feature = {"name": "prefers-color-scheme", "value": scheme}
        self.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [feature]})

    def take_errors(self):
        return [line for line in self.get_log("browser") if line["level"] == "SEVERE"]


class Firefox(Page, webdriver.Firefox):
    def __init__(self):
        options = webdriver.FirefoxOptions()
        options.binary_location, driver = installed("firefox-esr", "geckodriver")
        options.add_argument("-headless")
        options.enable_bidi = True
        # The colour scheme is a preference, which only a privileged script can change.
        service = webdriver.FirefoxService(driver, service_args=["--allow-system-access"])
        super().__init__(options, service)
        self._errors = []
        self.script.add_javascript_error_handler(self._errors.append)

    def emulate(self, width=1280, scheme="light"):
        size = {"width": width, "height": HEIGHT}
        self.browsing_context.set_viewport(context=self.current_window_handle, viewport=size)
        with self.context(self.CONTEXT_CHROME):
            name = "layout.css.prefers-color-scheme.content-override"
            self.execute_script("Services.prefs.setIntPref(...arguments)", name, scheme == "light")

    def take_errors(self):
        errors, self._errors[:] = self._errors[:], []
        return errors


BROWSERS = {"chromium": Chromium, "firefox": Firefox}
