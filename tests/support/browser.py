"""Real headless Chromium, for the HTML report."""

import contextlib
import json
import os
import shutil
from unittest import mock

from selenium import webdriver

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --hide-scrollbars"
)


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


def visit(browser, path, width=1200, scheme="light"):
    """Open a file. Gives the console's messages, and the URLs that the page asked for."""
    browser.get("about:blank")
    for name in ("browser", "performance"):
        browser.get_log(name)
    screen = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    features = [{"name": "prefers-color-scheme", "value": scheme}]
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
    browser.get(path.as_uri())
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    urls = [e["params"]["request"]["url"] for e in events if e["method"] == "Network.requestWillBeSent"]
    return browser.get_log("browser"), [url for url in urls if url != path.as_uri()]
