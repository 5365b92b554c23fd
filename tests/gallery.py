"""Steps through the gallery's page."""

from pathlib import Path

from playwright.sync_api import expect

expect.set_options(timeout=15_000)


def settle(page):
    expect(page.locator(".screen")).to_have_attribute("aria-busy", "false")


def open_screen(page, title):
    page.locator("nav").get_by_role("button", name=title, exact=True).click()
    settle(page)


def choose(page, name, value):
    page.get_by_label(name, exact=True).select_option(str(value))
    settle(page)


def tiles(page):
    return page.locator(".sheet figure")


def tile(page, ending):
    return page.locator(f'.sheet figure[title*="/{ending}"]')


def shown_paths(page):
    """Of the tiles that are drawn, in their order."""
    settle(page)
    script = "tiles => tiles.sort((a, b) => a.index - b.index).map(tile => tile.image.path)"
    return tiles(page).evaluate_all(script)


def search_names(page, text):
    page.get_by_role("searchbox").fill(text)
    page.keyboard.press("Enter")
    return [Path(path).name for path in shown_paths(page)]


def press(page, name, done):
    page.get_by_role("button", name=name, exact=True).first.click()
    saved(page, done)


def saved(page, done):
    expect(page.get_by_role("status")).to_contain_text(done)
    page.evaluate("document.querySelector('#status').textContent = ''")


def download(page):
    with page.expect_download() as coming:
        page.get_by_role("button", name="Download CSV").click()
    return Path(coming.value.path()).read_text(errors="surrogateescape")
