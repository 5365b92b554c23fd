"""`pictier run` and `pictier model`, for Python."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from pictier.pipeline.config.overrides import Command, composed, is_sweep
from pictier.pipeline.config.python_overrides import Overrides, override_list, relative_to_working_folder
from pictier.pipeline.datasets.tables.data_frames import FILE_NAME, is_frame, save_frame
from pictier.pipeline.runtime.console import activity
from pictier.pipeline.runtime.environment import without_telemetry
from pictier.pipeline.runtime.files import absolute

if TYPE_CHECKING:
    import pandas as pd

    from pictier.pipeline.report.results_frame import Results


def run_experiment(
    overrides: Overrides = (),
    *,
    images: str | Path | pd.DataFrame | None = None,
    config_dir: str | Path | None = None,
) -> Results:
    """Fit and score settings on a data set, as `pictier run` does.

    The results are also logged to MLflow, and a report is written under `runs/reports`. Work that an earlier
    call has done is reused, so an interrupted call can be made again.

    Parameters
    ----------
    overrides : dict or list of str, optional
        The settings that differ from the defaults, such as `{"index.k": 3}` or `["index.k=3"]`. Every
        combination of swept values is run. To sweep a setting, give a list, as in `{"index.k": [1, 5]}`, or
        commas, as in `["index.k=1,5"]`. A setting whose value is itself a list, such as `evaluate.methods`,
        is swept by a list of lists.
    images : str, Path or pandas.DataFrame, optional
        A folder, an archive, a table or a URL. A DataFrame needs a column of paths, and may have the columns
        `label`, `split` and `group`. Its relative paths start at the working folder, and a copy of it is kept
        under `runs/tables`, so that the results can be reproduced. The default is the data set that the
        overrides name, or else scikit-learn's digits.
    config_dir : str or Path, optional
        The folder of any descriptors, rules or other parts of your own.

    Returns
    -------
    Results
        A DataFrame with a row for each method, setting, seed and fold, and the columns of `pictier results`.

    Raises
    ------
    PictierError
        If a setting is unknown or invalid, or the images can't be used.

    Examples
    --------
    >>> settings = {"index.rule": "graph", "index.k": [1, 5], "evaluate.methods": ["two_level"]}
    >>> results = pictier.run_experiment(settings, images="photos")
    >>> results[["method", "k"]]
          method    k
    0  two_level  1.0
    1  two_level  5.0
    """
    overrides = override_list(overrides, can_sweep=True)
    if is_frame(images):
        overrides = [relative_to_working_folder(), *overrides]
        first_job = Command(overrides, FILE_NAME, config_dir, is_sweep(overrides)).job_overrides()[0]
        images = save_frame(images, absolute(composed(first_job).runs_dir) / "tables")
    command = Command(overrides, images, config_dir, is_sweep(overrides))
    with without_telemetry(), activity("Running the experiment"):
        # Imported inside the block, as importing MLflow and our tracking changes the environment.
        from pictier.pipeline.experiment.launch import run_jobs
        from pictier.pipeline.experiment.results import frame_of
        from pictier.pipeline.report.results_frame import Results
        from pictier.pipeline.report.sweep_report import write_reports

        with run_jobs(command) as done, activity("Writing the report"):
            write_reports(done)
        return Results(frame_of(done.session.with_run_ids(row for _, rows in done.jobs for row in rows)))


def save_model(
    result: str,
    folder: str | Path,
    *,
    register: str | None = None,
    runs_dir: str | Path = "runs",
    tracking_uri: str | None = None,
    images: str | Path | None = None,
    config_dir: str | Path | None = None,
) -> str | None:
    """Save the fitted model of a two-level result as an MLflow model, as `pictier model` does.

    The model is fitted again, mostly from the cache, so the result's images must still be at hand.

    Parameters
    ----------
    result : str
        The result's `key` or its `run_id`. The first few characters are enough.
    folder : str or Path
        A new or empty folder for the model, which `load_model` reads.
    register : str, optional
        A name under which the model is also added to MLflow's registry.
    runs_dir : str or Path
        The folder of the MLflow store that holds the result, and of the cache.
    tracking_uri : str, optional
        Another MLflow store that holds the result.
    images : str or Path, optional
        Where the result's images are now, if they have moved.
    config_dir : str or Path, optional
        Where any parts of your own are now, if they have moved.

    Returns
    -------
    str or None
        The model's URI in the registry, or None if it was not to be registered.

    Raises
    ------
    PictierError
        If there is no such result, its images have changed or have no labels, or the folder is in use.

    Examples
    --------
    >>> settings = {"index.rule": "graph", "evaluate.methods": ["two_level"]}
    >>> results = pictier.run_experiment(settings, images="photos")
    >>> pictier.save_model(results.key[0], "saved", register="patterns")
    'models:/patterns/1'
    """
    with without_telemetry(), activity("Saving the model"):
        from pictier.pipeline.experiment.model_export import export_model
        from pictier.pipeline.tracking.store import Store

        store = Store(Path(runs_dir), tracking_uri, create=False)
        moved = (absolute(path) if path else None for path in (images, config_dir))
        return export_model(store, result, absolute(folder), register, *moved)
