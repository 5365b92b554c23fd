"""Whether a saved model and `build --run` give a result's own answers, on classes that are hard to tell."""

import json
import shutil
import subprocess
import sys
from collections.abc import Iterator
from io import BytesIO
from itertools import product
from pathlib import Path

import pandas as pd
from sklearn.metrics import adjusted_rand_score

from benchmarks.commands import emptied
from benchmarks.harness import DATA, Row
from pictier.pipeline import Collection, run_experiment
from pictier.pipeline.experiment.model_export import export_model
from pictier.pipeline.tracking.store import Store

_CLASSES_A_DOMAIN = 8
DESCRIPTORS = {
    "GG": [],
    "GB with LSA": ["descriptor@object=bag", "lsa.k=25"],
    "Fisher": ["descriptor@category=fisher", "descriptor@object=fisher"],
    "edge-VLAD": ["descriptor@category=edge_vlad", "descriptor@object=edge_vlad"],
    "DINOv2": ["descriptor@category=dinov2", "descriptor@object=dinov2"],
}
RULES = {"radius": ["index.quantiles=[0.9]"], "graph": ["index.rule=graph"]}
CLASSIFIERS = ("vote", "discriminant")

_IN_A_NEW_PROCESS = """
import json, sys, mlflow.pyfunc, pandas as pd
from pathlib import Path
from pictier.pipeline import load_model
folders, paths = json.load(sys.stdin)
table = pd.DataFrame({"image": [Path(path).read_bytes() for path in paths]})
served = lambda folder: mlflow.pyfunc.load_model(folder).predict(table).label.tolist()
json.dump([[load_model(folder).predict(paths).tolist(), served(folder)] for folder in folders], sys.stdout)
"""


def _table(store: Store, run_id: str, name: str) -> pd.DataFrame:
    return pd.read_csv(BytesIO(store.read_artifact(run_id, name)), dtype=str)


def _photos(root: Path) -> Path:
    """The largest fine classes of each domain."""
    for domain in filter(Path.is_dir, sorted((DATA / "five_domains").iterdir())):
        classes = sorted(domain.iterdir(), key=lambda folder: (-len(list(folder.iterdir())), folder))
        for folder in classes[:_CLASSES_A_DOMAIN]:
            (copy := root / "photos" / folder.name).mkdir(parents=True)
            for path in sorted(folder.iterdir())[:15]:
                shutil.copy(path, copy)
    return root / "photos"


def saved_models() -> Iterator[Row]:
    photos = _photos(root := emptied("saved models"))
    common = [f"runs_dir={root / 'runs'}", "evaluate.methods=[two_level]"]
    results = {}
    for number, (descriptor, rule, classifier) in enumerate(product(DESCRIPTORS, RULES, CLASSIFIERS)):
        overrides = [*common, *DESCRIPTORS[descriptor], *RULES[rule], f"classifier={classifier}"]
        (run_id,), store = run_experiment(overrides, images=photos).run_id, Store(root / "runs")
        logged = _table(store, run_id, "predictions.csv")
        tests = [str(photos / name) for name in logged.path]
        export_model(store, run_id, folder := root / f"model {number}", None, None, None)

        indexed = [run for run in store.runs_of_kind("stage") if run.data.params["stage"] == "index"][-1]
        categories = _table(store, indexed.info.run_id, "categories.csv")
        copies = [
            root / "training" / Path(name).parent / f"copy {Path(name).name}" for name in categories.path
        ]
        for name, copy in zip(categories.path, copies, strict=True):
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(photos / name, copy)
        built = Collection.build(
            root / "training", root / f"saved {number}", run=run_id, runs_dir=root / "runs"
        )
        found = {member.path: member.category for member in built.groups()}
        ari = adjusted_rand_score(categories.iloc[:, 1], [found[str(copy)] for copy in copies])
        labels = [prediction.label for prediction in built.classify(tests)]
        results[str(folder)] = f"{descriptor}, {rule}, {classifier}", logged, ari, labels

    for folder in (root / "runs", root / "training"):
        shutil.rmtree(folder)
    for name in categories.path:
        (photos / name).unlink()
    request = json.dumps([list(results), tests]).encode()
    answers = json.loads(subprocess.check_output([sys.executable, "-c", _IN_A_NEW_PROCESS], input=request))
    for (name, logged, ari, labels), loaded in zip(results.values(), answers, strict=True):
        same = [int((logged.predicted == each).sum()) for each in (*loaded, labels)]
        yield Row(
            f"{name}, accuracy {(logged.predicted == logged.label).mean():.2f}",
            f"{len(logged)} logged answers",
            "load_model {}, pyfunc {}, build --run {}".format(*same) + f"; categories' ARI {ari:.4f}",
            "all",
            ari == 1 and set(same) == {len(logged)},
        )


PARTS = {"saved_models": saved_models}
