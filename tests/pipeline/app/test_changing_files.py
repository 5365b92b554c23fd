"""What the page shows while files and the collection change under it."""

import io
import shutil
from pathlib import Path

import numpy as np
from app_steps import (
    absolute,
    choose,
    drag_over_the_map,
    in_another_tab,
    open_screen,
    own_labels,
    press,
    saved,
    search_names,
    settle,
    show_every_tile,
    shown_paths,
    tick,
    ticked,
    tile,
    tiles,
)
from PIL import Image, ImageOps
from playwright.sync_api import expect
from stored import save

from pictier.pipeline.app import screens
from pictier.pipeline.collection.transactions import Storage

EDITED = "train/photos/5.png"


def darken(name):
    with Image.open(absolute(name)) as image:
        image.point(lambda level: level * 0.8).save(absolute(name))


def brightness(control):
    return np.mean(Image.open(io.BytesIO(control.screenshot())).convert("L"))


def test_an_edited_file_is_left_out_until_a_sync_and_then_shown_as_it_is(page, untidy, pictier):
    show_every_tile(page)
    tile(page, EDITED).click()
    viewed = page.locator("#viewer-picture img")
    expect(viewed).to_have_js_property("complete", True)
    before = brightness(viewed)
    page.keyboard.press("Escape")

    with in_another_tab(page):
        darken(EDITED)
    listed = sorted(row["path"] for row in pictier("groups", "saved").rows)
    expect(page.locator(".count")).to_have_text(f"{len(untidy) - 1} images")
    assert shown_paths(page) == listed and absolute(EDITED) not in listed
    expect(page.locator("#unsynced")).to_contain_text("1 file has changed")
    press(page, "Sync now", "0 new, 1 changed, 0 moved, 0 deleted")
    expect(page.locator("#unsynced")).to_be_hidden()
    tile(page, EDITED).click()
    expect(viewed).to_have_js_property("complete", True)
    assert brightness(viewed) < before - 10

    # A command syncs while the viewer is open.
    expect(page.locator("#viewer-path")).to_have_text(absolute(EDITED))
    address, before = viewed.get_attribute("src"), brightness(viewed)
    with in_another_tab(page):
        darken(EDITED)
        untidy.sync()
    expect(viewed).not_to_have_attribute("src", address)
    expect(viewed).to_have_js_property("complete", True)
    assert brightness(viewed) < before - 10


def test_a_label_for_a_file_that_now_holds_another_picture_is_refused(page, pictier):
    paths = shown_paths(page)
    expect(page.locator("#image-0 img")).to_have_js_property("complete", True)
    tick(page, 0, 1)
    save(paths[0], 3, 55)
    page.keyboard.type("lmine\n")
    expect(page.get_by_role("alert")).to_contain_text("Not saved. 1 image changed")
    expect(page.locator("#unsynced")).to_contain_text("1 file has changed")
    assert shown_paths(page)[0] == paths[1] and ticked(page) == [0] and own_labels(pictier) == {}
    page.keyboard.type("lmine\n")
    saved(page, "Labelled 1 image")

    tile(page, Path(paths[2]).relative_to(absolute(""))).click()
    expect(page.locator("#viewer-path")).to_have_text(paths[2])
    expect(page.locator("#viewer-picture img")).to_have_js_property("complete", True)
    save(paths[2], 3, 56)
    page.keyboard.type("lother\n")
    expect(page.get_by_role("alert")).to_contain_text("Not saved. 1 image changed")
    pictier("sync", "saved")
    assert own_labels(pictier) == {paths[1]: "mine"}


def test_the_map_asks_for_pictures_by_their_content(page, untidy):
    def pictures_after(step):
        asked = []
        page.on("request", lambda request: "side=96" in request.url and asked.append(request.url))
        with page.expect_request("**side=96*"):
            step()
        settle(page)
        return set(asked)

    settle(page)
    old = pictures_after(lambda: open_screen(page, "Map"))
    for path in untidy.table().path:
        darken(Path(path).relative_to(absolute("")))
    new = pictures_after(page.get_by_role("button", name="Sync", exact=True).click)
    assert old and new and not old & new


def test_a_failed_tile_is_tried_again(page):
    settle(page)
    shutil.move("data/test", "elsewhere")
    page.context.new_cdp_session(page).send("Network.clearBrowserCache")
    page.reload()
    expect(tile(page, "test/dashes/0.png")).to_contain_text("can't be read")
    expect(page.locator("#unsynced")).to_contain_text("7 files can't be found")
    with in_another_tab(page):
        shutil.move("elsewhere", "data/test")
    expect(tile(page, "test/dashes/0.png").locator("img")).not_to_have_js_property("naturalWidth", 0)
    expect(page.locator("#unsynced")).to_be_hidden()


def test_a_region_keeps_its_pictures_and_its_button_goes_with_it(page, untidy):
    def select_region():
        page.keyboard.down("Shift")
        drag_over_the_map(page, 0.6)
        page.keyboard.up("Shift")

    show_every_tile(page)
    open_screen(page, "Map")
    browse = page.get_by_role("button", name="Browse the region")
    select_region()
    page.keyboard.press("Escape")
    expect(browse).to_be_disabled()
    select_region()
    browse.click()
    region = shown_paths(page)
    assert 2 < len(region) < len(untidy)

    Path(region[0]).unlink()
    for kind, name in enumerate(["dots", "dashes"]):
        save(f"data/train/{name}/new.png", kind, 99)
    shutil.copy(region[1], "data/train/twin.png")
    press(page, "Sync", "3 new, 0 changed, 0 moved, 1 deleted")
    assert shown_paths(page) == region[1:]


def test_new_files_join_the_map_and_move_no_other(untidy):
    shown = screens.Screens(lambda *_: [])

    def places():
        found = Storage(untidy.path).read(shown.map)
        return dict(zip(found["ids"], zip(found["across"], found["down"], strict=True), strict=True))

    before, paths = places(), list(untidy.table().path)
    untidy.remove(paths[0])
    save("data/train/dots/new.png", 0, 99)
    untidy.sync()
    after = places()
    (new,) = after.keys() - before.keys()
    assert {n: after[n] for n in after if n != new} == {n: before[n] for n in before if n != 0}
    nearest = min(before, key=lambda n: np.hypot(*np.subtract(before[n], after[new])))
    assert Path(paths[nearest]).parent.name == "dots" or Path(paths[nearest]).name == "misfiled.png"


def test_a_collection_whose_files_have_all_changed_shows_none_and_offers_to_sync(page, untidy):
    for path in untidy.table().path:
        with Image.open(path) as image:
            ImageOps.expand(image, 1).save(path)
    page.reload()
    expect(page.locator("#unsynced")).to_contain_text(f"{len(untidy)} files have changed")
    for title in page.locator("nav button").all_inner_texts():
        open_screen(page, title)
        expect(page.locator("#failure")).to_be_hidden()
        expect(page.locator(".tile")).to_have_count(0)


def test_undoing_a_dismissal_brings_the_finding_back_after_checking_again(page):
    open_screen(page, "Check")
    blurred = page.get_by_role("button", name="Blurred (1)")
    blurred.click()
    settle(page)
    tick(page, 0)
    press(page, "Dismiss", "decision")
    page.get_by_role("button", name="Check again").click()
    settle(page)
    expect(blurred).to_be_hidden()
    press(page, "Undo", "Undid")
    blurred.click()
    assert shown_paths(page) == [absolute("train/photos/blurred.png")]


def test_a_search_shows_its_query_and_finds_the_nearest_that_fit_the_filters(page, untidy, monkeypatch):
    monkeypatch.setattr(screens, "NEAREST", 4)
    query = absolute("train/photos/5.png")
    search_names(page, "photos/5.png")
    tiles(page).first.click()
    page.get_by_role("button", name="Search by this picture").click()
    expect(page.locator("#query")).to_contain_text("Like 5.png")
    expect(page.locator("#query img")).to_have_js_property("naturalWidth", 128)
    everything = [match.path for match in untidy.search(query, 100)]
    assert shown_paths(page) == everything[:4]
    choose(page, "Labels", "=dashes")
    assert shown_paths(page) == [path for path in everything if "/dashes/" in path][:4]
    expect(page.locator("#tools")).to_contain_text("The 4 nearest of the images that fit")

    monkeypatch.setattr(screens, "_MOST_FILTERED", 5)
    choose(page, "Labels", "=dots")
    expect(page.locator("#tools")).to_contain_text("Only the 5 nearest were searched")


def test_two_spaces_in_a_name_show_as_two(page):
    save("data/train/two  spaces/a  b.png", 0, 98)
    press(page, "Sync", "1 new")
    choose(page, "Folder", absolute("train/two  spaces"))
    assert "train/two\xa0 spaces (1)" in page.get_by_label("Folder").locator("option").all_text_contents()
    assert tiles(page).first.inner_text().endswith("a  b.png")
    tiles(page).first.click()
    expect(page.locator("#viewer-path")).to_be_visible()
    assert page.locator("#viewer-path").inner_text() == absolute("train/two  spaces/a  b.png")
    assert page.locator("#viewer-name").inner_text() == "a  b.png"
