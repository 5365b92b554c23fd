"""The previews by which edits are recognised, and what stands in for them in an older collection."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from pictier.pipeline.collection.ingest.reader import Reader, Stamped
from pictier.pipeline.collection.storage.lookup import nearest_pictures
from pictier.pipeline.collection.storage.schema import FileRow, PictureRow, PreviewRow
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.collection.storage.stamps import holds
from pictier.pipeline.runtime.runner import Runner
from pictier.stages.explore.previews import Preview, preview_of
from pictier.stages.extract import Loading, UnreadableImage
from pictier.stages.extract.facts import image_sizes, inspect_and_load

# An edit lies nearer to its original than this share of the distance to the pictures next in line.
# It was chosen on five_domains under the default descriptors, where 0.7 let other photos of a class pass.
_EDIT_DISTANCE, _COMPARED = 0.5, 5


def keep_previews(snapshot: Snapshot, previews: Iterable[tuple[str | None, bytes]]) -> None:
    """Each comes with its picture's digest."""
    snapshot.catalogue.previews.put(
        PreviewRow(digest, Preview(preview).checksum, preview)
        for digest, preview in previews
        if digest and preview
    )


def add_missing_previews(snapshot: Snapshot, runner: Runner) -> None:
    """Formats 1 and 2 kept none, so their files are decoded once more."""
    side = snapshot.state.settings.levels["category"].get("decoded_side")
    for pictures in snapshot.catalogue.pictures.without_previews().batches():
        digests = {picture.id: picture.digest for picture in pictures}
        files = snapshot.catalogue.files.among("picture", list(digests))
        if at_hand := [
            (file, digests[file.picture])
            for file in files
            if holds(file.path, digests[file.picture], file.stamp)
        ]:
            for _, found in runner.spread(
                "Making previews", partial(_previews, snapshot.loading, side), at_hand
            ):
                keep_previews(snapshot, found)


def _previews(
    loading: Loading, side: int | None, files: Sequence[tuple[FileRow, str]]
) -> list[tuple[str, bytes]]:
    found = []
    for file, digest in files:
        with suppress(UnreadableImage, OSError):  # the next sync tries again
            facts, image = inspect_and_load(Path(file.path), loading, side)
            found.append((digest, preview_of(image, image_sizes(facts[None])[0])))
    return found


def is_nearest_to(snapshot: Snapshot, reader: Callable[[], Reader], picture: PictureRow, path: str) -> bool:
    """Whether the file's vectors lie far nearer to this picture's than to the others'."""
    if picture.slot is None or (seen := reader().read([Stamped(path, None)])[0]).reason:
        return False
    distances, ids = nearest_pictures(snapshot, reader().descriptions([path], [seen]), 1 + _COMPARED)
    is_own = ids[0] == picture.id
    return bool(
        is_own.any()
        and not is_own.all()
        and distances[0, is_own][0] <= _EDIT_DISTANCE * np.median(distances[0, ~is_own])
    )
