"""MLflow's own UI, in headless Chromium. Screenshots go to the test's temporary folder."""

import json
from pathlib import Path
from urllib.parse import quote

from browser import chromium, visit
from running import PICTIER
from servers import free_port, serving

from pictier.pipeline import Collection
from pictier.pipeline.tracking.records import RunRecord

STAGE_ARTIFACTS = {
    "extract": "skipped.csv",
    "codebook": "codebook.npz",
    "semantic_map": "word_map.csv",
    "index": "categories.csv",
    "evaluate": "scores.csv",
}


def test_it_compares_runs_and_shows_every_stages_artifacts_and_both_reports(runs, photos, tmp_path):
    with chromium() as browser:
        runs.run("experiment=smoke", "index.radii=[2,3,4]", "object.words=40", "evaluate.controls=false")
        Collection.build(photos, "saved").report("gallery.html")
        store, compared = runs.store(), [row["run_id"] for row in runs.results() if row["radius"]]
        experiment = store.experiments[0].experiment_id
        gallery = RunRecord(
            "note", "a", "gallery", artifacts=lambda: {"report.html": Path("gallery.html").read_bytes()}
        )
        reports = {"collection": store.publish(experiment, gallery), "sweep": runs.logged("report")[0]}

        port = free_port()
        with (
            serving([PICTIER, "ui", "--port", port], port) as server,
            visit(browser, "about:blank", 1500) as seen,
        ):
            page = seen.page
            page.route(lambda url: url.startswith("http") and not url.startswith(server), lambda r: r.abort())

            def show(name, route, *texts):
                page.goto(f"{server}/#/{route}")
                for text in texts:
                    page.get_by_text(text).first.wait_for()
                page.screenshot(path=tmp_path / f"{name}.png")

            show(
                "runs",
                f"experiments/{experiment}/runs?workflowType=machine_learning",
                "GB 5-20 r=3",
                "stages",
            )
            pair = f"runs={quote(json.dumps(compared))}&experiments={quote(json.dumps([experiment]))}"
            show("compare", f"compare-runs?{pair}", "Comparing 3 Runs", "harmonic_f")
            for stage, artifact in STAGE_ARTIFACTS.items():
                run = runs.logged("stage", stage=stage)[0].info
                show(stage, f"experiments/{experiment}/runs/{run.run_id}/artifacts", run.run_name, artifact)

            for kind, run in reports.items():
                page.goto("about:blank")
                page.goto(f"{server}/#/experiments/{experiment}/runs/{run.info.run_id}/artifacts/report.html")
                frame = page.frame_locator("iframe")
                frame.locator(".kind", has_text=kind).wait_for()
                if kind == "collection":
                    frame.get_by_role("button", name="Categories", exact=True).click()
                    frame.locator("main .tile").first.click()
                page.screenshot(path=tmp_path / f"{kind}.png")
                inside = frame.locator("body")
                assert inside.evaluate("() => performance.getEntriesByType('resource').length") == 0
                assert inside.evaluate("() => [...document.images].every(i => !i.complete || i.naturalWidth)")

    assert [url for url in seen.requests if url.startswith("http") and not url.startswith(server)] == []
    # MLflow's page asks its server for features that are switched off, and logs each refusal.
    assert [error for error in seen.errors if "the server responded with a status" not in error] == []
