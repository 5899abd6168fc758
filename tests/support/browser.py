"""Real headless Chromium and Firefox, for the HTML report."""

import contextlib
import html
import json
import os
import re
import shutil
from pathlib import Path
from unittest import mock

import pytest
from selenium import webdriver

from spanbench_analyzer.engine.replay import replay
from spanbench_analyzer.findings.summary import SummaryOptions, build_summary
from spanbench_analyzer.outputs.reports import summary_page
from support.product import spanbench

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --hide-scrollbars"
)
FIREFOX_OFFLINE = {
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "toolkit.telemetry.enabled": False,
    "app.update.disabledForTesting": True,
    "network.dns.disabled": True,
    "network.proxy.type": 0,
}


def find_chromium():
    """The browser and its driver, or None."""
    names = ("chromium", "chromium-browser", "google-chrome")
    paths = next(filter(None, map(shutil.which, names)), None), shutil.which("chromedriver")
    return paths if all(paths) else None


@contextlib.contextmanager
def chromium(profile):
    program, driver = find_chromium()
    options = webdriver.ChromeOptions()
    options.binary_location = program
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in [*FLAGS.split(), f"--user-data-dir={profile}", *["--no-sandbox"] * is_root]:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with mock.patch.dict(
        os.environ, SE_AVOID_STATS="true", SE_OFFLINE="true", no_proxy="localhost,127.0.0.1"
    ):
        browser = webdriver.Chrome(options, webdriver.ChromeService(driver))
    try:
        yield browser
    finally:
        browser.quit()


def visit(browser, path, width=1200, scheme="light", height=900):
    """Open a file. Gives the console's messages, and the URLs that the page asked for."""
    browser.get("about:blank")
    for name in ("browser", "performance"):
        browser.get_log(name)
    screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    features = [{"name": "prefers-color-scheme", "value": scheme}]
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
    browser.get(path.as_uri())
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    urls = [e["params"]["request"]["url"] for e in events if e["method"] == "Network.requestWillBeSent"]
    return browser.get_log("browser"), [url for url in urls if url != path.as_uri()]


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not find_chromium():
        pytest.skip("needs chromium and chromedriver on PATH")
    with chromium(tmp_path_factory.mktemp("profile")) as opened:
        yield opened


@pytest.fixture
def firefox(monkeypatch):
    if not (shutil.which("firefox") and shutil.which("geckodriver")):
        pytest.skip("needs firefox and geckodriver on PATH")
    for name, value in {
        "SE_AVOID_STATS": "true",
        "SE_OFFLINE": "true",
        "no_proxy": "localhost,127.0.0.1",
    }.items():
        monkeypatch.setenv(name, value)
    options, program = webdriver.FirefoxOptions(), Path(shutil.which("firefox"))
    # conda-forge's is a script, and the driver wants the program.
    options.binary_location = str(next(program.parent.glob("FirefoxApp/firefox"), program))
    options.add_argument("--headless")
    for name, value in FIREFOX_OFFLINE.items():
        options.set_preference(name, value)
    with webdriver.Firefox(options, webdriver.FirefoxService(shutil.which("geckodriver"))) as opened:
        yield opened


def write_page(store, *options):
    spanbench("analyze", "summarize", "--html", "--quiet", *options)
    return store.reports / "summary.html"


def page_of(store):
    opened = replay(store)
    return summary_page(opened, build_summary(opened, SummaryOptions()))


def words(page):
    return " ".join(html.unescape(re.sub(r"<style>.*</style>|<[^>]*>", "", page, flags=re.S)).split())


def boxes(browser, selector):
    script = (
        "return [...document.querySelectorAll(arguments[0])].map(e => e.getBoundingClientRect().toJSON())"
    )
    return browser.execute_script(script, selector)


def texts(browser, selector):
    return browser.execute_script(
        "return [...document.querySelectorAll(arguments[0])].map(e => e.innerText)", selector
    )


def unfold(browser):
    browser.execute_script("document.querySelectorAll('details').forEach(fold => fold.open = true)")


def assert_sound(browser, path):
    """No error, no request, and at a phone's width no cell off to the side."""
    for width, scheme in ((360, "dark"), (1200, "light")):
        assert visit(browser, path, width, scheme) == ([], [])
        unfold(browser)
        assert browser.execute_script("return document.documentElement.scrollWidth") <= width
        assert width > 360 or all(cell["right"] <= width for cell in boxes(browser, "td, .calls span"))
