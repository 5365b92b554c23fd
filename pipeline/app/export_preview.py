"""What an export would write, so that a person can see it first."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from pictier.pipeline.collection.audit.duplicate_sets import Kept
from pictier.pipeline.collection.export.exporter import ExportPlan
from pictier.pipeline.collection.storage.snapshot import Snapshot


class ExportPreview(NamedTuple):
    folders: dict[str, list[int]]  # the ids of each one's files
    # How many files are left out, and why.
    discarded: int
    copies: int
    missing: int


def preview_export(snapshot: Snapshot, by: str, kept: Iterable[Kept]) -> ExportPreview:
    """`kept` is empty for an export with copies."""
    plan = ExportPlan(snapshot)
    plan.drop_copies(kept)
    folders = defaultdict(list)
    for folder, image in zip(plan.folders(by), plan.images, strict=True):
        folders[folder].append(image.file.id)
    return ExportPreview(dict(sorted(folders.items())), plan.discarded, plan.copies, len(plan.missing))
