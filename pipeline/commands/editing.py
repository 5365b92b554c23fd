"""The commands for a collection's labels and categories."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click
from click import argument, option

from pictier import pipeline
from pictier.pipeline.commands import options
from pictier.pipeline.runtime.console import counted, print_rows, say
from pictier.stages.errors import PictierError

if TYPE_CHECKING:
    from pictier.pipeline import Collection

group = click.Group()


@group.command()
@options.collection
@argument(
    "arguments",
    metavar="[LABEL] [PATH]...",
    nargs=-1,
    help="The label, followed by the images as files, folders or tables.",
)
@option("--category", metavar="N", help="Give the label to every image in this category.")
@option("--from", "table", metavar="FILE.csv", type=options.PATH, help="Import the labels in this table.")
@option("--clear", is_flag=True, help="Remove the images' labels. Leave out LABEL.")
@option(
    "--suggested",
    metavar="P",
    type=click.FloatRange(0, 1),
    help="Accept all suggested labels with a confidence of at least P.",
)
@options.path_column
@options.label_column
def label(
    collection: str,
    arguments: Sequence[str],
    category: str | None,
    table: Path | None,
    clear: bool,
    suggested: float | None,
    path_column: str | None,
    label_column: Sequence[str],
) -> None:
    """Label images, replacing any labels from their folders' names."""
    opened, paths = pipeline.Collection(collection), list(arguments)
    if sum([bool(table), suggested is not None, bool(paths or category or clear)]) > 1:
        raise PictierError(
            "Use --from or --suggested on its own, without a label, images, --category or --clear."
        )
    if suggested is not None:
        sure = (row for row in opened.labels() if row.confidence is not None and row.confidence >= suggested)
        count = opened.label_each({row.path: str(row.label) for row in sure}, overwrite=False)
    elif table:
        count = opened.label_from(table, path_column=path_column, label_column=label_column or None)
    else:
        text = None if clear or not paths else paths.pop(0)
        if text and Path(text).suffix and os.path.isfile(text):  # noqa: PTH113 - Path's raises on a long label
            raise PictierError(f"{text} is a file. Write the label first, and then the images.")
        count = opened.label(text, paths or None, category=category, clear=clear)
    say(f"{'Cleared the label of' if clear else 'Labelled'} {counted(count, 'image')}.")


@group.command()
@options.collection
def labels(collection: str) -> None:
    """List each image's label, or a suggested label if it has none."""
    rows = pipeline.Collection(collection).labels()
    if not any(row.label for row in rows):
        say(
            "No image has a label, so none can be suggested. Use pictier label to label at least one image "
            "of each class."
        )
    print_rows(["path", "label", "source", "confidence"], rows)


@group.command()
@options.collection
@argument(
    "action",
    type=click.Choice(["list", "rename", "merge", "split", "move"]),
    default="list",
    help="One of the actions listed above. The default is to list the categories.",
)
@argument("arguments", metavar="[ARGUMENTS]...", nargs=-1, help="The action's arguments, as shown above.")
@options.tier
def category(
    collection: str,
    action: Literal["list", "rename", "merge", "split", "move"],
    arguments: Sequence[str],
    tier: int | None,
) -> None:
    """List, rename, merge or split categories, or move their images.

    \b
    rename N NAME      Name category N. An empty NAME removes its name.
    merge N M...       Merge the other categories into N. Give numbers or names.
    split N [PARTS]    Cluster the images of N into PARTS categories, 2 by default.
    move N PATH...     Move images to category N. Write `new` to start a category.
    """
    corrections = pipeline.Collection(collection).category
    match action, arguments:
        case "list", []:
            print_rows(["category", "name", "images"], corrections.sizes(tier))
        case _ if tier is not None:
            raise PictierError(
                "--tier can only be used to list categories. You can name and correct only those of the "
                "default tier."
            )
        case "rename", [which, name]:
            corrections.rename(which, name)
            say(
                f"Category {which} is now called {name}."
                if name.strip()
                else f"Category {which} has no name now."
            )
        case "merge", [which, *others] if others:
            say(f"Merged them into category {corrections.merge(which, *others)}.")
        case "split", [which, *parts] if len(parts) <= 1 and all(map(str.isdecimal, parts)):
            numbers = corrections.split(which, *map(int, parts))
            say(f"Split it into categories {', '.join(map(str, numbers))}.")
        case "move", [which, *paths] if paths:
            say(f"Moved them to category {corrections.move(which, paths)}.")
        case _:
            raise PictierError(
                "The arguments do not fit the action. Write rename N NAME, merge N M..., split N [PARTS] or "
                "move N PATH..."
            )


@group.command()
@options.collection
@option("--granularity", type=float, help="Multiply the number of categories by this factor.")
@option("--categories", type=int, help="Form exactly this many categories, before applying your corrections.")
@options.config_dir
def regroup(
    collection: str, granularity: float | None, categories: int | None, config_dir: Path | None
) -> None:
    """Cluster all images again, keeping your names and corrections."""
    opened = pipeline.Collection(collection, config_dir)
    opened.regroup(granularity=granularity, categories=categories)
    say_size(opened, collection)


@group.command()
@options.collection
def undo(collection: str) -> None:
    """Revert the last label, category, review or regroup command.

    Run it again to go further back.
    """
    say(f"Undid {pipeline.Collection(collection).undo()}.")


def say_size(opened: "Collection", name: str) -> None:
    tiers = opened.tiers
    categories = counted(tiers[opened.default_tier], "category", "categories")
    say(f"{name} holds {counted(len(opened), 'image')} in {categories}.")
    if len(tiers) > 1:
        counts = ", ".join(f"{count:,}" for count in tiers)
        say(
            f"Its tiers 0 to {len(tiers) - 1}, from coarse to fine, have {counts} categories. To list a "
            "tier, use pictier groups --tier N."
        )
