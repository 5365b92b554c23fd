"""How the front end's modules are put into a page."""

import base64
import graphlib
import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from app_steps import open_screen, settle, tiles
from browser import firefox, visit
from playwright.sync_api import expect

from pictier.pipeline.app.pages import app_page

GLOBALS = "Object.getOwnPropertyNames(window).filter(name => !name.startsWith('__'))"


@pytest.fixture
def offline(untidy):
    untidy.report("page.html")
    return Path("page.html").absolute()


@pytest.mark.parametrize("stored", [None, {"images": []}], ids=["live", "offline"])
def test_every_imported_module_is_embedded_and_none_is_in_a_cycle(stored):
    import_map = re.search(r'<script type="importmap".*?>(.*?)</script>', app_page("title", stored))[1]
    imports = {
        name: re.findall(r'^import .* from "(.*)";$', base64.b64decode(url.partition(",")[2]).decode(), re.M)
        for name, url in json.loads(import_map)["imports"].items()
    }
    assert {"app/main.js"}.union(*imports.values()) == imports.keys()
    assert list(graphlib.TopologicalSorter(imports).static_order())[-1] == "app/main.js"


def test_the_page_adds_no_global_and_runs_no_script_but_its_own(browser, offline):
    Path("empty.html").write_text("<p>Nothing")
    with visit(browser, Path("empty.html").absolute().as_uri()) as seen:
        built_in = seen.page.evaluate(GLOBALS)
    added = (
        "<script>window.inline = 1</script>"
        '<script src="data:text/javascript,window.linked=1"></script>'
        '<img src="data:," onerror="window.handler = 1">'
    )
    offline.write_text(offline.read_text().replace("</body>", f"{added}</body>"))
    with visit(browser, offline.as_uri()) as seen:
        settle(seen.page)
        assert set(seen.page.evaluate(GLOBALS)) <= set(built_in)
    assert sum("Content Security Policy" in error for error in seen.errors) == 3


@pytest.mark.slow
def test_the_offline_page_works_from_a_file_in_firefox(offline):
    def run():
        with firefox() as browser, visit(browser, offline.as_uri()) as seen:
            expect(tiles(seen.page).first).to_be_visible()
            open_screen(seen.page, "Copies")
            expect(seen.page.locator(".set").first).to_contain_text("Will be exported")

    with ThreadPoolExecutor(1) as own:  # a thread drives one Playwright
        own.submit(run).result()
