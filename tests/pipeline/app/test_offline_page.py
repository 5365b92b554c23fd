"""`pictier report`: the same page, with its answers inside."""

import html
import shutil
from pathlib import Path

from app_steps import choose, open_screen, search_names, shown_paths, tile, tiles
from browser import visit
from playwright.sync_api import expect

from pictier.pipeline import Collection
from pictier.pipeline.app import offline_page


def address_of(collection):
    collection.report("page.html")
    return Path("page.html").absolute().as_uri()


def test_it_shows_what_the_app_does_and_asks_for_nothing(browser, page, untidy):
    def walk(own):
        own.set_viewport_size({"width": 1600, "height": 1100})
        expect(tiles(own)).to_have_count(len(untidy))
        seen = [shown_paths(own)]
        for name, value in [("Category", 1), ("Category", ""), ("Labels", "=photos")]:
            choose(own, name, value)
            seen.append(shown_paths(own))
        choose(own, "Folder", "train/photos (15)")
        seen += [shown_paths(own), search_names(own, "test/ 1")]
        open_screen(own, "Check")
        for kind in ("Leaks", "Wrong labels", "Blank"):
            own.get_by_role("button", name=kind).click()
            seen += [shown_paths(own), own.locator(".remark").all_inner_texts()]
        open_screen(own, "Copies")
        return [*seen, own.locator(".set .line, .set .path").all_inner_texts()]

    with visit(browser, address := address_of(untidy)) as seen:
        assert walk(seen.page) == [[text.replace(f"{Path.cwd()}/", "") for text in own] for own in walk(page)]
        assert seen.page.get_by_role("button", name="Keep this one").count() == 0
        expect(seen.page.get_by_role("button", name="Undo")).to_be_hidden()
        seen.page.locator(".set .tile").first.click()
        assert untidy.label("usable", seen.page.locator("#viewer-path").inner_text()) == 1
        seen.page.go_back()
        expect(seen.page.locator("dialog")).to_be_hidden()
    assert (seen.errors, seen.requests) == ([], [address])
    assert str(Path.cwd()) not in Path("page.html").read_text()


def test_a_large_collection_has_few_pictures_but_every_name_and_finding(browser, untidy, monkeypatch):
    monkeypatch.setattr(offline_page, "MOST_PICTURES", 16)
    for number in range(30):
        shutil.copy("data/train/photos/0.png", f"data/train/photos/twin {number}.png")
    untidy.sync()
    with visit(browser, address_of(untidy)) as seen:
        page = seen.page
        expect(page.locator("#tools")).to_contain_text(f"of the {len(untidy)} images")
        assert 8 < Path("page.html").read_text().count("data:image") <= 16
        assert search_names(page, "twin 29") == ["twin 29.png"]
        open_screen(page, "Copies")
        assert page.locator(".set .path").all_inner_texts() == [
            str(Path(row.path).relative_to(Path.cwd())) for row in untidy.copies()
        ]
    assert seen.errors == []


def test_two_images_with_a_lost_file_work_in_a_sandboxed_frame(browser, photos):
    Path("list.csv").write_text("path\nphotos/dots/000.png\nphotos/waves/001.png\n")
    collection = Collection.build("list.csv", "saved")
    (photos / "dots/000.png").unlink()
    collection.report("inner.html")
    inner = html.escape(Path("inner.html").read_text())
    Path("page.html").write_text(
        f'<iframe sandbox="allow-scripts" width="900" height="600" srcdoc="{inner}"></iframe>'
    )
    with visit(browser, Path("page.html").absolute().as_uri()) as seen:
        frame = seen.page.frame_locator("iframe")
        expect(frame.locator("#tools")).to_contain_text("1 image could not be read")
        for title in ("Map", "Picks", "Copies", "Check", "Categories", "Browse"):
            open_screen(frame, title)
        tile(frame, "000.png").click()
        expect(frame.locator("#viewer-picture")).to_contain_text("can't be read")
        expect(frame.locator("#viewer-neighbours img")).to_have_count(1)
        expect(frame.get_by_role("alert", include_hidden=True)).to_be_hidden()
    assert seen.errors == []


def test_every_folder_has_its_images_wherever_the_page_was_written(browser, untidy, monkeypatch):
    paths, page = list(untidy.table().path), Path("page.html").absolute()
    root = Path("data").absolute()
    monkeypatch.setenv("HOME", str(root / "test"))
    monkeypatch.chdir(root / "train/dots")
    untidy.report(page)
    with visit(browser, page.as_uri()) as seen:
        for folder in ("train/dots", "train", "test", "test/dots"):
            count = sum(Path(path).is_relative_to(root / folder) for path in paths)
            choose(seen.page, "Folder", f"{folder} ({count})")
            expect(seen.page.locator(".count")).to_have_text(f"{count} images")
