"""Labels from a person or a table. They belong to the picture, so they follow it to every file."""

import json
import zlib
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from pictier.pipeline.collection.storage.catalogue import BATCH_ROWS
from pictier.pipeline.collection.storage.contents import Contents
from pictier.pipeline.collection.storage.rows import FileRow, LabelSource, label_of
from pictier.pipeline.runtime.console import counted
from pictier.stages.arrays import batched


class Given(NamedTuple):
    changed: int  # files that now show another label
    kept: int  # files whose label from a person differs, and stays


def give_labels(
    contents: Contents,
    labels: Iterable[tuple[FileRow, str | None]],
    source: LabelSource,
    overrules_people: bool = True,
    can_be_undone: bool = True,
) -> Given:
    """A table may give one picture's files different labels."""
    catalogue, changed, kept = contents.catalogue, 0, 0
    by_picture = defaultdict(list)
    for file, label in labels:
        by_picture[file.picture].append((file, label))
    earlier: dict[str, list[list[object]]] = {"pictures": [], "files": []}
    for ids in batched(by_picture, BATCH_ROWS):
        for picture in catalogue.pictures.with_keys(ids):
            own = by_picture[picture.id]
            differing = sum(label_of(file, picture)[0] != label for file, label in own)
            if picture.source == "user" and source != "user" and not (overrules_people and differing):
                kept += differing
                continue
            changed += differing
            if (now := picture._replace(label=own[-1][1], source=source)) != picture:
                earlier["pictures"].append([picture.id, picture.label, picture.source])
                catalogue.pictures.change([now], "label", "source")
            for file, label in own:
                if label_of(file, now)[0] != label:
                    earlier["files"].append([file.id, file.label, file.source])
                    catalogue.files.change([file._replace(label=label, source=source)], "label", "source")
    if can_be_undone and any(earlier.values()):
        count = counted(sum(map(len, by_picture.values())) - kept, "image")
        catalogue.remember(f"labelling {count}", "labels", zlib.compress(json.dumps(earlier).encode()))
    return Given(changed, kept)


def restore_labels(contents: Contents, earlier: bytes) -> None:
    for name, rows in json.loads(zlib.decompress(earlier)).items():
        table = getattr(contents.catalogue, name)
        for key, label, source in rows:
            if row := table.find("id", key):
                table.change([row._replace(label=label, source=source)], "label", "source")
