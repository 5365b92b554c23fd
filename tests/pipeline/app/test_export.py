"""From unlabelled photos to a labelled, clean export, without leaving the app."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from app_steps import (
    absolute,
    keys,
    open_screen,
    press,
    saved,
    settle,
    shown_paths,
    tab_to,
    tick,
    type_into,
)
from browser import firefox, visit
from PIL import Image, ImageDraw
from playwright.sync_api import expect
from running import parse_csv
from servers import app

from pictier.pipeline.runtime.console import counted

CLASSES = ("dots", "dashes", "photos")
KEPT, VARIANT = "train/photos/0 again.png", "train/photos/3 later.png"


class Mouse:
    """Only the text of a new label is typed."""

    def __init__(self, page):
        self.page = page

    def use(self, control):
        control.click()
        settle(self.page)

    def label(self, index, label, is_new):
        tick(self.page, index)
        bar = self.page.get_by_role("toolbar")
        if is_new:
            bar.get_by_placeholder("Label").click()
            self.page.keyboard.type(label)
        self.use(bar.get_by_role("button", name="Label" if is_new else f"Label as {label}", exact=True))

    def accept_up_to(self, index):
        tick(self.page, index)
        self.use(self.page.get_by_role("button", name="Select all up to here"))
        self.use(self.page.get_by_role("button", name="Accept suggested"))


class Keyboard:
    def __init__(self, page):
        self.page = page

    def reach(self, control):
        is_later = (
            "own => own.compareDocumentPosition(document.activeElement) & Node.DOCUMENT_POSITION_PRECEDING"
        )
        tab_to(self.page, control, "Tab" if control.evaluate(is_later) else "Shift+Tab")

    def use(self, control):
        self.reach(control)
        self.page.keyboard.press("Enter")
        settle(self.page)

    def label(self, index, label, is_new):
        self.reach(self.page.get_by_role("listbox"))
        keys(self.page, "Home", *["ArrowRight"] * index, "Space", "l", *label, "Enter")
        settle(self.page)

    def accept_up_to(self, index):
        self.reach(self.page.get_by_role("listbox"))
        keys(self.page, "Home", *["Shift+ArrowRight"] * index, "Control+Enter")
        settle(self.page)


def contents_of(paths):
    return sorted(Path(path).read_bytes() for path in paths)


def written(folder):
    return {own.name: contents_of(own.iterdir()) for own in Path(folder).glob("*/") if own.name[0] != "."}


def label_clean_and_export(page, hand):
    def button(name):
        return page.get_by_role("button", name=name).first

    def screen(title):
        hand.use(page.locator("nav").get_by_role("button", name=title))

    page.set_viewport_size({"width": 1900, "height": 1400})
    settle(page)
    screen("Label")
    picks, given = shown_paths(page), {}
    for label in CLASSES:
        own = [n for n, path in enumerate(picks) if f"/{label}/" in path and Path(path).stem.isdecimal()]
        for turn, index in enumerate(own[:2]):
            hand.label(index, label, is_new=not turn)
            given[picks[index]] = label
    hand.use(button("Suggested"))
    paths = shown_paths(page)[:20]
    labels = [page.locator(f"#image-{n} .suggestion").inner_text() for n in range(20)]
    given |= {path: label.removeprefix("Suggested: ") for path, label in zip(paths, labels, strict=True)}
    hand.accept_up_to(19)

    screen("Copies")
    hand.use(button("With similar frames"))
    for name, decision in [(KEPT, "Keep this one"), (VARIANT, "Discard")]:
        hand.use(page.locator(".set figure", has_text=name).get_by_role("button", name=decision))
    verdicts = dict(
        zip(*(page.locator(part).all_inner_texts() for part in (".path", ".verdict")), strict=True)
    )
    assert (verdicts[absolute(KEPT)], verdicts[absolute(VARIANT)]) == ("Will be exported", "Discarded")
    assert verdicts[absolute("train/photos/0.png")] == "Will be left out"

    screen("Export")
    expect(page.locator(".plan")).to_contain_text("will go to _unlabelled")
    shown = {}
    for name in page.locator(".folder h2").all_inner_texts():
        hand.use(page.locator(".folder", has=page.get_by_role("heading", name=name)).locator(".link"))
        shown[name] = shown_paths(page)
        screen("Export")
    folder_of = {path: name for name, own in shown.items() for path in own}
    assert shown.keys() == {*CLASSES, "_unlabelled"}
    assert all((path in folder_of) == (verdict == "Will be exported") for path, verdict in verdicts.items())
    assert all(folder_of[path] == label for path, label in given.items() if path not in verdicts)
    assert folder_of.keys() | verdicts.keys() == set(map(str, Path("data").absolute().glob("*/*/*")))

    target = Path("saved-export").absolute()
    expect(page.get_by_label("To the folder")).to_have_value(str(target))
    hand.use(button(f"Export {len(folder_of)} images"))
    expect(page.locator(".result")).to_have_text(f"Exported {len(folder_of)} images to {target}.")
    assert written(target) == {name: contents_of(own) for name, own in shown.items()}


def test_by_the_mouse_alone(untidy, page):
    untidy.label(None, "data", clear=True)
    page.reload()
    label_clean_and_export(page, Mouse(page))


def test_by_the_keyboard_alone(untidy, page):
    untidy.label(None, "data", clear=True)
    page.reload()
    label_clean_and_export(page, Keyboard(page))


@pytest.mark.slow
def test_in_firefox_with_the_command(untidy):
    def run():
        with firefox() as browser, app("saved") as server, visit(browser, server.address) as seen:
            label_clean_and_export(seen.page, Mouse(seen.page))

    untidy.label(None, "data", clear=True)
    with ThreadPoolExecutor(1) as own:  # a thread drives one Playwright
        own.submit(run).result()


def test_an_export_writes_only_what_was_shown_and_a_second_one_follows_decisions(page, untidy):
    def export():
        page.locator(".plan").get_by_role("button", name="Export").click()
        settle(page)

    open_screen(page, "Export")
    type_into(page.get_by_label("To the folder"), "by kind")
    for option in ("By category", "With copies"):
        page.get_by_role("button", name=option).click()
        settle(page)
    untidy.category.rename(0, "first")
    export()
    expect(page.get_by_role("alert")).to_contain_text("Not exported. The collection has changed meanwhile")
    assert not Path("by kind").exists()

    export()
    saved(page, f"Exported {len(untidy)} images")
    sizes = [f"{name}\n{counted(len(own), 'image')}" for name, own in sorted(written("by kind").items())]
    assert page.locator(".folder .row").all_inner_texts() == sizes
    assert sizes[0].startswith("category_000_first")

    open_screen(page, "Browse")
    discarded = Path(shown_paths(page)[0]).read_bytes()
    tick(page, 0)
    press(page, "Discard", "decision")
    page.go_back()
    expect(page.locator(".plan")).to_contain_text("Left out: 1 image that you discarded")
    export()
    saved(page, "Removed 1")
    assert not any(discarded in own for own in written("by kind").values())


def test_copies_with_two_labels_are_both_shown_as_exported_and_a_discard_can_be_taken_back(page, untidy):
    def exported():
        settle(page)
        return set(page.locator(".kept .path").all_inner_texts())

    open_screen(page, "Copies")
    page.get_by_role("button", name="With similar frames").click()
    before = exported()
    assert before >= set(map(absolute, ["train/photos/2.png", "train/dots/2 small.jpg", VARIANT]))
    variant = page.locator(".set figure", has_text=VARIANT)
    variant.get_by_role("button", name="Discard").click()
    assert exported() == before - {absolute(VARIANT)}
    variant.get_by_role("button", name="Keep this one").click()
    assert exported() == before
    untidy.export("kept.csv", without_copies=True)
    listed = {row["path"] for row in parse_csv(Path("kept.csv").read_text())}
    assert listed & set(page.locator(".path").all_inner_texts()) == before


def test_a_variant_is_listed_and_exported_until_it_is_discarded(page, untidy):
    def exported_by_the_page():
        open_screen(page, "Export")
        page.locator(".plan").get_by_role("button", name="Export").click()
        saved(page, "Exported")
        return {path.name for path in Path("saved-export/photos").iterdir()}

    untidy.sync()
    with Image.open("data/train/photos/5.png") as image:
        ImageDraw.Draw(image).line([(30, 20), (90, 70)], "red", 2)
        image.save("data/train/photos/5 scratched.png")
    press(page, "Sync", "1 new")
    assert {"5.png", "5 scratched.png"} <= exported_by_the_page()

    open_screen(page, "Copies")
    pair = page.locator(".set", has_text="5 scratched.png")
    expect(pair.locator(".likeness")).to_contain_text(["Variant", "Variant"])
    expect(pair.locator(".verdict")).to_have_text(["Will be exported"] * 2)
    pair.locator("figure", has_text="scratched").get_by_role("button", name="Discard").click()
    saved(page, "decision")
    assert {"5.png", "5 scratched.png"} & exported_by_the_page() == {"5.png"}
