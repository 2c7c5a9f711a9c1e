"""Opening a report in headless Chromium, as a reviewer would."""

import os
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.shared_data import missing

WIDE, NARROW = 1200, 375

# Playwright's own flags already turn off Chromium's background networking and updates.
_FLAGS = ["--disable-gpu", "--disable-quic"]


def _chromium():
    names = (os.environ.get("CHROMIUM"), "chromium", "chromium-browser", "google-chrome")
    path = next(filter(None, (shutil.which(name) for name in names if name)), None)
    if path is None:
        missing("Chromium is not on PATH; install it, or set CHROMIUM")
    return path


@contextmanager
def open_page(html, width=WIDE):
    """Yield the Playwright page of this HTML, and a list of its errors, dialogs and other requests."""
    executable = _chromium()
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        missing("Playwright is not installed; install the test extra")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        file = Path(folder, "report.html")
        file.write_text(html, encoding="utf-8")
        problems = []

        def on_request(route):
            if route.request.url == file.as_uri():
                return route.continue_()
            problems.append(f"request: {route.request.url}")
            return route.abort()

        def on_console(message):
            if message.type in ("error", "warning"):
                problems.append(f"console: {message.text}")

        def on_dialog(dialog):
            problems.append(f"dialog: {dialog.message}")
            dialog.dismiss()

        browser = playwright.chromium.launch(executable_path=executable, args=_FLAGS)
        try:
            page = browser.new_page(viewport={"width": width, "height": 900})
            page.route("**/*", on_request)
            page.on("console", on_console)
            page.on("dialog", on_dialog)
            page.on("pageerror", lambda error: problems.append(f"error: {error}"))
            page.goto(file.as_uri())
            yield page, problems
        finally:
            browser.close()


def check_page(html):
    """The visible text of a page, after checking that it is quiet, self-contained and fits a phone."""
    with open_page(html) as (page, problems):
        text = page.inner_text("body")
        for width in (WIDE, NARROW):
            page.set_viewport_size({"width": width, "height": 900})
            if (needed := page.evaluate("document.documentElement.scrollWidth")) > width:
                problems.append(f"layout: {needed} pixels wide in a window of {width}")
    assert not problems, problems
    return text
