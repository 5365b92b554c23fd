"""`pictier model`: fits a logged result's model again, mostly from the cache, and saves it for MLflow."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

from pictier.pipeline.config.factories import make_rule
from pictier.pipeline.config.registry import Registry
from pictier.pipeline.experiment.methods.classification import fit_model
from pictier.pipeline.experiment.methods.trial_index import TrialIndex, cuts_of
from pictier.pipeline.experiment.rerun import data_differences, replayed
from pictier.pipeline.experiment.results import Row, find_two_level_result, row_of
from pictier.pipeline.experiment.session import Session
from pictier.pipeline.experiment.trial import Trial
from pictier.pipeline.model.index_settings import IndexSettings, check_storable
from pictier.pipeline.model.levels import Levels
from pictier.pipeline.model.mlflow_model import save_model
from pictier.pipeline.model.saved_model import ImageClassifier
from pictier.pipeline.runtime.console import counted, say
from pictier.pipeline.runtime.csv_text import unescape_cell
from pictier.pipeline.tracking.store import Store
from pictier.stages.errors import PictierError


def export_model(
    store: Store, name: str, folder: Path, register: str | None, images: Path | None, config_dir: Path | None
) -> str | None:
    """`name` is a run id or a key. Returns the model's URI in the registry, if it is to be there."""
    if not folder.parent.is_dir() or (folder.exists() and (not folder.is_dir() or any(folder.iterdir()))):
        raise PictierError(f"{folder} must be a new or empty folder, inside one that exists.")
    logged = find_two_level_result(store, name)
    row = row_of(logged)
    with replayed(store, logged, images, config_dir, store.runs_dir) as (settings, listings):
        check_storable(settings, Registry(config_dir))
        trial = Trial(settings, row.get("fold", 0), Session(settings, listings, command=None))
        (levels := Levels(trial.category, trial.object)).check_storable()
        if not trial.data.classes:
            raise PictierError("The result's images have no labels. To search them, use pictier build --run.")
        if differences := list(data_differences(store, logged, trial)):
            raise PictierError(
                f"The images have changed since the result was computed: {'; '.join(differences)}."
            )

        built, (cut,) = TrialIndex(trial), cuts_of(trial)
        index = built.index.with_tiers(built.tiers(radius := built.radius(cut)), built.metric)
        fitted = fit_model(trial, index, built.rows)
        if len(trial.split.test) and trial.task == "classification":
            codes = fitted.predict_codes(built.test_images).labels
            _compare_with_logged(store, row, trial, [[*trial.data.classes, ""][code] for code in codes])
        stored = IndexSettings.of(
            trial.settings, make_rule(trial.settings, radius), index.blend_weight(len(built.rows))
        )
        model = ImageClassifier.of(fitted, trial.data.classes, levels, trial.images.loading)
        save_model(model, stored, folder, {"result": row["name"], "key": row["key"], "run_id": row["run_id"]})
    return None if register is None else store.register_model(register, row["run_id"], folder)


def _compare_with_logged(store: Store, row: Row, trial: Trial, answers: Sequence[str]) -> None:
    """They differ only if pictier, a library or the machine computes otherwise by now."""
    text = store.read_artifact(row["run_id"], "predictions.csv").decode("utf-8", "surrogateescape")
    lines = csv.DictReader(io.StringIO(text, newline=""))
    logged = {unescape_cell(line["path"]): unescape_cell(line["predicted"]) for line in lines}
    pairs = zip(trial.data.names(trial.queries), answers, strict=True)
    if count := sum(logged.get(name) != answer for name, answer in pairs):
        say(
            f"The model differs from the result on {count:,} of {counted(len(answers), 'test image')}. "
            f"pictier rerun {row['run_id']} says what has changed."
        )
