"""Steps through the app's page, with real keys and a real mouse."""

from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect

expect.set_options(timeout=15_000)


def absolute(name):
    """Of a file in the untidy collection."""
    return str(Path("data", name).absolute())


def own_labels(pictier):
    return {row["path"]: row["label"] for row in pictier("labels", "saved").rows if row["source"] == "user"}


def settle(page):
    """Until every change is saved, and the screen is drawn."""
    expect(page.locator("body:not([aria-busy=true]) .screen")).to_have_attribute("aria-busy", "false")


def open_screen(page, title):
    page.locator("nav").get_by_role("button", name=title, exact=True).click()
    settle(page)


def show_categories(page):
    """Those of the default tier, however deep in the tree they lie."""
    open_screen(page, "Categories")
    if page.locator("#open-all").count():
        page.locator("#open-all").click()
        settle(page)


def choose(page, name, value):
    """Opens that list, and walks to the option with that value or text."""
    settle(page)
    box = page.get_by_label(name, exact=True)
    options = box.locator("option").evaluate_all("all => all.map(one => [one.value, one.text])")
    box.click()
    for key in [
        "Home",
        *["ArrowDown"] * next(n for n, own in enumerate(options) if str(value) in own),
        "Enter",
    ]:
        page.keyboard.press(key)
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


def type_into(box, text):
    """In place of what it holds."""
    box.click(click_count=3)
    box.page.keyboard.type(text)


def keys(page, *names):
    for name in names:
        page.keyboard.press(name)


def tab_to(page, control, key="Tab"):
    wanted = control.element_handle()
    for _ in range(200):
        if wanted.evaluate("control => control === document.activeElement"):
            return
        page.keyboard.press(key)
    raise AssertionError(f"{key} does not reach {control}")


def tick(page, *indexes):
    for index in indexes:
        page.locator(f"#image-{index} .tick").click()


def ticked(page):
    script = "tiles => tiles.map(tile => tile.index).sort((a, b) => a - b)"
    return page.locator(".sheet [aria-selected=true]").evaluate_all(script)


def centre(control):
    control.scroll_into_view_if_needed()
    box = control.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def double_click_slowly(page, control):
    """The second click comes when the page has answered the first."""
    page.mouse.click(*centre(control))
    settle(page)
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    settle(page)


def drop(page, path):
    """As from a file manager."""
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(Path(path).absolute())], "dragOperationsMask": 1}
    for step in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": step, "x": 300, "y": 300, "data": data})


@contextmanager
def in_another_tab(page):
    """The page loses the focus, and gets it back when the block ends."""
    session = page.context.new_cdp_session(page)
    for is_emulated in (True, False):  # Playwright lets every page believe that it has the focus
        session.send("Emulation.setFocusEmulationEnabled", {"enabled": is_emulated})
    other = page.context.new_page()
    other.bring_to_front()
    page.wait_for_function("() => !document.hasFocus()", polling=20)
    yield
    page.bring_to_front()
    other.close()


@contextmanager
def stalled(page, request):
    """The server does not get these requests until the block ends."""
    held, pattern = [], f"**/api/{request}?*"
    page.route(pattern, lambda route: route.continue_() if held is None else held.append(route))
    yield
    waiting, held = held, None
    for route in waiting:
        route.continue_()


def search_names(page, text):
    type_into(page.get_by_role("searchbox"), f"{text}\n")
    return [Path(path).name for path in shown_paths(page)]


def press(page, name, done):
    page.get_by_role("button", name=name, exact=name != "Accept suggested").first.click()
    saved(page, done)


def saved(page, done):
    settle(page)
    expect(page.get_by_role("status")).to_contain_text(done)


def download(page):
    with page.expect_download() as coming:
        page.get_by_role("button", name="Download CSV").click()
    return Path(coming.value.path()).read_text(errors="surrogateescape")


def label_with(page, text, *indexes):
    """Ticks those tiles, and types the label."""
    tick(page, *indexes)
    page.keyboard.type(f"l{text}\n")


def drag_over_the_map(page, share):
    """From its top left corner to its bottom, across that share of its width."""
    box = page.locator("canvas").bounding_box()
    page.mouse.move(box["x"] + 2, box["y"] + 2)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * share, box["y"] + box["height"] - 2, steps=3)
    page.mouse.up()


def show_every_tile(page):
    """Makes the window large enough for all of the untidy collection."""
    page.set_viewport_size({"width": 1600, "height": 1100})
