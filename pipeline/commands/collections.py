"""The commands for collections."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from pictier import pipeline
from pictier.pipeline.commands.editing import say_size
from pictier.pipeline.commands.options import (
    ConfigDir,
    LabelColumn,
    Overrides,
    PathColumn,
    RunsDir,
    Saved,
    Tier,
    TrackingUri,
)
from pictier.pipeline.runtime.console import counted, print_rows, print_text, say
from pictier.stages.errors import PictierError

app = Typer()

Images = Annotated[
    list[str], Argument(metavar="IMAGE...", help="Files, folders, archives, URLs, or tables of images.")
]
Labels = Annotated[Path | None, Option(help="A table of images and labels, in place of folder names.")]


@app.command()
def build(
    images: Annotated[
        str,
        Argument(
            metavar="IMAGES", help="A folder, archive, Parquet file or URL of images, or a table of them."
        ),
    ],
    collection: Saved,
    overrides: Overrides = None,
    model: Annotated[
        str | None, Option(metavar="NAME", help="A pretrained model: dinov2, siglip, a hub name or a folder.")
    ] = None,
    labels: Labels = None,
    run: Annotated[str | None, Option(help="Take the settings of this MLflow run id or result key.")] = None,
    runs_dir: RunsDir = Path("runs"),
    tracking_uri: TrackingUri = None,
    config_dir: ConfigDir = None,
    replace: Annotated[bool, Option("--replace", help="Replace the collection that is there.")] = False,
) -> None:
    """Describe and group a folder of images, and save the index."""
    built = pipeline.Collection.build(
        images,
        collection,
        overrides or [],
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
        say("For finer or coarser ones, use pictier regroup with --granularity 2, or --categories N.")
    if not (model or run or any(override.startswith("descriptor@") for override in overrides or [])):
        say(
            "For categories by meaning, not looks, add --model dinov2; --model siglip also searches by words."
        )


@app.command()
def add(
    collection: Saved,
    images: Images,
    labels: Labels = None,
    path_column: PathColumn = None,
    label_column: LabelColumn = None,
    config_dir: ConfigDir = None,
) -> None:
    """Insert images, without a rebuild."""
    added = pipeline.Collection(collection, config_dir).add(
        images, labels=labels, path_column=path_column, label_column=label_column
    )
    say(
        f"Added {counted(added.added, 'image')} and "
        f"{counted(added.new_categories, 'category', 'categories')}; "
        f"{added.already_in:,} already in, {len(added.skipped):,} skipped."
    )
    if added.updated:
        say(f"{counted(added.updated, 'image')} got a new path or label.")


@app.command()
def sync(collection: Saved, config_dir: ConfigDir = None) -> None:
    """Follow new, changed, moved and deleted files."""
    done = pipeline.Collection(collection, config_dir).sync()
    say(f"{done.new:,} new, {done.changed:,} changed, {done.moved:,} moved, {done.deleted:,} deleted.")
    for folder, count in done.away.items():
        say(
            f"Kept {counted(count, 'image')} out of reach in {folder}. Mount or restore it, "
            "add its new place, or use pictier remove if they are gone for good."
        )


@app.command()
def remove(
    collection: Saved,
    images: Annotated[list[str], Argument(metavar="PATH...", help="Images, or folders of them.")],
) -> None:
    """Take images out of a collection. Their files stay."""
    say(f"Removed {counted(pipeline.Collection(collection).remove(images), 'image')} from {collection}.")


@app.command()
def groups(
    collection: Saved,
    tier: Tier = None,
    named: Annotated[str, Option(metavar="WORDS", help="Only the files with these in their name.")] = "",
) -> None:
    """List every image with its category."""
    members = pipeline.Collection(collection).iter_groups(tier, named=named)
    print_rows(
        ["path", "category", "name", "label"], ((*member, member.name, member.label) for member in members)
    )


@app.command()
def search(
    collection: Saved,
    images: Annotated[
        list[str] | None,
        Argument(metavar="[IMAGE]...", help="Files, folders, archives, URLs, or tables of images."),
    ] = None,
    text: Annotated[
        list[str] | None, Option(metavar="WORDS", help="Search by words, in a collection of --model siglip.")
    ] = None,
    k: Annotated[int, Option("-k", help="Neighbours for each query.")] = 5,
    rerank: Annotated[
        str, Option(metavar="NAME", help="Take a second look at the first results: expand, or match.")
    ] = "none",
    path_column: PathColumn = None,
    config_dir: ConfigDir = None,
) -> None:
    """Find the images most like each query."""
    matches = pipeline.Collection(collection, config_dir).search(
        images or None, k, text=text or None, path_column=path_column, rerank=rerank
    )
    print_rows(["query", "rank", "path", "distance", "category"], matches)


@app.command()
def pairs(collection: Saved, k: Annotated[int, Option("-k", help="Neighbours for each image.")] = 20) -> None:
    """List the pairs of images to match for 3-D reconstruction, as COLMAP and hloc read them."""
    print_text("".join(f"{a} {b}\n" for a, b in pipeline.Collection(collection).pairs(k)))


@app.command()
def classify(
    collection: Saved,
    images: Images,
    words: Annotated[
        str | None, Option(metavar="A,B,C", help="Choose among these, in a collection of --model siglip.")
    ] = None,
    path_column: PathColumn = None,
    config_dir: ConfigDir = None,
) -> None:
    """Give each query a label, a category, and the chance that the label is right."""
    predictions = pipeline.Collection(collection, config_dir).classify(
        images, words=words, path_column=path_column
    )
    if predictions[0].label is None:
        say("No image in the collection has a label. Give some with pictier label, or use --words.")
    print_rows(["query", "label", "category", "confidence"], predictions)


@app.command()
def report(
    collection: Saved,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE.html")] = Path("report.html"),
) -> None:
    """Write the gallery, as one offline HTML file."""
    pipeline.Collection(collection).report(output)
    say(f"Wrote {output}")


@app.command("open")
def open_app(
    collection: Saved,
    port: Annotated[int, Option(min=0, max=65535, help="On 127.0.0.1; 0 is any free one.")] = 0,
    browser: Annotated[bool, Option(help="Open the address in a browser.")] = True,
    config_dir: ConfigDir = None,
) -> None:
    """Browse, search, label and correct a collection in the browser."""
    pipeline.Collection(collection, config_dir).open(port, browser=browser)


@app.command()
def export(
    collection: Saved,
    folder: Annotated[str, Argument(metavar="DIR", help="A folder, or FILE.csv for a manifest alone.")],
    by: Annotated[Literal["category", "label"], Option(help="What the folders stand for.")] = "category",
    link: Annotated[bool, Option("--link", help="Make symbolic links, not copies.")] = False,
    tier: Tier = None,
    without_copies: Annotated[
        bool, Option("--without-copies", help="Keep one of each set, and write a manifest.")
    ] = False,
    format: Annotated[
        Literal["folders", "parquet"] | None,
        Option(help="parquet writes files for datasets.load_dataset. It is the default for DIR.parquet."),
    ] = None,
) -> None:
    """Make a folder per category or label, or Parquet files. Your own files stay as they are."""
    format = format or ("parquet" if folder.lower().endswith(".parquet") else "folders")
    exported = pipeline.Collection(collection).export(
        folder, by=by, link=link, tier=tier, without_copies=without_copies, format=format
    )
    say(f"Exported {counted(exported.written, 'image')} to {folder}; {exported.already_there:,} were there.")
    if format == "parquet":
        say(
            "Each file's name gives its split:",
            sorted(path.name for path in Path(folder).expanduser().glob("*.parquet")),
        )
    if exported.removed:
        say(f"Removed {counted(exported.removed, 'file')} of the earlier export.")
    if exported.missing:
        say("These files are gone or have changed:", exported.missing)
        raise PictierError(
            f"{counted(len(exported.missing), 'image')} could not be exported. "
            "Use pictier sync, or pictier add with their new folder."
        )
