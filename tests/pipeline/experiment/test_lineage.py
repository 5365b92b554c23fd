"""What MLflow holds of a sweep, beside its scores."""

import json
import re
import subprocess
from collections import Counter

from mlflow import MlflowClient
from running import QUICK

from pictier.pipeline.tracking.records import NOTE_TAG


def links(run):
    lines = re.findall(r"^- \*\*(.+):\*\* (.*)", run.data.tags[NOTE_TAG], re.M)
    return {title: re.findall(r"/runs/(\w+)/", text) for title, text in lines}


def test_each_result_links_to_the_stages_of_its_own_seed(runs, photos):
    sweep = ["descriptor@object=vlad,edge_vlad", "object.sampling=edges", "object.words=2", "object.pca=null"]
    runs.run("-m", "--images", photos, *sweep, "lsa.category.k=null,3", "lsa.n=8", "repeats=2", *QUICK)
    stages = {run.info.run_id: run for run in runs.logged("stage")}
    assert max(Counter(run.info.run_name for run in stages.values()).values()) == 1
    assert len({json.dumps(run.data.params, sort_keys=True) for run in stages.values()}) == len(stages)
    results = runs.logged("result", method="two_level")
    assert len(results) == 8
    for run in results:
        own, found = run.data.params, links(run)
        assert found.pop("Report") == [runs.logged("report")[0].info.run_id]
        subjects = {
            title: [stages[each].data.params["subject"] for each in ids] for title, ids in found.items()
        }
        assert subjects == {
            "Extract": ["gist", own["object"]],
            "Codebook": [f"{own['object']} codebook"],
            "Semantic map": ["gist 3-8"] * (own["lsa_k"] == "3"),
            "Index": [own["combination"]],
            "Evaluate": [own["combination"]],
        }
        seeds = [stages[each].data.params.get("seed") for ids in found.values() for each in ids]
        assert seeds[0] is None and set(seeds[1:]) == {own["seed"]}
    assert all(
        {"lsa_k", "radius"} <= run.data.metrics.keys() & run.data.params.keys()
        for run in runs.logged("result")
    )
    assert {row["lsa_k"] for row in runs.results()} == {"", "3"}
    page = next(runs.folder.glob("reports/*/report.html")).read_text()
    assert 'id="edges"' in page and "<figcaption>bricks/" in page and "Orange keypoints" in page


def test_a_later_report_takes_the_link_and_peoples_notes_stay(runs, photos):
    runs.run("--images", photos, *QUICK)
    (before,) = runs.logged("result", method="two_level")
    edited = f"Mine.\n\n{before.data.tags[NOTE_TAG]}\n\nMore."
    MlflowClient(runs.store().uri).set_tag(before.info.run_id, NOTE_TAG, edited)
    runs.run("--images", photos, *QUICK, "index.radii=[1.5,2]")
    (after,) = runs.logged("result", radius="1.5")
    assert links(after) == links(before) | {"Report": [runs.logged("report")[1].info.run_id]}
    assert re.fullmatch(r"Mine\.\n\n(- .*\n){6}\nMore\.", after.data.tags[NOTE_TAG])


def test_the_data_set_the_command_and_the_commit_are_logged(runs, photos, no_report):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "Start"], check=True)
    runs.run("--images", "photos", *QUICK)
    (run,) = runs.logged("result", method="two_level")
    (dataset,) = (each.dataset for each in run.inputs.dataset_inputs)
    assert (dataset.digest, json.loads(dataset.source)) == (run.data.params["data"][:8], {"uri": str(photos)})
    assert run.data.tags["pictier.command"].startswith("pictier run --images=photos 'index.radii=[1.5]' ")
    assert (
        run.data.tags["mlflow.source.git.commit"]
        == subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    )
