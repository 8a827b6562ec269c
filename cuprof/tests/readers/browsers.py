"""Drives the stock Chromium and Firefox through WebDriver, with the input that a user would give."""

import base64
import io
import os
import re
import shutil
from urllib.parse import parse_qs, urlsplit

import pytest
from PIL import Image
from selenium import webdriver
from selenium.webdriver.common.actions.action_builder import ActionBuilder
from selenium.webdriver.common.actions.pointer_input import PointerInput
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

BROWSERS = ["chromium", "firefox"]
PAGE_TIMEOUT_SECONDS = 120
# The page writes its address this long after the last change, and a little more.
ADDRESS_DELAY_MS = 150
# These are the middles of the axis, and of the first tracks of a process that has no steps.
AXIS_Y, IDLE_Y, STREAM_Y = 11, 71, 108
STEPS_HEIGHT = 20
NANOSECONDS = {"ns": 1, "µs": 1e3, "ms": 1e6, "s": 1e9}


def program(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    assert found, f"install {names[0]}, and put it on PATH"
    return found


def launch(browser, is_dark=False, density=1):
    if browser == "chromium":
        options = webdriver.ChromeOptions()
        # Ubuntu's machines on GitHub have both, and the driver of the first.
        options.binary_location = program("google-chrome", "chromium")
        options.add_argument("--headless")
        options.add_argument(
            f"--blink-settings=preferredColorScheme={int(not is_dark)}"
        )
        options.add_argument(f"--force-device-scale-factor={density}")
        if os.geteuid() == 0:
            options.add_argument("--no-sandbox")
        options.enable_bidi = True
        return webdriver.Chrome(
            options, webdriver.ChromeService(program("chromedriver"))
        )
    options = webdriver.FirefoxOptions()
    options.binary_location = program("firefox-esr", "firefox")
    options.add_argument("--headless")
    options.set_preference(
        "layout.css.prefers-color-scheme.content-override", int(not is_dark)
    )
    options.enable_bidi = True
    return webdriver.Firefox(options, webdriver.FirefoxService(program("geckodriver")))


def nanoseconds(text):
    """Reads the first time in the text."""
    number, unit = re.search(r"([\d.]+) (ns|µs|ms|s)\b", text).groups()
    return float(number) * NANOSECONDS[unit]


def near(time):
    """Returns what equals the time to the three digits that the page shows."""
    return pytest.approx(time, rel=0.006)


def length(interval):
    return interval[1] - interval[0]


class Page:
    """A browser's one tab. Each action returns once the page has been drawn again."""

    def __init__(self, driver):
        self.driver = driver
        self.messages = []
        driver.script.add_javascript_error_handler(self.messages.append)
        driver.script.add_console_message_handler(self.messages.append)

    def open(self, address, width=1400, height=1000, density=1):
        self.driver.get("about:blank")
        self.driver.browsing_context.set_viewport(
            context=self.driver.current_window_handle,
            viewport={"width": width, "height": height},
            device_pixel_ratio=density,
        )
        self.driver.get(address if isinstance(address, str) else address.as_uri())
        return self.wait_until_loaded()

    def reload(self):
        self.address()
        self.driver.refresh()
        return self.wait_until_loaded()

    def wait_until_loaded(self):
        wait = WebDriverWait(self.driver, PAGE_TIMEOUT_SECONDS, poll_frequency=0.05)
        wait.until(lambda _: not self.all("#loading"))
        return self.settle()

    def settle(self):
        self.run(
            "return new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
        )
        return self

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def all(self, selector):
        return self.driver.find_elements(By.CSS_SELECTOR, selector)

    def one(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((each) => each.textContent)"
        return self.run(script, selector)

    def text(self, selector):
        return self.texts(selector)[0]

    def facts(self):
        """Returns the list in the held span's details."""
        return dict(zip(self.texts("#details dt"), self.texts("#details dd")))

    def section(self, title):
        sections = zip(self.all("#panel > section"), self.texts("#panel > section h2"))
        return next(section for section, text in sections if text.startswith(title))

    def table(self, title):
        """Returns all the rows of a table, each as its cells' texts by their headings."""
        section = self.section(title)
        for more in section.find_elements(By.CSS_SELECTOR, "p > button"):
            self.click(more)
        script = """return [...arguments[0].querySelectorAll("tr")]
            .map((row) => [...row.cells].map((cell) => cell.textContent))"""
        headings, *rows = self.run(script, section)
        return [dict(zip(headings, row)) for row in rows]

    def click(self, element):
        element = self.one(element) if isinstance(element, str) else element
        self.run("arguments[0].scrollIntoView({block: 'center'})", element)
        element.click()
        return self.settle()

    def press(self, text, within="body"):
        """Clicks the first button whose text starts so."""
        script = """return [...document.querySelectorAll(`${arguments[1]} button`)]
            .find((button) => button.textContent.startsWith(arguments[0]))"""
        button = self.run(script, text, within)
        assert button, f"{within} has no button {text!r}"
        return self.click(button)

    def type(self, *keys):
        webdriver.ActionChains(self.driver).send_keys(*keys).perform()
        return self.settle()

    def address(self):
        self.run(f"return new Promise((done) => setTimeout(done, {ADDRESS_DELAY_MS}))")
        return self.driver.current_url

    def interval(self, name="view"):
        """Returns the start and the end of the view or the selection, from the address."""
        (pair,) = parse_qs(urlsplit(self.address()).fragment)[name]
        return [int(time) for time in pair.split("-")]

    def rectangle(self, selector):
        script = "return document.querySelector(arguments[0]).getBoundingClientRect().toJSON()"
        return self.run(script, selector)

    def is_in_sight(self, selector):
        rectangle = self.rectangle(selector)
        return 0 <= rectangle["top"] + 1 < self.run("return innerHeight") - 20

    def point(self, share, y, canvas="#timeline"):
        """Returns the pixel that is this share of the way along the canvas, and `y` below its top."""
        self.run(
            "document.querySelector(arguments[0]).scrollIntoView({block: 'nearest'})",
            canvas,
        )
        rectangle = self.rectangle(canvas)
        return round(rectangle["x"] + share * rectangle["width"]), round(
            rectangle["y"] + y
        )

    def hover(self, point):
        actions = ActionBuilder(self.driver, duration=0)
        actions.pointer_action.move_to_location(*point)
        actions.perform()

    def drag(self, *paths, kind="mouse"):
        """Each path is the points of one pointer. A path of one point is a click or a tap."""
        actions = ActionBuilder(self.driver)
        actions.devices.clear()
        for number, (first, *others) in enumerate(paths):
            pointer = PointerInput(
                kind, f"finger {number}" if kind == "touch" else "mouse"
            )
            actions.devices.append(pointer)
            pointer.create_pointer_move(0, *first, origin="viewport")
            pointer.create_pointer_down(button=0)
            for point in others:
                pointer.create_pointer_move(30, *point, origin="viewport")
            pointer.create_pointer_up(0)
        actions.perform()
        return self.settle()

    def drawn_texts(self):
        """Has the timeline drawn again, and returns how far below its top each text in sight is."""
        script = """const canvas = document.querySelector("#timeline");
            const [pen, texts] = [canvas.getContext("2d"), {}];
            pen.fillText = (text, x, y) => {
                const top = pen.getTransform().transformPoint({ x, y }).y / devicePixelRatio;
                if (0 <= top && top < canvas.clientHeight) texts[text] ??= top;
                CanvasRenderingContext2D.prototype.fillText.call(pen, text, x, y);
            };
            dispatchEvent(new Event("resize"));
            return new Promise(requestAnimationFrame).then(() => delete pen.fillText && texts);"""
        return self.run(script)

    def picture(self):
        """Returns the window's content, with a pixel for each of the screen's."""
        context = self.driver.current_window_handle
        png = self.driver.browsing_context.capture_screenshot(context=context)
        return Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB")
