"""Keys, clicks and touches: none is lost, and none lands on another target, however quick they are."""

from functools import partial
from pathlib import Path

import numpy as np
from app_steps import (
    absolute,
    centre,
    choose,
    double_click_slowly,
    drop,
    keys,
    label_with,
    open_screen,
    own_labels,
    press,
    saved,
    settle,
    show_categories,
    shown_paths,
    stalled,
    tab_to,
    tick,
    ticked,
    tiles,
    type_into,
)
from browser import visit
from playwright.sync_api import expect


def leave_few_labels(collection):
    collection.label(None, "data", clear=True)
    for name in ("dots", "dashes", "photos"):
        collection.label(name, [f"data/train/{name}/{number}.png" for number in (4, 5)])


def test_a_text_box_gets_every_key_even_while_another_is_saved(page, pictier):
    show_categories(page)
    first, second = (page.get_by_label(f"Name of category {number}") for number in (0, 1))
    first.click()
    with stalled(page, "rename"):
        page.keyboard.type("all / a lotx")
        keys(page, "Backspace", "Home", "S", "m", "Tab")
        expect(page.get_by_label("Merge category 0")).to_be_focused()
        second.click()
        page.keyboard.type("lrge")
        keys(page, *["ArrowLeft"] * 3)
    saved(page, "Named category 0")
    page.keyboard.type("a\n")
    saved(page, "Named category 1")
    keys(page, "x", "Escape", "Tab")
    settle(page)
    assert [row["name"] for row in pictier("category", "saved").rows[:2]] == ["Small / a lot", "large"]
    expect(second).to_have_value("large")


def test_images_are_ticked_labelled_and_undone_while_a_change_is_saved(page, pictier):
    choose(page, "Labels", "=dots")  # so that each label takes its image off the list
    paths = shown_paths(page)
    with stalled(page, "label"):
        label_with(page, "one", 0)
        keys(page, "ArrowRight", "Space", "l", *"two", "Enter", "ArrowRight", "Space", "l", *"three", "Enter")
        tick(page, 4, 5)
        page.keyboard.type("lfo")
    saved(page, "Labelled")
    assert shown_paths(page) == paths[3:] and ticked(page) == [1, 2]
    page.keyboard.type("ur\n")
    saved(page, "Labelled 2 images")
    assert own_labels(pictier) == {paths[0]: "one", paths[1]: "two", paths[2]: "three"} | dict.fromkeys(
        paths[4:6], "four"
    )
    with stalled(page, "undo"):
        keys(page, *["Control+z"] * 3)
    settle(page)
    assert own_labels(pictier) == {paths[0]: "one"}
    with stalled(page, "label"):
        keys(page, "Space", "l", "x", "Enter")
        page.get_by_role("button", name="Undo").dblclick()
    assert shown_paths(page) == paths and own_labels(pictier) == {}


def test_an_undo_behind_a_refused_one_takes_back_nothing_unseen(page, pictier):
    paths = shown_paths(page)
    label_with(page, "mine", 0)
    saved(page, "Labelled")
    with stalled(page, "undo"):
        keys(page, "Control+z", "Control+z")
        pictier("label", "saved", "theirs", paths[1])
    settle(page)
    expect(page.get_by_role("alert")).to_contain_text("changed meanwhile")
    assert own_labels(pictier) == {paths[0]: "mine", paths[1]: "theirs"}


def test_a_click_survives_a_redrawing_between_its_press_and_its_release(page):
    with page.expect_response("**/api/label?*"), stalled(page, "label"):
        label_with(page, "one", 0)
        page.mouse.move(*centre(page.locator("#image-3 .tick")))
        page.mouse.down()
    page.wait_for_timeout(200)  # in which the page would draw, and must not
    page.mouse.up()
    saved(page, "Labelled")
    assert ticked(page) == [3]


def test_a_double_click_is_one_click(page, untidy):
    open_screen(page, "Copies")
    grey, sets = page.locator(".set figure", has_text="0 grey.jpg"), page.locator(".set").count()
    again = page.locator(".set figure", has_text="0 again.png")
    double_click_slowly(page, again.get_by_role("button", name="Keep this one"))
    # Two single clicks too, as the files keep their places.
    at = centre(grey.get_by_role("button", name="Keep this one"))
    for _ in range(2):
        page.mouse.click(*at)
        settle(page)
    assert absolute("train/photos/0 grey.jpg") in {row.path for row in untidy.copies() if row.keep}
    expect(grey).to_contain_text("Will be exported")

    leaked = page.locator(".set figure", has_text="leaked.jpg")
    double_click_slowly(page, leaked.get_by_role("button", name="Not a copy"))
    expect(page.locator(".set")).to_have_count(sets - 1)
    show_categories(page)
    before = len(untidy.category.sizes())
    double_click_slowly(page, page.locator("#split-0"))
    assert len(untidy.category.sizes()) == before + 1


def test_a_range_shrinks_and_turns_with_shift(page):
    tick(page, 0, 4)
    page.locator("#image-8").click(modifiers=["Shift"])
    page.locator("#image-6").click(modifiers=["Shift"])
    assert ticked(page) == [0, 4, 5, 6]
    page.keyboard.press("Shift+ArrowLeft")
    assert ticked(page) == [0, 4, 5]
    keys(page, "Shift+ArrowLeft", "Shift+ArrowLeft")
    assert ticked(page) == [0, 3, 4]
    keys(page, "Home", "ArrowRight", "Shift+ArrowRight")
    assert ticked(page) == [0, 1, 2, 3, 4]


def test_a_label_typed_straight_after_selecting_a_long_list_reaches_all_of_it(long_grid, untidy):
    page = long_grid(300)
    with stalled(page, "choices"):
        keys(page, "Control+a", "l", *"all", "Enter")
    saved(page, f"Labelled {len(untidy)} images")
    assert set(untidy.table().label) == {"all"}


def test_suggestions_open_at_the_surest_and_go_on_at_the_next(page, untidy, pictier):
    leave_few_labels(untidy)
    page.set_viewport_size({"width": 800, "height": 600})
    page.reload()
    settle(page)
    tab_to(page, page.get_by_role("listbox"))
    page.keyboard.press("End")
    page.wait_for_url("**from=*")
    open_screen(page, "Label")
    rows = [row for row in pictier("labels", "saved").rows if row["source"] == "suggested"]
    rows.sort(key=lambda row: -float(row["confidence"]))
    expect(page.locator("#image-0")).to_be_in_viewport()
    expect(page.locator("#image-0")).to_contain_text(f"Suggested: {rows[0]['label']}")
    assert shown_paths(page)[0] == rows[0]["path"]

    tab_to(page, page.get_by_role("listbox"))
    keys(page, *["Shift+ArrowRight"] * 19, "Control+Enter")
    saved(page, "Labelled")
    given = own_labels(pictier)
    assert all(given[row["path"]] == row["label"] for row in rows[:20])
    following = next(row for row in rows if row["path"] not in given)
    expect(page.locator("#image-0.cursor")).to_be_in_viewport()
    assert shown_paths(page)[0] == following["path"]

    # In the viewer, what is typed takes the suggestion's place, and Enter alone accepts it.
    page.keyboard.type("\nlcat\n")
    saved(page, "Labelled")
    page.keyboard.press("ArrowRight")
    second = next(row for row in rows if row["path"] == shown_paths(page)[0])
    expect(page.locator("#viewer-accept")).to_have_text(f"Accept suggested: {second['label']}")
    page.keyboard.type("l\n")
    saved(page, "Labelled")
    given = own_labels(pictier)
    assert (given[following["path"]], given[second["path"]]) == ("cat", second["label"])

    page.keyboard.press("Escape")
    discarded = shown_paths(page)[0]
    tick(page, 0)
    press(page, "Discard", "decision")
    assert discarded not in shown_paths(page)


def test_a_conflict_shows_the_label_that_accepting_gives(page, pictier):
    open_screen(page, "Check")
    page.get_by_role("button", name="Conflicting labels").click()
    settle(page)
    card = tiles(page).filter(has=page.locator(".suggestion"))
    expect(card).to_have_count(1)
    expect(card.locator(".line")).to_contain_text(["2 small.jpg", "Suggested: photos"])
    page.get_by_role("button", name="Select all").click()
    press(page, "Accept suggested: photos (1)", "Labelled 1 image")
    assert own_labels(pictier) == {absolute("train/dots/2 small.jpg"): "photos"}


def test_an_error_names_the_users_file_and_clears_after_a_success(page):
    Path("my notes.txt").write_text("no picture")
    paths = shown_paths(page)
    tick(page, 0)
    for success in (partial(press, page, "Discard", "decision"), partial(open_screen, page, "Categories")):
        drop(page, "my notes.txt")
        expect(page.get_by_role("alert")).to_contain_text(
            "my notes.txt can't be read as a picture: not an image"
        )
        assert shown_paths(page)[0] == paths[0] and "upload" not in page.url
        success()
        expect(page.locator("#failure")).to_be_hidden()
    type_into(page.get_by_label("Name of category 0"), "12\n")
    expect(page.get_by_role("alert")).to_contain_text("Not saved. 12 can't be a name")
    type_into(page.get_by_label("Name of category 0"), "dozen\n")
    saved(page, "Named")
    expect(page.locator("#failure")).to_be_hidden()


def test_on_a_touch_screen_only_ticked_tiles_have_a_tick_and_a_pinch_zooms(browser, serve, untidy):
    with visit(browser, serve(untidy), 380, 760, has_touch=True, is_mobile=True) as seen:
        page = seen.page
        page.locator("#image-1 .tick").tap()
        marks = "ticks => ticks.map(tick => getComputedStyle(tick, '::after').content)"
        assert page.locator(".tick").evaluate_all(marks)[:3] == ['""', '"✓"', '""']

        page.get_by_role("button", name="Map").tap()
        settle(page)
        session, (x, y) = page.context.new_cdp_session(page), centre(page.locator("canvas"))

        def pinch(*gaps):
            for step, gap in enumerate(gaps):
                points = [{"x": x + side * gap, "y": y, "id": side + 1} for side in (-1, 1)]
                kind = "touchMove" if step else "touchStart"
                session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
            session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

        def view_is(*wanted):
            def holds(url):
                found = url.partition("zoom=")[2].split("%2C")
                return len(found) == 3 and np.allclose(list(map(float, found)), wanted, atol=0.02)

            page.wait_for_url(holds)

        pinch(40, 60, 90, 120)
        view_is(0.5, 0.5, 3)
        page.get_by_role("button", name="Fit").tap()
        view_is(0.5, 0.5, 1)
        expect(page.locator("dialog")).to_be_hidden()
