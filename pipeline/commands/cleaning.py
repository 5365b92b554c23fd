"""The commands that find what is wrong with a collection, and store what a person makes of it."""

from typing import Annotated, Literal

from typer import Argument, Option, Typer

from pictier import pipeline
from pictier.pipeline.commands.options import Saved
from pictier.pipeline.runtime.console import counted, print_rows, say

app = Typer()


@app.command()
def copies(
    collection: Saved,
    similar: Annotated[
        bool, Option("--similar", help="Add other views of each scene, and pages of one layout.")
    ] = False,
) -> None:
    """List copies and variants, and the files that an export without copies keeps."""
    rows = pipeline.Collection(collection).copies(similar=similar)
    print_rows(["set", "path", "kind", "keep", "width", "height", "bytes", "differs"], rows)
    say(f"Found {counted(len({row.set for row in rows}), 'set')}, of {counted(len(rows), 'file')}.")


@app.command()
def check(collection: Saved) -> None:
    """List leaks, wrong labels and bad images, the worst first."""
    rows = pipeline.Collection(collection).check()
    print_rows(["path", "finding", "score", "detail"], rows)
    say(f"{counted(len(rows), 'finding')}.")


@app.command()
def pick(collection: Saved, n: Annotated[int, Option("-n", help="How many images.")] = 20) -> None:
    """List a varied subset with no copies: the images to label first."""
    print_rows(["path", "why"], pipeline.Collection(collection).pick(n))


@app.command()
def review(
    collection: Saved,
    decision: Annotated[Literal["keep", "separate", "discard", "dismiss", "clear"], Argument()],
    images: Annotated[list[str], Argument(metavar="PATH...", help="Files, folders or tables of paths.")],
    finding: Annotated[str | None, Option(help="Dismiss only this kind of finding.")] = None,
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
