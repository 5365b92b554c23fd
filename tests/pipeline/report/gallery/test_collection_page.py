import html
import subprocess
import sys

import numpy as np
import pytest
from browser import visit
from playwright.sync_api import expect
from scipy.spatial.distance import cdist

from pictier.pipeline.report.gallery import collection_page as module
from pictier.pipeline.report.gallery.collection_page import collection_page
from pictier.stages.explore.copies import COMPARED_SIDE


@pytest.fixture
def saved(tmp_path):
    def save(page):
        (tmp_path / "page.html").write_text(page, encoding="utf-8")
        return (tmp_path / "page.html").as_uri()

    return save


def nearest_names(gallery, row):
    order = np.argsort(
        np.prod([cdist(x[[row]], x)[0] for x in (gallery.x_category, gallery.x_object)], axis=0)
    )
    return [gallery.pictures[other].name for other in order[1:7]]


def neighbour_names(page):
    return page.locator("#viewer-neighbours .tile").evaluate_all("tiles => tiles.map(tile => tile.title)")


def test_the_light_modules_load_nothing_heavy():
    code = "import sys, pictier.pipeline.report.gallery.collection_page; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"matplotlib", "pandas", "mlflow", "sklearn"} & set(loaded.split())


def test_clicks_and_keys_lead_to_the_true_neighbours(browser, saved, make_gallery):
    gallery = make_gallery(120)
    gallery.x_object = np.random.default_rng(1).standard_normal((120, 16), dtype=np.float32)
    url = saved(collection_page("photos", gallery, [], {}))
    with visit(browser, url) as seen:
        page, tiles = seen.page, seen.page.locator("#category-1 .tile")
        first, second = (int(tiles.nth(n).get_attribute("data-row")) for n in range(2))
        tiles.first.press("Enter")
        assert neighbour_names(page) == nearest_names(gallery, first)
        page.keyboard.press("ArrowRight")
        assert neighbour_names(page) == nearest_names(gallery, second)
        page.locator("#viewer-neighbours .tile").first.click()
        expect(page.locator("#viewer-name")).to_have_text(nearest_names(gallery, second)[0])
        page.keyboard.press("Escape")
        expect(page.locator("dialog")).to_be_hidden()
        expect(tiles.first).to_be_focused()

        expect(tiles.last).to_be_hidden()
        page.locator("#category-1 .more").click()
        expect(tiles.last.locator("img")).to_have_js_property("naturalWidth", 8)

        point = page.evaluate("({x: pinned[0].x, y: pinned[0].y, row: pinned[0].row})")
        page.locator("canvas").click(position={"x": point["x"], "y": point["y"]})
        expect(page.locator("#viewer-name")).to_have_text(f"{point['row']}.png")
    assert (seen.errors, seen.requests) == ([], [url])


def test_names_stay_text_on_a_narrow_dark_screen(browser, saved, make_gallery, awkward_names):
    gallery = make_gallery(10, awkward_names, names=awkward_names * 2)
    gallery.x_object[5:] = gallery.x_object[:5]
    pairs = [(name, name) for name in awkward_names]
    url = saved(collection_page(awkward_names[1], gallery, pairs, dict(pairs)))
    spelt = [name.replace("\udce9", "\\xe9") for name in awkward_names]
    with visit(browser, url, width=360, color_scheme="dark") as seen:
        page = seen.page
        assert page.locator("h1").inner_text() == spelt[1]
        assert page.locator("#skipped td:first-child").all_inner_texts() == spelt
        assert page.locator("#about dd").all_inner_texts() == spelt
        assert page.locator(".category .chip").all_inner_texts() == [f"{name} (100%)" for name in spelt]
        assert page.locator("#duplicates td:first-child").all_text_contents() == [f"{n}\n{n}" for n in spelt]
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        page.locator(".set .tile").first.click()
        for name in spelt:
            assert page.locator("#viewer-name").inner_text() == name
            page.keyboard.press("ArrowRight")
            page.keyboard.press("ArrowRight")
    assert (seen.errors, seen.requests) == ([], [url])


def test_a_large_collection_is_sampled_but_searched_whole(browser, saved, make_gallery, monkeypatch):
    monkeypatch.setattr(module, "MAX_PICTURES", 500)
    gallery = make_gallery(4000, categories=np.arange(4000) // 2)
    gallery.x_object[3999] = gallery.x_object[2500]
    gallery.pictures[3999] = gallery.pictures[2500]._replace(name="3999.png")
    loaded = []
    gallery.pictures = [
        picture._replace(load=lambda side, load=picture.load: loaded.append(side) or load(side))
        for picture in gallery.pictures
    ]
    with visit(browser, saved(collection_page("many", gallery, [], {}))) as seen:
        page = seen.page
        loaded = [side for side in loaded if side != COMPARED_SIDE]
        assert len(loaded) <= 500
        expect(page.locator("header")).to_contain_text(f"pictures of {len(loaded)} of the 4,000 images")
        expect(page.locator("#categories")).to_contain_text("1,940 smaller categories, with 3,880 images")
        assert page.locator("#copies figcaption").all_inner_texts() == ["2500.png", "3999.png\ndistance 0"]
        tile = page.locator(".category .tile").first
        tile.click()
        assert neighbour_names(page) == nearest_names(gallery, int(tile.get_attribute("data-row")))
    assert seen.errors == []


@pytest.mark.parametrize("count", [1, 2])
def test_tiny_collections_with_a_lost_file_work_in_a_sandboxed_frame(browser, saved, make_gallery, count):
    def moved(side):
        raise FileNotFoundError

    gallery = make_gallery(count, labels=[None, None])
    gallery.pictures[0] = gallery.pictures[0]._replace(load=moved)
    inner = html.escape(collection_page("few", gallery, [], {}))
    url = saved(f'<iframe sandbox="allow-scripts" width="600" height="350" srcdoc="{inner}"></iframe>')
    with visit(browser, url) as seen:
        frame = seen.page.frame_locator("iframe")
        expect(frame.locator("header")).to_contain_text("1 image could not be read")
        expect(frame.locator("header")).to_contain_text("pictier add with their new folder")
        frame.get_by_role("button", name="Categories").click()
        frame.locator('.tile[data-row="0"]').click()
        expect(frame.locator("#viewer-image")).to_contain_text("can't be read")
        expect(frame.locator("#viewer-neighbours img")).to_have_count(count - 1)
    assert (seen.errors, seen.requests) == ([], [url])
