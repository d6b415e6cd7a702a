"""Headless Chromium, with a record of what a page asked for and complained of."""

import os
import re
import shutil
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

NAMES = ("chromium", "chromium-browser", "google-chrome")
MAC = "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
OUTSIDE = re.compile(r"^https?://(?!127\.0\.0\.1:)")
DESKTOP, PHONE = 1200, 390


def chromium():
    return next(filter(None, map(shutil.which, (*NAMES, MAC))))


@contextmanager
def open_browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium(), args=FLAGS)


class Tab:
    def __init__(self, browser, width=DESKTOP, height=900):
        self.page = page = browser.new_page(viewport={"width": width, "height": height})
        self.requests, self.errors = [], []
        page.route(
            OUTSIDE, lambda route: route.fulfill(status=204)
        )  # Superset has a tracking pixel
        page.on("request", lambda request: self.requests.append(request.url))
        page.on("console", lambda line: line.type == "error" and self.errors.append(line.text))
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("dialog", lambda dialog: (self.errors.append(dialog.message), dialog.dismiss()))

    def screenshot(self, name, **options):
        """Into the folder that the variable SCREENSHOTS names, if it is set."""
        if folder := os.environ.get("SCREENSHOTS"):
            self.page.screenshot(path=Path(folder) / f"{name}.png", **options)
