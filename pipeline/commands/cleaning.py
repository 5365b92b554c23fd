"""The commands that find what is wrong with a collection, and store what a person makes of it."""

from collections.abc import Sequence
from typing import Literal

import click
from click import argument, option

from pictier import pipeline
from pictier.pipeline.commands import options
from pictier.pipeline.runtime.console import counted, print_rows, say

group = click.Group()


@group.command()
@options.collection
@option(
    "--similar", is_flag=True, help="Also list other views of the same scene, and pages with the same layout."
)
def copies(collection: str, similar: bool) -> None:
    """List duplicates and near-duplicates.

    The column `keep` says which files `export --without-copies` includes.
    """
    rows = pipeline.Collection(collection).copies(similar=similar)
    print_rows(["set", "path", "kind", "keep", "width", "height", "bytes", "differs"], rows)
    say(
        f"Found {counted(len({row.set for row in rows}), 'set')} of duplicates, with "
        f"{counted(len(rows), 'file')} in all."
    )


@group.command()
@options.collection
def check(collection: str) -> None:
    """List leaks between splits, wrong labels and bad images."""
    rows = pipeline.Collection(collection).check()
    print_rows(["path", "finding", "score", "detail"], rows)
    say(f"{counted(len(rows), 'finding')}.")


@group.command()
@options.collection
@option("-n", type=int, default=20, help="The number of images to pick.")
def pick(collection: str, n: int) -> None:
    """Choose a varied sample of images to label first."""
    print_rows(["path", "why"], pipeline.Collection(collection).pick(n))


@group.command()
@options.collection
@argument(
    "decision",
    type=click.Choice(["keep", "separate", "discard", "dismiss", "clear"]),
    help="One of the decisions listed above.",
)
@argument(
    "images",
    metavar="PATH...",
    nargs=-1,
    required=True,
    help="The images, as files, folders or tables that list them.",
)
@option("--finding", help="With `dismiss`, hide only this kind of finding, such as blurred.")
def review(
    collection: str,
    decision: Literal["keep", "separate", "discard", "dismiss", "clear"],
    images: Sequence[str],
    finding: str | None,
) -> None:
    """Record a decision about images. No file is changed.

    \b
    keep        Export this file instead of its copies with the same label.
    separate    Do not treat this file as a copy of another.
    discard     Leave this file out of every export.
    dismiss     Stop reporting this file in `pictier check`.
    clear       Remove your earlier decisions about this file.
    """
    count = pipeline.Collection(collection).review(decision, images, finding=finding)
    say(f"Recorded the decision '{decision}' for {counted(count, 'image')}.")
