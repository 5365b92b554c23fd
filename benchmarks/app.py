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

_LOADED = """() => {
  const images = [...document.querySelectorAll('.sheet img')];
  return images.length > 20 && images.every(image => image.complete) && performance.now();
}"""
_SCREENS = 300


@contextmanager
def _app(collection: Path) -> Iterator[tuple[Any, str, float]]:
    """A browser, the address, and the server's seconds to start."""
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
                yield browser, server.stdout.readline().strip(), time.perf_counter() - start
            finally:
                server.kill()


def _first_screen(collection: Path) -> tuple[float, float]:
    """The server's start, and from the address to the last picture: medians of five starts."""
    runs = []
    for _ in range(5):
        with _app(collection) as (browser, address, started):
            (page := browser.new_page()).goto(address)
            runs.append((started, page.wait_for_function(_LOADED).json_value() / 1000))
    return tuple(np.median(runs, axis=0))


def _megabytes(pid: int) -> float:
    return int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1e3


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
    with _app(large) as (browser, address, _):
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


PARTS = {"app": app}
