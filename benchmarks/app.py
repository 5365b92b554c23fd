"""`pictier open` in Chromium: the first screen, and memory while scrolling."""

import re
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.cleaning import gist_collection, unlike_photos
from benchmarks.commands import PICTIER
from benchmarks.harness import Row
from benchmarks.large_collections import grown

_LOADED = """() => {
  const images = [...document.querySelectorAll('.sheet img')];
  return images.length > 20 && images.every(image => image.complete) && performance.now();
}"""
_SCREENS = 300


@contextmanager
def _app(collection: Path) -> Iterator[tuple[Any, str, int, float]]:
    """A browser, the address, the server's process id, and its seconds to start."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser, start = (
            playwright.chromium.launch(executable_path=shutil.which("chromium")),
            time.perf_counter(),
        )
        with subprocess.Popen(
            [PICTIER, "open", collection, "--no-browser"], stdout=subprocess.PIPE, text=True
        ) as server:
            try:
                yield browser, server.stdout.readline().strip(), server.pid, time.perf_counter() - start
            finally:
                server.kill()


def _first_screen(collection: Path) -> tuple[float, float]:
    """The server's start, and from the address to the last picture: medians of five starts."""
    runs = []
    for _ in range(5):
        with _app(collection) as (browser, address, _, started):
            (page := browser.new_page()).goto(address)
            runs.append((started, page.wait_for_function(_LOADED).json_value() / 1000))
    return tuple(np.median(runs, axis=0))


def _megabytes(pid: int, kind: str = "VmRSS") -> float:
    return int(re.findall(rf"{kind}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1e3


def app() -> Iterator[Row]:
    small, large = (gist_collection(unlike_photos(count)).path for count in (700, 70_000))
    few, many = _first_screen(small), _first_screen(large)
    for work, a, b in [
        ("The first screen", few[1], many[1]),
        ("The same, from the command", sum(few), sum(many)),
    ]:
        yield Row(
            f"{work}, 70,000 images",
            f"700: {a:.2f} s",
            f"{b / a:.2f}x the time: {b:.2f} s",
            "at most 2x",
            b <= 2 * a,
        )
    with _app(large) as (browser, address, *_):
        (page := browser.new_page()).goto(address)
        session, system, samples = page.context.new_cdp_session(page), browser.new_browser_cdp_session(), []
        for screen in range(1, _SCREENS + 1):
            page.get_by_role("listbox").evaluate(
                f"box => box.scrollTop = box.scrollHeight * {screen / _SCREENS}"
            )
            page.wait_for_function(_LOADED)
            if screen % (_SCREENS // 3) == 0:
                session.send("HeapProfiler.collectGarbage")
                processes = system.send("SystemInfo.getProcessInfo")["processInfo"]
                resident = max(_megabytes(own["id"]) for own in processes if own["type"] == "renderer")
                heap, nodes = (
                    session.send("Runtime.getHeapUsage")["usedSize"],
                    session.send("Memory.getDOMCounters")["nodes"],
                )
                samples.append(f"{heap / 1e6:.1f} MB of heap, {nodes:,} nodes, {resident:.0f} MB resident")
    yield Row(
        "The page after 100, 200 and 300 screens, from top to bottom", "", "; ".join(samples), "bounded"
    )


def app_million() -> Iterator[Row]:
    with _app(grown("the defaults", 1_000_000)) as (browser, address, pid, started):
        (page := browser.new_page()).set_default_timeout(600_000)
        page.goto(address)
        steps = {
            "the first screen": lambda: None,
            "a name": lambda: page.get_by_role("searchbox").press_sequentially("0077\n"),
            "a label": lambda: (
                page.locator("#image-0 .tick").click(),
                page.keyboard.type("lmine\n"),
                page.get_by_text("Labelled").wait_for(),
            ),
            "a category": lambda: (
                page.goto(f"{address}#category=0"),
                page.get_by_role("button", name="Named").wait_for(state="detached"),
            ),
            "the map": lambda: page.get_by_role("button", name="Map").click(),
        }
        for name, step in steps.items():
            start = time.perf_counter()
            step()
            page.locator(".screen[aria-busy=false]").wait_for()
            measured = (
                f"{time.perf_counter() - start:.1f} s; at most {_megabytes(pid, 'VmHWM') / 1e3:.2f} GB so far"
            )
            yield Row(f"The server on 1,000,000 rows: {name}", f"It starts in {started:.1f} s", measured)


PARTS = {part.__name__: part for part in (app, app_million)}
