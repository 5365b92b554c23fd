"""Browse, search, correct and review through the page. The command line then has the last word."""

import os
import shutil
from functools import partial
from pathlib import Path

import pytest
from app_steps import (
    absolute,
    choose,
    download,
    drag_over_the_map,
    drop,
    keys,
    label_with,
    open_screen,
    own_labels,
    press,
    saved,
    search_names,
    show_categories,
    show_every_tile,
    shown_paths,
    tab_to,
    tile,
    tiles,
    type_into,
)
from browser import visit
from PIL import Image
from playwright.sync_api import expect
from running import parse_csv
from stored import GIST, save
from tiny_models import save_model

from pictier.pipeline import Collection
from pictier.pipeline.collection.storage.snapshot import Snapshot

COPY = """bytes => navigator.clipboard.write([
  new ClipboardItem({"image/png": new Blob([new Uint8Array(bytes)], {type: "image/png"})}),
])"""


def test_browsing_by_category_label_and_folder_with_the_viewer_and_back(page, untidy, pictier):
    rows = pictier("groups", "saved").rows
    show_every_tile(page)
    expect(tiles(page)).to_have_count(len(rows))
    choose(page, "Category", 0)
    assert sorted(shown_paths(page)) == [row["path"] for row in rows if row["category"] == "0"]
    choose(page, "Category", "")
    choose(page, "Labels", "=dots")
    choose(page, "Folder", absolute("train"))
    expected = sorted(row["path"] for row in rows if row["label"] == "dots" and "/train/" in row["path"])
    assert shown_paths(page) == expected == [row["path"] for row in parse_csv(download(page))]

    tile(page, "2 small.jpg").dblclick()
    expect(page.locator("#viewer-path")).to_have_text(
        expected[expected.index(absolute("train/dots/2 small.jpg"))]
    )
    expect(page.locator("#viewer-facts")).to_contain_text("96 × 72 pixels")
    expect(page.locator("#viewer-picture img")).to_have_js_property("naturalWidth", 96)
    near = [
        row["path"] for row in pictier("search", "saved", absolute("train/dots/2 small.jpg"), "-k", 13).rows
    ]
    assert (
        page.locator("#viewer-neighbours button").evaluate_all("all => all.map(one => one.title)") == near[1:]
    )
    page.keyboard.press("ArrowRight")
    expect(page.locator("#viewer-name")).to_have_text("3.png")
    page.reload()
    expect(page.locator("#viewer-name")).to_have_text("3.png")
    page.go_back()
    expect(page.locator("dialog")).to_be_hidden()
    assert shown_paths(page) == expected
    page.go_back()
    expect(page.get_by_label("Folder")).to_have_value("")
    page.go_forward()
    expect(page.get_by_label("Folder")).to_have_value(absolute("train"))


def test_the_map_zooms_and_a_region_of_it_is_browsed_and_labelled(page, pictier):
    open_screen(page, "Map")
    page.locator("canvas").hover(position={"x": 600, "y": 300})
    page.mouse.wheel(0, -100)
    page.wait_for_url("**zoom=*")
    page.get_by_label("Zoom out").click()
    page.get_by_role("button", name="Select a region").click()
    drag_over_the_map(page, 0.5)
    count = int(page.locator("#actions b").inner_text().split()[0])
    page.get_by_role("button", name="Browse the region").click()
    expect(page.locator(".count")).to_have_text(f"{count} images")
    region = shown_paths(page)
    page.get_by_role("button", name="Select all").click()
    type_into(page.locator("#actions [name=label]"), "left\n")
    saved(page, f"Labelled {count} images")
    assert own_labels(pictier) == dict.fromkeys(region, "left") and 0 < count < 40


def test_search_by_name_by_a_picture_and_by_one_dropped_or_pasted(page, pictier):
    named = [Path(row["path"]).name for row in pictier("groups", "saved", "--named", "0 .PNG").rows]
    assert sorted(search_names(page, "0 .PNG")) == sorted(named) and "0 again.png" in named
    assert search_names(page, "leak") == ["leaked.jpg"]
    tiles(page).first.click()
    page.get_by_role("button", name="Search by this picture").click()
    expected = pictier("search", "saved", absolute("test/photos/leaked.jpg"), "-k", 9).rows
    assert shown_paths(page)[:9] == [row["path"] for row in expected]
    assert [row["distance"] for row in parse_csv(download(page))][:9] == [row["distance"] for row in expected]

    def paste(query):
        page.context.grant_permissions(["clipboard-write"])
        page.evaluate(COPY, list(query.read_bytes()))
        page.keyboard.press("Control+v")

    def pick(query):
        with page.expect_file_chooser() as chooser:
            page.get_by_role("button", name="By picture").click()
        chooser.value.set_files(query)

    for seed, give in enumerate([partial(drop, page), paste, pick]):
        query, before = save(f"query {seed}.png", seed, 77), page.url
        give(query)
        page.wait_for_url(lambda url, before=before: "upload=" in url and url != before)
        assert shown_paths(page)[:9] == [
            row["path"] for row in pictier("search", "saved", query, "-k", 9).rows
        ]
        expect(page.locator("#query img")).to_have_js_property("naturalWidth", Image.open(query).width)
    expect(page.locator("#query")).to_contain_text("query 2.png")


def test_search_by_words_where_the_model_allows(browser, serve, photos, pictier, tmp_path):
    collection = Collection.build(
        photos, "saved", ["precision=float32"], model=save_model("siglip", tmp_path / "model")
    )
    with visit(browser, serve(collection)) as seen:
        expect(seen.page.get_by_label("Search by", exact=True)).to_have_value("text")
        expected = [row["path"] for row in pictier("search", "saved", "--text", "a red bus", "-k", 9).rows]
        search_names(seen.page, "a red bus")
        assert shown_paths(seen.page)[:9] == expected


def test_labelling_and_moving_by_the_keyboard_alone(page, pictier):
    paths = shown_paths(page)
    tab_to(page, page.get_by_role("listbox"))
    for key in ["ArrowRight", "Space", "ArrowRight", "ArrowRight", "Shift+ArrowRight", "l", *"odd", "Enter"]:
        page.keyboard.press(key)
    saved(page, "Labelled 3 images")
    assert own_labels(pictier) == dict.fromkeys([paths[1], *paths[3:5]], "odd")
    page.keyboard.press("Enter")
    expect(page.locator("#viewer-path")).to_have_text(paths[4])
    page.keyboard.press("Escape")
    expect(page.get_by_role("listbox")).to_be_focused()
    page.keyboard.press("Control+z")
    saved(page, "Undid labelling 3 images")
    assert own_labels(pictier) == {}

    page.keyboard.press("Space")
    tab_to(page, page.get_by_label("Destination"))
    keys(page, "ArrowDown", "Tab", "Enter")
    saved(page, "Moved 1 image")
    assert pictier("category", "saved").rows[-1]["images"] == "1"
    assert pictier("groups", "saved").rows[-1]["path"] == paths[4]


def test_categories_are_named_merged_and_split(page, pictier):
    before = pictier("category", "saved").rows
    show_categories(page)
    type_into(page.get_by_label("Name of category 1"), "<b>mine\n")
    saved(page, "Named")
    for number in (1, 0):
        page.get_by_label(f"Merge category {number}").check()
    press(page, "Merge 2 categories", "Merged")
    size = str(int(before[0]["images"]) + int(before[1]["images"]))
    assert pictier("category", "saved").rows == [
        {"category": "1", "name": "<b>mine", "images": size},
        *before[2:],
    ]
    page.locator("#split-1").click()
    saved(page, "Split")
    expect(page.locator(".card")).to_have_count(len(before))
    for _ in range(3):
        press(page, "Undo", "Undid")
    assert pictier("category", "saved").rows == before
    expect(page.get_by_role("button", name="Undo")).to_be_disabled()


def test_copies_and_findings_are_reviewed_and_export_follows(page, pictier):
    open_screen(page, "Copies")
    assert download(page) == pictier("copies", "saved").out
    sets = page.locator(".set").count()
    page.locator("figure", has_text="leaked.jpg").get_by_role("button", name="Not a copy").click()
    saved(page, "decision")
    expect(page.locator(".set")).to_have_count(sets - 1)

    open_screen(page, "Check")
    for kind, name, action, done in [
        ("Wrong labels", "misfiled.png", "Accept suggested", "Labelled"),
        ("Conflicting labels", "2 small.jpg", "Accept suggested", "Labelled"),
        ("Blank", "blank.png", "Discard", "decision"),
        ("Blurred", "blurred.png", "Dismiss", "decision"),
    ]:
        page.get_by_role("button", name=kind).click()
        own = tiles(page).filter(has=page.locator(".line", has_text=name))
        own.locator(".tick").click()
        press(page, action, done)
        expect(own).to_have_count(0)
    assert {row["finding"] for row in pictier("check", "saved").rows} <= {"outlier"}
    pictier("export", "saved", "clean", "--by", "label", "--without-copies")
    exported = {str(path.relative_to("clean")) for path in Path("clean").glob("*/*")}
    assert {"dots/misfiled.png", "photos/leaked.jpg", "photos/blurred.png"} <= exported
    assert not [name for name in exported if "blank" in name or "small" in name]


def test_two_tabs_and_a_command_lose_nothing_and_a_failed_save_says_so(page, pictier, monkeypatch):
    paths, other = shown_paths(page), page.context.new_page()
    other.goto(page.url)
    label_with(other, "second tab", 0)
    saved(other, "Labelled")
    pictier("label", "saved", "command", paths[1])
    label_with(page, "first tab", 2)
    saved(page, "Labelled")
    other.get_by_role("button", name="Undo").click()
    expect(other.get_by_role("alert")).to_contain_text("Not saved. The collection has changed meanwhile")
    expect(other.locator("#image-2")).to_contain_text("first tab")

    def full(_):
        raise OSError(28, os.strerror(28))

    monkeypatch.setattr(Snapshot, "finish", full)
    label_with(page, "lost", 3)
    expect(page.get_by_role("alert")).to_contain_text("Not saved. No space left")
    expect(page.locator("#actions")).to_contain_text("1 selected")
    assert own_labels(pictier) == dict(zip(paths, ["second tab", "command", "first tab"], strict=False))


@pytest.mark.parametrize("is_live", [True, False])
def test_names_stay_text_on_every_screen_of_a_dark_phone(browser, serve, is_live):
    names = [
        '<img src=x onerror="console.error(1)">',
        "<!--<script>",
        "l'été & {{ x }}",
        "=1+1",
        "_caf\udce9 猫",
    ]
    for number, name in enumerate(names):
        shutil.copy(path := save(f"odd/{name}/{name}.png", number, 0), path.with_name("again.png"))
        path.with_name(f"{name}.jpg").write_text("no picture")
    collection = Collection.build("odd", names[0], GIST)
    collection.category.rename(0, "</script>")
    collection.report("page.html")
    address = serve(collection) if is_live else Path("page.html").absolute().as_uri()
    with visit(browser, address, width=360, height=740, color_scheme="dark") as seen:
        page = seen.page
        expect(page.locator("h1")).to_have_text(names[0])
        for name in names[:4]:
            assert search_names(page, name) == [f"{name}.png"]
        if is_live:
            assert parse_csv(download(page))[0]["label"] == "'=1+1"
        for title in page.locator("nav button").all_inner_texts():
            open_screen(page, title)
            assert page.evaluate("document.documentElement.scrollWidth") == 360
        open_screen(page, "Check")
        page.get_by_role("button", name="Skipped files").click()
        expect(page.locator("dt")).to_contain_text(sorted(name.replace("\udce9", "\\xe9") for name in names))
    assert seen.errors == []


def test_a_long_grid_holds_few_tiles_and_a_reload_keeps_its_place(long_grid, untidy):
    page = long_grid(6000)
    paths = sorted(untidy.table().path)
    page.keyboard.press("End")
    expect(page.locator(f"#image-{len(paths) - 1}")).to_be_in_viewport()
    page.get_by_role("listbox").hover()
    page.mouse.wheel(0, -page.locator(".sheet").bounding_box()["height"] / 2)
    page.wait_for_url(lambda url: 2900 < int(url.rpartition("from=")[2] if "from=" in url else 0) < 3100)
    first = int(page.url.rpartition("from=")[2])
    page.reload()
    expect(page.locator(f"#image-{first}")).to_be_in_viewport()
    assert paths[first] in shown_paths(page) and tiles(page).count() < 100
    page.get_by_role("button", name="Select all").click()
    expect(page.locator("#actions")).to_contain_text(f"{len(paths):,} selected")


def test_the_viewer_steps_on_from_an_image_that_has_left_its_list(page):
    choose(page, "Labels", "=dots")
    paths = shown_paths(page)
    page.locator("#image-1").click()
    page.keyboard.type("lother\n")
    saved(page, "Labelled")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#viewer-path")).to_have_text(paths[2])


def test_a_file_that_was_deleted_is_no_longer_the_one_to_keep_and_the_page_says_so(page):
    open_screen(page, "Copies")
    sets = page.locator(".set").count()
    Path("data/train/photos/1.png").unlink()
    page.reload()
    expect(page.locator(".set")).to_have_count(sets - 1)
    expect(page.locator("#tools")).to_contain_text("1 image could not be looked at")
