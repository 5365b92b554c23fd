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
    "arguments", metavar="[LABEL] [PATH]...", nargs=-1, help="The label, then files, folders or tables."
)
@option("--category", metavar="N", help="Label this whole category.")
@option("--from", "table", metavar="FILE.csv", type=options.PATH, help="Take a table's labels.")
@option("--clear", is_flag=True, help="Take the labels away. Give no LABEL.")
@option(
    "--suggested",
    metavar="P",
    type=click.FloatRange(0, 1),
    help="Accept the suggestions that are this sure or more.",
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
    """Give images a label, which outranks their folder's name."""
    opened, paths = pipeline.Collection(collection), list(arguments)
    if sum([bool(table), suggested is not None, bool(paths or category or clear)]) > 1:
        raise PictierError("--from and --suggested take no label, image, --category or --clear beside them.")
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
    """List every image's label, or else a suggested one."""
    rows = pipeline.Collection(collection).labels()
    if not any(row.label for row in rows):
        say("No image has a label, so none can be suggested. Give one of each kind with pictier label.")
    print_rows(["path", "label", "source", "confidence"], rows)


@group.command()
@options.collection
@argument(
    "action",
    type=click.Choice(["list", "rename", "merge", "split", "move"]),
    default="list",
    help="What to do; list by default.",
)
@argument("arguments", metavar="[ARGUMENTS]...", nargs=-1, help="Those of the action, as above.")
@options.tier
def category(
    collection: str,
    action: Literal["list", "rename", "merge", "split", "move"],
    arguments: Sequence[str],
    tier: int | None,
) -> None:
    """List or correct the categories, each given by its number or name.

    \b
    rename N NAME      An empty NAME takes it away.
    merge N M...       Into N.
    split N [PARTS]    By looks, into 2 parts by default.
    move N PATH...     N may be `new`.
    """
    corrections = pipeline.Collection(collection).category
    match action, arguments:
        case "list", []:
            print_rows(["category", "name", "images"], corrections.sizes(tier))
        case _ if tier is not None:
            raise PictierError("--tier is for the list. Names and corrections are for the default tier.")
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
            raise PictierError("Write rename N NAME, merge N M..., split N [PARTS] or move N PATH...")


@group.command()
@options.collection
@option("--granularity", type=float, help="Times as many categories as the images suggest.")
@option("--categories", type=int, help="This many categories, before any corrections.")
@options.config_dir
def regroup(
    collection: str, granularity: float | None, categories: int | None, config_dir: Path | None
) -> None:
    """Group all images again, keeping numbers, names and corrections."""
    opened = pipeline.Collection(collection, config_dir)
    opened.regroup(granularity=granularity, categories=categories)
    say_size(opened, collection)


@group.command()
@options.collection
def undo(collection: str) -> None:
    """Take back the last label, category, review or regroup command. Repeat it to go further back."""
    say(f"Undid {pipeline.Collection(collection).undo()}.")


def say_size(opened: "Collection", name: str) -> None:
    tiers = opened.tiers
    categories = counted(tiers[opened.default_tier], "category", "categories")
    say(f"{name} holds {counted(len(opened), 'image')} in {categories}.")
    if len(tiers) > 1:
        counts = ", ".join(f"{count:,}" for count in tiers)
        say(f"Its tiers 0 to {len(tiers) - 1} have {counts} categories. groups --tier N lists one.")
