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
@option("--similar", is_flag=True, help="Add other views of each scene, and pages of one layout.")
def copies(collection: str, similar: bool) -> None:
    """List copies and variants, and the files that an export without copies keeps."""
    rows = pipeline.Collection(collection).copies(similar=similar)
    print_rows(["set", "path", "kind", "keep", "width", "height", "bytes", "differs"], rows)
    say(f"Found {counted(len({row.set for row in rows}), 'set')}, of {counted(len(rows), 'file')}.")


@group.command()
@options.collection
def check(collection: str) -> None:
    """List leaks, wrong labels and bad images, the worst first."""
    rows = pipeline.Collection(collection).check()
    print_rows(["path", "finding", "score", "detail"], rows)
    say(f"{counted(len(rows), 'finding')}.")


@group.command()
@options.collection
@option("-n", type=int, default=20, help="How many images.")
def pick(collection: str, n: int) -> None:
    """List a varied subset with no copies: the images to label first."""
    print_rows(["path", "why"], pipeline.Collection(collection).pick(n))


@group.command()
@options.collection
@argument(
    "decision",
    type=click.Choice(["keep", "separate", "discard", "dismiss", "clear"]),
    help="What you decide, as above.",
)
@argument("images", metavar="PATH...", nargs=-1, required=True, help="Files, folders or tables of paths.")
@option("--finding", help="Dismiss only this kind of finding.")
def review(
    collection: str,
    decision: Literal["keep", "separate", "discard", "dismiss", "clear"],
    images: Sequence[str],
    finding: str | None,
) -> None:
    """Decide about copies and findings. No file is touched.

    \b
    keep        It is the one to keep of its copies with that label.
    separate    It is no copy, so it is never left out for another.
    discard     Leave it out of every export.
    dismiss     Nothing is wrong with it.
    clear       Forget these decisions.
    """
    count = pipeline.Collection(collection).review(decision, images, finding=finding)
    say(f"Stored {decision} for {counted(count, 'image')}.")
