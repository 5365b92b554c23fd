"""What every data set is made of."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from pictier.stages.arrays import Array, Ids
from pictier.stages.errors import PictierError
from pictier.stages.extract import Box

SPLITS = ("train", "validation", "test")


class Position(NamedTuple):
    """A row's cells under x and y, or latitude and longitude, as they are written."""

    table: Path
    line: int
    header: tuple[str, ...]
    cells: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Item:
    """One image of a data set.

    Parameters
    ----------
    name : str
        A name that is unique in the data set, such as a POSIX path from the data set's folder.
    source : Path, bytes or ndarray
        The file's absolute path, its bytes, or uint8 pixels of shape (height, width) or (height, width, 3).
    label : str, optional
        The image's class.
    split : "train", "validation" or "test", optional
        The image's split, if the data set has its own. Give one for every image or for none.
    group : str, optional
        Images of one group always stay in the same split.
    box : tuple of int, optional
        The part of the upright image to keep, as (left, top, right, bottom).
    label_path : tuple of str
        The image's label at each depth, such as ("dogs", "pug").
    position : Position, optional
        The table's cells that say where the image was taken. pictier's table readers fill this in.

    Examples
    --------
    >>> import numpy as np
    >>> from pictier.pipeline.datasets import Item
    >>> Item("night-0", np.zeros((32, 32), np.uint8), label="night").label
    'night'
    """

    name: str
    source: Path | bytes | Array
    label: str | None = None
    split: str | None = None
    group: str | None = None
    box: Box | None = None
    label_path: tuple[str, ...] = field(default=(), compare=False)
    position: Position | None = field(default=None, compare=False)


class DataSet(Protocol):
    """What a data set offers.

    Its `items` method may also set two attributes. `notes` is a list of sentences for the user, and
    `skipped` is a list of pairs of a name and the reason why that image was left out.
    """

    def items(self) -> list[Item]:
        """List the images.

        Returns
        -------
        list of Item
            Every image, in a fixed order.
        """


class Listing(NamedTuple):
    """A data set's items, what it had to leave out, and what it has to tell. No image is opened yet."""

    items: list[Item]
    skipped: list[tuple[str, str]]
    notes: list[str]


def list_items(dataset: DataSet) -> Listing:
    items = list(dataset.items())
    if len({item.name for item in items}) < len(items):
        raise PictierError(f"{type(dataset).__name__} gives two images the same name.")
    return Listing(items, list(getattr(dataset, "skipped", ())), list(getattr(dataset, "notes", ())))


def label_codes(labels: Sequence[str | None]) -> tuple[list[str], Ids]:
    """The sorted classes, and each label's place among them, or -1 for none."""
    classes = sorted({label for label in labels if label is not None})
    codes: dict[str | None, int] = {label: code for code, label in enumerate(classes)}
    return classes, np.array([codes.get(label, -1) for label in labels])


def check_own_split(items: Sequence[Item]) -> None:
    """Refuses a given split that leaves images out, has nothing to train on, or divides a group."""
    if all(item.split is None for item in items):
        return
    first_of_group: dict[str, Item] = {}
    for item in items:
        if item.split not in SPLITS:
            problem = "no split" if item.split is None else f"the split {item.split!r}"
            raise PictierError(
                f"{item.name!r} has {problem}. Put every image in train, validation or test, "
                "or give no splits at all."
            )
        if item.group is not None:
            first = first_of_group.setdefault(item.group, item)
            if first.split != item.split:
                raise PictierError(
                    f"Group {item.group!r} straddles the split: {first.name!r} is in {first.split} and "
                    f"{item.name!r} in {item.split}. Put the whole group on one side."
                )
    if all(item.split != "train" for item in items):
        raise PictierError("No image is in the train split. Put some there, or give no splits at all.")


def validation_as_test(items: list[Item], notes: list[str]) -> list[Item]:
    """A set with validation images and no test images, such as ImageNet, is scored on the former."""
    if {item.split for item in items} != {"train", "validation"}:
        return items
    notes.append("There is no test split, so the validation images serve as the test split.")
    return [replace(item, split="test") if item.split == "validation" else item for item in items]
