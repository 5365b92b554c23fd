"""Headless Chromium for tests of pages, with a record of what goes wrong and what is fetched."""

import shutil
from contextlib import closing, contextmanager
from dataclasses import dataclass, field

import pytest
from playwright.sync_api import Error, Page, sync_playwright

_NAMES = ("chromium", "chromium-browser", "google-chrome")
_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-pings"]


@dataclass
class Visit:
    page: Page
    errors: list[str] = field(default_factory=list)  # console errors and uncaught exceptions, of any frame
    requests: list[str] = field(default_factory=list)  # addresses, the page's own first


@contextmanager
def chromium():
    """A browser; skips the test if none is installed."""
    program = next(filter(None, map(shutil.which, _NAMES)), None)
    if program is None:
        pytest.skip("needs chromium on PATH (apt-get install chromium)")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_OFFLINE)
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def visit(browser, url, width=1280, height=900, **options):
    """Opens `url` in a fresh profile. `options` are Playwright's, such as `color_scheme="dark"`."""
    with browser.new_context(viewport={"width": width, "height": height}, **options) as context:
        seen = Visit(context.new_page())
        seen.page.on("console", lambda message: message.type == "error" and seen.errors.append(message.text))
        seen.page.on("pageerror", lambda error: seen.errors.append(str(error)))
        seen.page.on("request", lambda request: seen.requests.append(request.url))
        seen.page.goto(url)
        yield seen


@contextmanager
def firefox():
    """The system's own, through WebDriver BiDi; skips the test if none is installed."""
    program = next(filter(None, map(shutil.which, ("firefox-esr", "firefox"))), None)
    if program is None:
        pytest.skip("needs firefox on PATH (apt-get install firefox-esr)")
    with (
        sync_playwright() as playwright,
        closing(playwright.firefox.launch(channel="moz-firefox", executable_path=program)) as browser,
    ):
        try:
            browser.new_context().close()
        except Error as error:
            pytest.skip(f"needs a Playwright that can drive this Firefox, such as 1.58: {error.message}")
        yield browser
