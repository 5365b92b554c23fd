"""A `View` is the page's query for a list of images. The functions give one image of it as JSON."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from pictier.pipeline.app.file_table import DIGEST_DIGITS
from pictier.pipeline.collection.storage.schema import FileRow, PictureRow, label_of, review_of
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.runtime.files import encodable

MOST_PICKED = 1000


class View(BaseModel):
    """The first group of fields are filters. One field of the second group may set the order."""

    model_config = ConfigDict(frozen=True)

    tier: int | None = None
    category: int | None = None
    label: str | None = None
    unlabelled: bool = False
    folder: str | None = None
    name: str | None = None
    region: str | None = Field(default=None, pattern=r"^(-?\d+(\.\d+)?,){3}-?\d+(\.\d+)?$")  # of the map
    layout: str | None = None  # the map on which that region was drawn
    reviewed: bool = False
    exported: str | None = None  # a folder of the export that the next two describe
    by: Literal["label", "category"] = "label"
    without_copies: bool = False

    like: int | None = None  # a file's id
    upload: str | None = None
    text: str | None = None
    copies: int | None = None  # of the file with this id
    similar: bool = False  # frames beside those copies
    finding: str | None = None
    suggested: bool = False
    pick: int | None = Field(default=None, ge=1, le=MOST_PICKED)
    # When the page asked. Its findings, suggestions and picks hold still until it asks again.
    at: int = 0

    @property
    def is_search(self) -> bool:
        return any(query is not None for query in (self.like, self.upload, self.text))


class Annotation(NamedTuple):
    """What a ranking says of an image."""

    text: str
    columns: Mapping[str, Any]  # for its CSV
    suggestion: str | None = None  # a label
    other: Mapping[str, Any] | None = None  # the `picture_key` of a picture to compare it with


def picture_key(file: FileRow, picture: PictureRow) -> dict[str, Any]:
    """How the page names a picture. The digest keeps it from getting one that the file held earlier."""
    return {"id": file.id, "digest": picture.digest[:DIGEST_DIGITS]}


def image_json(
    snapshot: Snapshot, file: FileRow, picture: PictureRow, format_path: Callable[[str], str] = str
) -> dict[str, Any]:
    """An image's key, path and category, and its label and decisions if it has any."""
    (label, source), review = label_of(file, picture), review_of(file)
    decided = {
        "kept": review.chosen,
        "no copy": review.is_separate,
        "discarded": review.is_discarded,
        "dismissed": review.dismissed,
    }
    known = {"label": label, "source": source, "decided": [word for word, is_so in decided.items() if is_so]}
    return {
        **picture_key(file, picture),
        "path": encodable(format_path(file.path)),
        "category": snapshot.category_of(picture),
    } | {name: value for name, value in known.items() if value}


def annotation_json(annotation: Annotation | None) -> dict[str, Any]:
    shown = (
        {"note": annotation.text, "suggestion": annotation.suggestion, "other": annotation.other}
        if annotation
        else {}
    )
    return {name: value for name, value in shown.items() if value is not None}
