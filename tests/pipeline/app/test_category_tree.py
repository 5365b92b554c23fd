"""The Categories screen on seven uneven tiers. The images' folders say what the tree must be."""

from pathlib import Path

import numpy as np
import pytest
from app_steps import (
    choose,
    keys,
    open_screen,
    press,
    saved,
    settle,
    show_categories,
    shown_paths,
    tab_to,
    type_into,
)
from browser import visit
from made_up import append_rows
from PIL import Image
from playwright.sync_api import expect
from synthetic import draw

from pictier.pipeline import Collection
from pictier.pipeline.app.screens import Screens
from pictier.pipeline.collection.categories.assignments import Assignments
from pictier.pipeline.collection.storage.segments import Segments
from pictier.pipeline.collection.transactions import Storage
from pictier.stages.index.rules.tiers import Tiers

# A folder's first N letters are its category in tier N - 1. So "a" divides in most tiers, "b" only in the
# default one and the last, "c" only below the default one, and "d" never.
FOLDERS = {
    "aaaaaaa": 5, "aaaaaab": 4, "aaaaaba": 3, "aaaabaa": 2, "aaabaaa": 6, "aabaaaa": 4, "abaaaaa": 3,
    "baaaaaa": 5, "baaaaab": 3, "baabaaa": 7, "caaaaaa": 6, "caaaaba": 4, "daaaaaa": 2,
}  # fmt: skip
DEFAULT = 3
_OUTLINE = """function outline(list) {
  return [...list.children].map((row) => {
    const size = parseInt(row.querySelector(".link").textContent);
    const state = row.querySelector(".opener:not([hidden])")?.closest("li") === row;
    const inside = row.querySelector("ul");
    return inside ? [size, outline(inside)] : state ? [size] : size;
  });
}"""


def set_tiers(collection, tiers_of):
    with Storage(collection.path).changing() as snapshot:
        before = Assignments.load(snapshot)
        before.with_tiers(tiers_of(snapshot, before.ids)).save(snapshot, before, "regrouping")


def _tiers_of_folders(snapshot, pictures):
    folders = {file.picture: Path(file.path).parent.name for file in snapshot.catalogue.files}
    prefixes = ([folders[picture][: tier + 1] for picture in pictures.tolist()] for tier in range(7))
    return Tiers(np.array([np.unique(own, return_inverse=True)[1] for own in prefixes]), DEFAULT)


def _build_deep():
    for kind, (folder, count) in enumerate(FOLDERS.items()):
        Path("deep", folder).mkdir(parents=True)
        for seed in range(count):
            Image.fromarray(draw(seed % 2, 10 * kind + seed)).save(f"deep/{folder}/{seed}.png")
    set_tiers(Collection.build("deep", "saved", ["descriptor@object=gist"]), _tiers_of_folders)


@pytest.fixture
def deep(prebuilt):
    return prebuilt(_build_deep)


@pytest.fixture
def page(open_app, deep):
    settle(page := open_app(deep))
    open_screen(page, "Categories")
    return page


def outline(page):
    """Each row's size. That of a closed branch is in a list, and that of an open one is beside its rows."""
    settle(page)
    return page.locator(".tree").evaluate(_OUTLINE)


def row(page, size):
    """The first with that many images, without the rows inside it."""
    return page.locator(".branch", has=page.get_by_role("button", name=f"{size} images", exact=True)).first


def click_open(page, *sizes):
    for size in sizes:
        row(page, size).get_by_role("button", name="finer categories").click()
        settle(page)


CLOSED = [[27], [15], [10], 2]
TO_THE_DEFAULT = [[27, [[24, [[20, [[14], 6]], 4]], 3]], [15, [[8], 7]], [10], 2]
WHOLE = [
    [27, [[24, [[20, [[14, [[12, [[9, [5, 4]], 3]], 2]], 6]], 4]], 3]],
    [15, [[8, [5, 3]], 7]],
    [10, [6, 4]],
    2,
]


def walk_by_mouse(page):
    assert outline(page) == CLOSED
    page.get_by_role("button", name="Show all 8 categories").click()
    assert outline(page) == TO_THE_DEFAULT
    click_open(page, 14, 12, 9, 8, 10)
    assert outline(page) == WHOLE
    assert page.locator(".card h2").all_inner_texts() == [f"Category {number}" for number in range(8)]


def test_each_branch_opens_into_the_first_tier_that_divides_it(page):
    asked = []
    page.on("request", lambda request: "/api/branches" in request.url and asked.append(request.url))
    click_open(page, 15)
    assert outline(page) == [[27], [15, [[8], 7]], [10], 2] and len(asked) == 1
    expect(row(page, 15).get_by_role("button", name="2 finer categories", expanded=True)).to_be_visible()
    expect(row(page, 15).locator(".chip")).to_have_text(["baabaaa 47%", "baaaaaa 33%", "baaaaab 20%"])
    expect(row(page, 15).locator(".tile img")).to_have_count(8)
    pictured = row(page, 15).locator(".strip button").evaluate_all("all => all.map(one => one.title)")
    assert {Path(path).parent.name for path in pictured} == {"baaaaaa", "baaaaab", "baabaaa"}
    page.get_by_role("button", name="Close all").click()
    walk_by_mouse(page)


def test_the_offline_page_has_the_same_tree(browser, deep):
    deep.report("page.html")
    with visit(browser, address := Path("page.html").absolute().as_uri()) as seen:
        open_screen(page := seen.page, "Categories")
        walk_by_mouse(page)
        expect(page.locator(".tree input")).to_have_count(0)
        expect(row(page, 9).locator(".tile img")).to_have_count(8)
        row(page, 9).get_by_role("button", name="9 images").click()
        assert {Path(path).parent.name for path in shown_paths(page)} == {"aaaaaaa", "aaaaaab"}
        expect(page.get_by_label("Category", exact=True).locator(":checked")).to_contain_text("(9)")
        page.go_back()
        assert outline(page) == WHOLE
    assert (seen.errors, seen.requests) == ([], [address])


def test_the_keyboard_walks_the_tree_and_comes_back_to_its_place(page):
    def press_keys(*names):
        for name in names:
            keys(page, name)
            settle(page)

    tab_to(page, page.get_by_role("button", name="finer categories").first)
    press_keys("ArrowDown", "Enter", "ArrowRight", "ArrowRight")
    assert outline(page) == [[27], [15, [[8, [5, 3]], 7]], [10], 2]
    press_keys("ArrowDown", "ArrowDown")
    expect(page.get_by_role("button", name="3 images")).to_be_focused()
    press_keys("Enter")
    assert {Path(path).parent.name for path in shown_paths(page)} == {"baaaaab"}
    page.go_back()
    expect(page.get_by_role("button", name="3 images")).to_be_focused()
    press_keys("ArrowLeft", "ArrowLeft", "Tab")
    assert outline(page) == [[27], [15, [[8], 7]], [10], 2]
    page.keyboard.type("ac")
    press_keys("ArrowLeft", "b", "Enter")  # in a text box the arrows move the caret
    expect(row(page, 15)).to_contain_text("includes abc")
    press_keys("Shift+Tab", "ArrowUp", "Space")
    assert outline(page) == CLOSED


def test_what_is_open_outlasts_back_reload_and_other_screens(page):
    click_open(page, 27, 10)
    opened = outline(page)
    row(page, 24).locator(".tile").first.click()
    page.get_by_role("button", name="Close", exact=True).click()
    click_open(page, 15)
    page.go_back()
    page.go_back()
    expect(page.locator("dialog")).to_be_hidden()
    assert outline(page) == opened != CLOSED
    page.reload()
    assert outline(page) == opened
    open_screen(page, "Map")
    choose(page, "Tier", 1)
    expect(page.locator(".legend button")).to_have_count(5)
    open_screen(page, "Categories")
    assert outline(page) == opened


def test_corrections_reshape_the_tree_and_keep_their_categories_in_view(page, deep):
    click_open(page, 15, 8)
    type_into(page.get_by_label("Name of category 4"), "<img src=x> &amp;\n")
    saved(page, "Named")
    assert row(page, 15).locator(".name").inner_text() == "includes <img src=x> &amp;"
    assert outline(page) == (before := [[27], [15, [[8, [5, 3]], 7]], [10], 2])

    # Category 6 is a whole branch of tier 0, so its parts get a new row above them.
    tab_to(page, page.locator("#split-6"))
    keys(page, "Enter")
    saved(page, "Split")
    sizes = {own.category: own.images for own in deep.category.sizes()}
    for number in (6, 8):
        expect(page.locator(f"#browse-{number}")).to_contain_text(f"{sizes[number]} image")
    expect(page.locator("#split-6")).to_be_focused()
    assert outline(page)[:2] == before[:2]
    press(page, "Undo", "Undid")
    assert outline(page) == before

    # One of these is out of view when they are merged, and the other joins it there.
    for number in (7, 5):
        page.get_by_label(f"Merge category {number}").check()
    click_open(page, 15)
    press(page, "Merge 2 categories", "Merged")
    expect(page.locator("#open-7")).to_be_focused()
    assert outline(page) == [[27], [17, [[9], [8, [5, 3]]]], [10]]


def add_many(collection, count, leaves):
    """Made-up images in a new branch, which is divided into that many categories of the default tier."""
    with Storage(collection.path).changing() as snapshot:
        x = [np.random.default_rng(0).random((count, width), np.float32) for width in snapshot.state.widths]
        append_rows(snapshot, x, 100 + np.arange(count) % leaves)

    def under_one_branch(snapshot, _):
        tiers = Assignments.load(snapshot).tiers
        tiers.categories[:DEFAULT] = tiers.categories[:DEFAULT].clip(max=100)
        return tiers

    set_tiers(collection, under_one_branch)


def test_a_long_branch_is_drawn_as_it_is_scrolled_and_back_returns_there(open_app, deep):
    add_many(deep, 160, 80)
    settle(page := open_app(deep))
    show_categories(page)
    assert page.locator(".branch").count() < 30
    for number in (130, 160):
        page.locator(".branch").last.hover()
        expect(page.locator(f"#browse-{number}")).to_be_attached()
    # In one frame, so that the click comes before the scroll event.
    page.locator("#browse-160").evaluate("link => { link.scrollIntoView(); link.click(); }")
    assert len(shown_paths(page)) == 2
    page.go_back()
    settle(page)
    expect(page.locator("#browse-160")).to_be_in_viewport()


def test_a_collection_whose_files_have_all_changed_has_an_empty_tree(open_app, deep):
    for path in Path("deep").rglob("*.png"):
        Image.new("RGB", (9, 9)).save(path)
    settle(page := open_app(deep))
    expect(page.locator("#unsynced")).to_contain_text("54 files have changed")
    open_screen(page, "Categories")
    assert outline(page) == []
    expect(page.get_by_role("alert", include_hidden=True)).to_be_hidden()


def test_the_top_of_the_tree_reads_a_bounded_number_of_vectors(deep, monkeypatch):
    add_many(deep, 3000, 1)
    counts, read = [], Segments.read
    monkeypatch.setattr(Segments, "read", lambda *given: counts.append(len(given[-1])) or read(*given))
    screens = Screens(lambda *_: [])
    with Storage(deep.path).reading() as snapshot:
        largest = screens.branches(snapshot, "")[0]
        paths = [image["path"] for image in screens.typical(snapshot, largest["key"])]
    assert largest["size"] == 3000 and len(set(paths)) == 8
    assert all(path.startswith("/made-up") for path in paths) and 0 < sum(counts) <= 4000
