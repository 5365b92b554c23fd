"""The commands for experiments."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import click
from click import argument, option

from pictier.pipeline.commands import options
from pictier.pipeline.runtime.console import counted, print_rows, print_text, say
from pictier.pipeline.runtime.csv_text import csv_text
from pictier.stages.errors import PictierError

group = click.Group()

_images = option(
    "--images",
    type=options.PATH,
    help="A folder, archive, Parquet file or URL of images, or a table of them. Sets dataset.root.",
)
_moved_images = option("--images", type=options.PATH, help="Where the images are now, if they have moved.")
_result = argument("result", metavar="ID", help="A result's MLflow run id, or its key.")


@group.command()
@options.overrides
@option("--multirun", "-m", is_flag=True, help="Run one job for each combination of comma-separated values.")
@_images
@options.config_dir
@option("--print-config", is_flag=True, help="Print each job's settings and stop.")
def run(
    overrides: Sequence[str], multirun: bool, images: Path | None, config_dir: Path | None, print_config: bool
) -> None:
    """Run an experiment or a sweep, and log its results to MLflow."""
    import yaml

    from pictier.pipeline.config.overrides import Command

    command = Command(list(overrides), images, config_dir, multirun)
    if print_config:
        print_text(yaml.safe_dump_all([job.model_dump() for job in command.jobs()], sort_keys=False))
        return
    from pictier.pipeline.runtime.jit_warmup import precompiling

    with precompiling():
        from pictier.pipeline.experiment.launch import run_jobs

        with run_jobs(command) as done:
            from pictier.pipeline.report.sweep_report import conclude

            conclude(done)


@group.command()
@options.runs_dir
@options.tracking_uri
@option(
    "--summary",
    is_flag=True,
    help="Print each setting's mean scores and confidence intervals over seeds and folds.",
)
@option(
    "--format",
    "form",
    type=click.Choice(["markdown", "csv", "latex"]),
    help="The format of the summary. The default is markdown.",
)
@option("--against", help="The name of the summary's row to compare the others with, instead of flat search.")
@option(
    "--score",
    help="The score that the summary compares. The default is classification_f, or map for retrieval and "
    "ari for clustering.",
)
@option(
    "--rows",
    metavar="A,B",
    multiple=True,
    help="The names of the summary's rows to show, in order. * matches any text.",
)
@option(
    "--columns",
    metavar="A,B",
    multiple=True,
    help="The summary's columns: names of scores, and any of n, against, difference and interval.",
)
def results(
    runs_dir: Path,
    tracking_uri: str | None,
    summary: bool,
    form: Literal["markdown", "csv", "latex"] | None,
    against: str | None,
    score: str | None,
    rows: Sequence[str],
    columns: Sequence[str],
) -> None:
    """Print every finished result as CSV, or a summary."""
    if not summary and (form not in (None, "csv") or against or score or rows or columns):
        raise PictierError(
            "--format, --against, --score, --rows and --columns can only be used with --summary."
        )
    from pictier.pipeline.experiment.results import plain_rows, read_results

    frame = read_results(runs_dir, tracking_uri)
    if summary:
        from pictier.pipeline.report.summary import summary_text

        print_text(summary_text(frame, form or "markdown", against, score, rows, columns))
    else:
        print_text(csv_text(list(frame.columns), plain_rows(frame)))


@group.command()
@_result
@argument("folder", metavar="FOLDER", type=options.PATH, help="A new folder for the model.")
@option("--register", metavar="NAME", help="Also add the model to MLflow's model registry under this name.")
@options.runs_dir
@options.tracking_uri
@_moved_images
@options.config_dir
def model(
    result: str,
    folder: Path,
    register: str | None,
    runs_dir: Path,
    tracking_uri: str | None,
    images: Path | None,
    config_dir: Path | None,
) -> None:
    """Save a two-level result's fitted model as an MLflow model."""
    from pictier.pipeline.commands.python_api import save_model

    uri = save_model(
        result,
        folder,
        register=register,
        runs_dir=runs_dir,
        tracking_uri=tracking_uri,
        images=images,
        config_dir=config_dir,
    )
    say(f"Saved the model in {folder}{f', and registered it as {uri}' if uri else ''}.")


@group.command()
@_result
@options.runs_dir
@options.tracking_uri
@_moved_images
@options.config_dir
def rerun(
    result: str, runs_dir: Path, tracking_uri: str | None, images: Path | None, config_dir: Path | None
) -> None:
    """Check that a result repeats, by computing it without the cache.

    The exit status is 0 if the scores agree with the logged ones.
    """
    from pictier.pipeline.experiment.rerun import rerun
    from pictier.pipeline.report.rerun_text import rerun_text
    from pictier.pipeline.tracking.store import Store

    outcome = rerun(Store(runs_dir, tracking_uri, create=False), result, images, config_dir)
    print_text(rerun_text(outcome))
    if outcome.disagreeing:
        sys.exit(1)


@group.command()
@options.runs_dir
@option("--port", type=click.IntRange(1, 65535), default=5000, help="The port on 127.0.0.1.")
@option(
    "--browser/--no-browser",
    default=True,
    help="Open the latest results in a browser, if run from a terminal.",
)
def ui(runs_dir: Path, port: int, browser: bool) -> None:
    """Start MLflow's UI on this machine, to compare the results."""
    from pictier.pipeline.tracking.store import Store
    from pictier.pipeline.tracking.ui import serve

    serve(Store(runs_dir, create=False), port, browser and sys.stderr.isatty())


@group.command()
@argument(
    "output",
    metavar="FILE",
    type=options.PATH,
    help="The file to write: an .npz with the arrays `paths` and `vectors`, or a .parquet file.",
)
@options.overrides
@_images
@options.config_dir
def vectors(output: Path, overrides: Sequence[str], images: Path | None, config_dir: Path | None) -> None:
    """Compute a vector for every image, and save them to a file.

    Choose the descriptor with descriptor@category=NAME. The descriptor `precomputed` can read the file.
    """
    from pictier.pipeline.config.overrides import Command
    from pictier.pipeline.experiment.vector_export import export_vectors

    count = export_vectors(Command(list(overrides), images, config_dir).settings(), output)
    say(f"Saved {counted(count, 'vector')} to {output}")


@group.command()
@options.runs_dir
@option("--prune", is_flag=True, help="Delete cached files. This never loses a result or a collection.")
@option(
    "--unused-days",
    type=click.FloatRange(0),
    default=0,
    help="With --prune, delete only what has not been used for this many days.",
)
def cache(runs_dir: Path, prune: bool, unused_days: float) -> None:
    """Show the size of the caches, or empty them."""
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
