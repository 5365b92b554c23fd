"""The commands for collections."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import click
from click import argument, option

from pictier import pipeline
from pictier.pipeline.commands import options
from pictier.pipeline.commands.editing import say_size
from pictier.pipeline.runtime.console import counted, print_rows, print_text, say
from pictier.stages.errors import PictierError

group = click.Group()

_images = argument("images", metavar="IMAGE...", nargs=-1, required=True, help=options.IMAGES_HELP)
_labels = option(
    "--labels",
    type=options.PATH,
    help="A table of images and their labels, to use instead of the folders' names.",
)


@group.command()
@argument(
    "images", metavar="IMAGES", help="A folder, archive, Parquet file or URL of images, or a table of them."
)
@options.collection
@options.overrides
@option(
    "--model",
    metavar="NAME",
    help="Describe the images with a pretrained model: dinov2, siglip, a name on the Hugging Face Hub, or a "
    "folder.",
)
@_labels
@option("--run", help="Use the settings of an experiment's result, given by its key or MLflow run id.")
@options.runs_dir
@options.tracking_uri
@options.config_dir
@option(
    "--replace", is_flag=True, help="Rebuild an existing collection, keeping your labels and corrections."
)
def build(
    images: str,
    collection: str,
    overrides: Sequence[str],
    model: str | None,
    labels: Path | None,
    run: str | None,
    runs_dir: Path,
    tracking_uri: str | None,
    config_dir: Path | None,
    replace: bool,
) -> None:
    """Index and cluster images, and save them as a collection."""
    built = pipeline.Collection.build(
        images,
        collection,
        list(overrides),
        model=model,
        labels=labels,
        run=run,
        runs_dir=runs_dir,
        tracking_uri=tracking_uri,
        config_dir=config_dir,
        replace=replace,
    )
    say_size(built, collection)
    if not overrides and not run:
        say("For more or fewer categories, use pictier regroup with --granularity 2, or --categories N.")
    if not (model or run or any(override.startswith("descriptor@") for override in overrides)):
        say(
            "To group images by what they show, build with --model dinov2. --model siglip also lets you "
            "search by text."
        )


@group.command()
@options.collection
@_images
@_labels
@options.path_column
@options.label_column
@options.config_dir
def add(
    collection: str,
    images: Sequence[str],
    labels: Path | None,
    path_column: str | None,
    label_column: Sequence[str],
    config_dir: Path | None,
) -> None:
    """Add images to a collection without rebuilding it."""
    added = pipeline.Collection(collection, config_dir).add(
        images, labels=labels, path_column=path_column, label_column=label_column or None
    )
    say(
        f"Added {counted(added.added, 'image')} and "
        f"{counted(added.new_categories, 'category', 'categories')}; "
        f"{added.already_in:,} already in, {len(added.skipped):,} skipped."
    )
    if added.updated:
        say(f"{counted(added.updated, 'image')} got a new path or label.")


@group.command()
@options.collection
@options.config_dir
def sync(collection: str, config_dir: Path | None) -> None:
    """Update a collection with new, changed, moved and deleted files."""
    done = pipeline.Collection(collection, config_dir).sync()
    say(f"{done.new:,} new, {done.changed:,} changed, {done.moved:,} moved, {done.deleted:,} deleted.")
    for folder, count in done.away.items():
        say(
            f"Kept {counted(count, 'image')} whose folder {folder} is unavailable. Mount or restore the "
            "folder, or use pictier add if it has moved. If the images are gone for good, use pictier "
            "remove."
        )


@group.command()
@options.collection
@argument("images", metavar="PATH...", nargs=-1, required=True, help="Images, or folders of them.")
def remove(collection: str, images: Sequence[str]) -> None:
    """Remove images from a collection, without deleting their files."""
    say(f"Removed {counted(pipeline.Collection(collection).remove(images), 'image')} from {collection}.")


@group.command()
@options.collection
@options.tier
@option("--named", metavar="WORDS", default="", help="List only the files whose names contain these words.")
def groups(collection: str, tier: int | None, named: str) -> None:
    """List every image with its category."""
    members = pipeline.Collection(collection).iter_groups(tier, named=named)
    print_rows(
        ["path", "category", "name", "label"], ((*member, member.name, member.label) for member in members)
    )


@group.command()
@options.collection
@argument("images", metavar="[IMAGE]...", nargs=-1, help=options.IMAGES_HELP)
@option(
    "--text",
    metavar="WORDS",
    multiple=True,
    help="Search by a text description. The collection must be built with --model siglip or another "
    "image-text model.",
)
@option("-k", type=int, default=5, help="The number of results for each query.")
@option(
    "--rerank",
    metavar="NAME",
    default="none",
    help="Re-rank the top results by query expansion (expand) or by matching local features (match).",
)
@options.path_column
@options.config_dir
def search(
    collection: str,
    images: Sequence[str],
    text: Sequence[str],
    k: int,
    rerank: str,
    path_column: str | None,
    config_dir: Path | None,
) -> None:
    """Find the images that are most similar to a query."""
    matches = pipeline.Collection(collection, config_dir).search(
        images or None, k, text=text or None, path_column=path_column, rerank=rerank
    )
    print_rows(["query", "rank", "path", "distance", "category"], matches)


@group.command()
@options.collection
@option("-k", type=int, default=20, help="The number of nearest images to pair each image with.")
def pairs(collection: str, k: int) -> None:
    """List image pairs for 3-D reconstruction in COLMAP or hloc."""
    print_text("".join(f"{a} {b}\n" for a, b in pipeline.Collection(collection).pairs(k)))


@group.command()
@options.collection
@_images
@option(
    "--words",
    metavar="A,B,C",
    help="Choose among these class names, without labelled examples. The collection must be built with "
    "--model siglip or another image-text model.",
)
@options.path_column
@options.config_dir
def classify(
    collection: str,
    images: Sequence[str],
    words: str | None,
    path_column: str | None,
    config_dir: Path | None,
) -> None:
    """Predict the label and the category of each query image."""
    predictions = pipeline.Collection(collection, config_dir).classify(
        images, words=words, path_column=path_column
    )
    if predictions[0].label is None:
        say("No image in the collection has a label. Give some with pictier label, or use --words.")
    print_rows(["query", "label", "category", "confidence"], predictions)


@group.command()
@options.collection
@option(
    "--output", "-o", metavar="FILE.html", type=options.PATH, default="report.html", help="The file to write."
)
def report(collection: str, output: Path) -> None:
    """Write a gallery of the collection as one offline HTML file."""
    pipeline.Collection(collection).report(output)
    say(f"Wrote {output}")


@group.command("open")
@options.collection
@option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    help="The port to listen on, at 127.0.0.1. 0 chooses a free port.",
)
@option("--browser/--no-browser", default=True, help="Open the address in a browser.")
@options.config_dir
def open_app(collection: str, port: int, browser: bool, config_dir: Path | None) -> None:
    """Browse, search, label and correct a collection in the browser."""
    pipeline.Collection(collection, config_dir).open(port, browser=browser)


@group.command()
@options.collection
@argument(
    "folder",
    metavar="DIR",
    help="The folder to write to. Give a name that ends in .csv to write only a table of the images.",
)
@option(
    "--by",
    type=click.Choice(["category", "label"]),
    default="category",
    help="Whether to make a folder for each category or for each label.",
)
@option("--link", is_flag=True, help="Make symbolic links instead of copying the files.")
@options.tier
@option(
    "--without-copies",
    is_flag=True,
    help="Leave out duplicates, and write a manifest.csv with labels and splits.",
)
@option(
    "--format",
    type=click.Choice(["folders", "parquet"]),
    help="`parquet` writes Parquet files that Hugging Face's datasets.load_dataset can read. The "
    "default is `folders`, unless DIR ends in .parquet.",
)
def export(
    collection: str,
    folder: str,
    by: Literal["category", "label"],
    link: bool,
    tier: int | None,
    without_copies: bool,
    format: Literal["folders", "parquet"] | None,
) -> None:
    """Copy the images into a folder for each category or label.

    It can also write Parquet files. Your original files are not changed.
    """
    exported = pipeline.Collection(collection).export(
        folder, by=by, link=link, tier=tier, without_copies=without_copies, format=format
    )
    say(
        f"Exported {counted(exported.written, 'image')} to {folder}; {exported.already_there:,} were already "
        "there."
    )
    if exported.removed:
        say(f"Removed {counted(exported.removed, 'file')} of the earlier export.")
    if exported.missing:
        say("These files are gone or have changed:", exported.missing)
        raise PictierError(
            f"{counted(len(exported.missing), 'image')} could not be exported. "
            "Use pictier sync, or pictier add with their new folder."
        )
