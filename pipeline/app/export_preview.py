"""What an export would write, so that a person can see it first."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from pictier.pipeline.collection.audit.duplicate_sets import Kept
from pictier.pipeline.collection.export.naming import category_folders, label_folders
from pictier.pipeline.collection.storage.schema import label_of, review_of
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.runtime.stamps import holds


class ExportPreview(NamedTuple):
    folders: dict[str, list[int]]  # the ids of each one's files
    # How many files are left out, and why.
    discarded: int
    copies: int
    missing: int


def preview_export(snapshot: Snapshot, by: str, kept: Iterable[Kept]) -> ExportPreview:
    """`kept` is empty for an export with copies."""
    labels, replaced = {}, set[int]()
    for each in kept:
        labels[each.file.id] = each.label
        replaced.update(file.id for file in each.replaces)
    groups: dict[Any, list[int]] = defaultdict(list)
    discarded = copies = missing = 0
    for file, picture in snapshot.catalogue.entries_by_path():
        if review_of(file).is_discarded:
            discarded += 1
        elif not holds(file.path, picture.digest, file.stamp):
            missing += 1
        elif file.id in replaced:
            copies += 1
        else:
            label = labels.get(file.id, label_of(file, picture)[0])
            groups[label if by == "label" else snapshot.category_of(picture)].append(file.id)
    names = label_folders(groups) if by == "label" else category_folders(groups, snapshot.names_in(None))
    return ExportPreview(
        dict(sorted((names[key], ids) for key, ids in groups.items())), discarded, copies, missing
    )
