"""MLflow's own UI, in headless Chromium. Screenshots go to the test's temporary folder."""

import json
import re
import socket
import time
from pathlib import Path
from urllib.parse import quote

from browser import chromium, visit
from running import PICTIER
from servers import free_port, serving

from pictier.pipeline import Collection
from pictier.pipeline.tracking.records import RunRecord

STAGE_ARTIFACTS = {
    "Extract": "skipped.csv",
    "Codebook": "codebook.npz",
    "Semantic map": "word_map.csv",
    "Index": "categories.csv",
    "Evaluate": "scores.csv",
}


def printed(log, pattern):
    for _ in range(300):
        if found := re.search(pattern, log.read_text()):
            return found[0]
        time.sleep(0.1)
    raise AssertionError(log.read_text())


def stops_listening(port):
    for _ in range(300):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)):
                return True
        time.sleep(0.1)
    return False


def test_clicks_lead_from_the_best_result_to_each_stage_and_the_report(runs, photos, tmp_path):
    with chromium() as browser:
        # The category level always has LSA and a codebook, so whichever result is best has all five stages.
        sweep = ["descriptor@category=bag", "category.words=40", "lsa.category.k=5", "lsa.n=20", "repeats=2"]
        runs.run("dataset.subset=120", *sweep, "index.quantiles=[0.5,0.9]", "evaluate.controls=false")
        runs.run("dataset.subset=120", "index.radii=[0.001]", "evaluate.methods=[two_level]")
        rows = [row for row in runs.results() if row["method"] == "two_level"]
        best = max(rows, key=lambda row: float(row["validation_f"]))
        Collection.build(photos, "saved").report("gallery.html")
        store = runs.store()
        experiment = store.experiments[0].experiment_id
        gallery = RunRecord(
            "note", "a", "gallery", artifacts=lambda: {"report.html": Path("gallery.html").read_bytes()}
        )
        reports = {"collection": store.publish(experiment, gallery), "sweep": runs.logged("report")[0].info}

        port, log = free_port(), tmp_path / "ui.log"
        with (
            log.open("w") as errors,
            serving([PICTIER, "ui", "--port", port], port, stderr=errors) as server,
            visit(browser, "about:blank", 1900) as seen,
        ):
            page = seen.page
            page.context.route(
                lambda url: url.startswith("http") and not url.startswith(server), lambda r: r.abort()
            )
            page.goto(printed(log, r"http://\S+"))

            def open_best_from_the_scores():
                for name in ("validation_f", "harmonic_f", "radius", "lsa_k"):
                    page.get_by_role("columnheader", name=name).first.wait_for()
                page.screenshot(path=tmp_path / "runs.png")
                page.locator(".ag-row[row-index='0'] a[href*='/runs/']").click()
                page.get_by_text(best["run_id"]).first.wait_for()

            open_best_from_the_scores()
            page.go_back()
            page.get_by_role("columnheader", name="harmonic_f").first.wait_for()
            page.reload()
            open_best_from_the_scores()
            page.get_by_role("button", name="Expand description").click()

            def followed(title):
                with page.context.expect_page() as opened:
                    page.locator("li", has_text=f"{title}:").get_by_role("link").first.click()
                return opened.value

            for title, artifact in STAGE_ARTIFACTS.items():
                with followed(title) as stage:
                    stage.get_by_text(f"seed {best['seed']} #").first.wait_for()
                    stage.get_by_text(artifact, exact=True).first.click()
                    stage.get_by_text(f"/artifacts/{artifact}").first.wait_for()
            with followed("Report") as report:
                report.frame_locator("iframe").get_by_text("Chosen on validation").first.wait_for()

            compared = quote(json.dumps([row["run_id"] for row in rows]))
            page.goto(
                f"{server}/#/compare-runs?runs={compared}&experiments={quote(json.dumps([experiment]))}"
            )
            page.get_by_role("tab", name="Scatter Plot").click()
            page.locator("#x-axis-selector").click()
            page.get_by_role("option", name="lsa_k", exact=True).first.click()
            plotted = "[...document.querySelectorAll('.js-plotly-plot')].at(-1).data.flatMap(run => run.x)"
            page.wait_for_function(f"() => {plotted}.map(Number).sort().join() === '0,5,5,5,5'")
            page.screenshot(path=tmp_path / "by-k.png")

            for kind, run in reports.items():
                page.goto("about:blank")
                page.goto(f"{server}/#/experiments/{experiment}/runs/{run.run_id}/artifacts/report.html")
                frame = page.frame_locator("iframe")
                frame.locator("nav button").first.wait_for()
                if kind == "collection":
                    frame.get_by_role("button", name="Categories", exact=True).click()
                    frame.locator("main .tile").first.click()
                page.screenshot(path=tmp_path / f"{kind}.png")
                inside = frame.locator("body")
                assert inside.evaluate("() => performance.getEntriesByType('resource').length") == 0
                assert inside.evaluate("() => [...document.images].every(i => !i.complete || i.naturalWidth)")

            assert "Traceback" not in log.read_text()
            assert page.request.get(server, headers={"Host": "elsewhere.example"}).status == 403
            # A real error still shows.
            runs.folder.rename(tmp_path / "moved")
            assert page.request.get(server).status == 500 and printed(log, "There are no runs in")

    # The command was killed, and MLflow's server has ended with it.
    assert stops_listening(port)
    assert [url for url in seen.requests if url.startswith("http") and not url.startswith(server)] == []
    # MLflow's page asks its server for features that are switched off, and logs each refusal.
    assert [
        error for error in seen.errors if not re.search("server responded with|ResizeObserver", error)
    ] == []
