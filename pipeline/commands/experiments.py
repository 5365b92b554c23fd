"""The commands for experiments."""

import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option, Typer

from pictier.pipeline.commands.options import ConfigDir, Overrides, RunsDir, TrackingUri
from pictier.pipeline.runtime.console import counted, print_rows, print_text, say
from pictier.pipeline.runtime.csv_text import csv_text
from pictier.stages.errors import PictierError

app = Typer()

Images = Annotated[
    Path | None,
    Option(help="A folder, archive, Parquet file or URL of images, or a table of them. Sets dataset.root."),
]
MovedImages = Annotated[Path | None, Option(help="Where the images are now, if they have moved.")]
Result = Annotated[str, Argument(metavar="ID", help="A result's MLflow run id, or its key.")]


@app.command()
def run(
    overrides: Overrides = None,
    multirun: Annotated[bool, Option("--multirun", "-m", help="Sweep over comma-separated values.")] = False,
    images: Images = None,
    config_dir: ConfigDir = None,
    print_config: Annotated[
        bool, Option("--print-config", help="Print each job's settings and stop.")
    ] = False,
) -> None:
    """Run an experiment or a sweep, and log it to MLflow."""
    import yaml

    from pictier.pipeline.config.overrides import Command

    command = Command(overrides or [], images, config_dir, multirun)
    if print_config:
        print_text(yaml.safe_dump_all([job.model_dump() for job in command.jobs()], sort_keys=False))
        return
    from pictier.pipeline.runtime.jit_warmup import precompiling

    with precompiling():
        from pictier.pipeline.experiment.launch import run_jobs

        with run_jobs(command) as done:
            from pictier.pipeline.report.sweep_report import conclude

            conclude(done)


@app.command()
def results(
    runs_dir: RunsDir = Path("runs"),
    tracking_uri: TrackingUri = None,
    summary: Annotated[bool, Option("--summary", help="Means and intervals over seeds and folds.")] = False,
    form: Annotated[
        Literal["markdown", "csv", "latex"] | None,
        Option("--format", help="Of the summary; markdown by default."),
    ] = None,
    against: Annotated[str | None, Option(help="The row to compare with, in place of flat search.")] = None,
    score: Annotated[str | None, Option(help="The score to compare; classification_f by default.")] = None,
    rows: Annotated[
        list[str] | None, Option(metavar="A,B", help="The rows to show, in order. * stands for any text.")
    ] = None,
    columns: Annotated[
        list[str] | None,
        Option(metavar="A,B", help="The scores to show, and any of n, against, difference, interval."),
    ] = None,
) -> None:
    """Print every finished result as CSV, or a summary."""
    if not summary and (form not in (None, "csv") or against or score or rows or columns):
        raise PictierError("--format, --against, --score, --rows and --columns go with --summary.")
    from pictier.pipeline.experiment.results import plain_rows, read_results
    from pictier.pipeline.tracking.store import Store

    frame = read_results(Store(runs_dir, tracking_uri, create=False))
    if summary:
        from pictier.pipeline.report.summary import summary_text

        print_text(summary_text(frame, form or "markdown", against, score, rows or (), columns or ()))
    else:
        print_text(csv_text(list(frame.columns), plain_rows(frame)))


@app.command()
def model(
    result: Result,
    folder: Annotated[Path, Argument(metavar="FOLDER", help="A new folder for the model.")],
    register: Annotated[str | None, Option(metavar="NAME", help="Also put it in MLflow's registry.")] = None,
    runs_dir: RunsDir = Path("runs"),
    tracking_uri: TrackingUri = None,
    images: MovedImages = None,
    config_dir: ConfigDir = None,
) -> None:
    """Save a two-level result's fitted model as an MLflow model."""
    from pictier.pipeline.experiment.model_export import export_model
    from pictier.pipeline.runtime.files import absolute
    from pictier.pipeline.tracking.store import Store

    store = Store(runs_dir, tracking_uri, create=False)
    uri = export_model(store, result, absolute(folder), register, images, config_dir and absolute(config_dir))
    say(f"Saved the model in {folder}{f', and registered it as {uri}' if uri else ''}.")


@app.command()
def rerun(
    result: Result,
    runs_dir: RunsDir = Path("runs"),
    tracking_uri: TrackingUri = None,
    images: MovedImages = None,
    config_dir: ConfigDir = None,
) -> None:
    """Compute a result again without the cache. Exits with 0 if its scores agree."""
    from pictier.pipeline.experiment.rerun import rerun
    from pictier.pipeline.report.rerun_text import rerun_text
    from pictier.pipeline.tracking.store import Store

    outcome = rerun(Store(runs_dir, tracking_uri, create=False), result, images, config_dir)
    print_text(rerun_text(outcome))
    if outcome.disagreeing:
        raise Exit(1)


@app.command()
def ui(
    runs_dir: RunsDir = Path("runs"),
    port: Annotated[int, Option(min=1, max=65535)] = 5000,
    browser: Annotated[bool, Option(help="Open the latest results, if this is a terminal.")] = True,
) -> None:
    """Open the runs in MLflow's UI, on loopback."""
    from pictier.pipeline.tracking.store import Store
    from pictier.pipeline.tracking.ui import serve

    serve(Store(runs_dir, create=False), port, browser and sys.stderr.isatty())


@app.command()
def vectors(
    output: Annotated[
        Path, Argument(metavar="FILE", help="An .npz with `paths` and `vectors`, or a .parquet file.")
    ],
    overrides: Overrides = None,
    images: Images = None,
    config_dir: ConfigDir = None,
) -> None:
    """Save the category level's vectors in the form that `precomputed` reads."""
    from pictier.pipeline.config.overrides import Command
    from pictier.pipeline.experiment.vector_export import export_vectors

    count = export_vectors(Command(overrides or [], images, config_dir).settings(), output)
    say(f"Saved {counted(count, 'vector')} to {output}")


@app.command()
def cache(
    runs_dir: RunsDir = Path("runs"),
    prune: Annotated[
        bool, Option("--prune", help="Delete entries. No result or collection is lost.")
    ] = False,
    unused_days: Annotated[float, Option(min=0, help="Prune only what has not been used for this long.")] = 0,
) -> None:
    """Show the size of the experiments' cache and the collections' cache, or prune them."""
    from pictier.pipeline.runtime.cache import Cache, experiments_cache, user_cache

    caches: list[Cache] = [experiments_cache(runs_dir), user_cache()]
    if prune:
        say(f"Freed {sum(each.prune(unused_days) for each in caches) / 1e6:,.1f} MB")
    print_rows(
        ["cache", "stage", "entries", "megabytes"],
        (
            [str(each.folder), used.stage, used.entries, round(used.size / 1e6, 1)]
            for each in caches
            for used in each.usage()
        ),
    )
