"""The previews by which edits are recognised, and what stands in for them in an older collection."""

from collections.abc import Callable, Iterable

import numpy as np

from pictier.pipeline.collection.storage.schema import PictureRow, PreviewRow
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.datasets.images import Source
from pictier.pipeline.model.extractor import Embedder, Extraction, Inspection, extract_all
from pictier.pipeline.runtime.runner import Runner
from pictier.pipeline.runtime.stamps import holds
from pictier.stages.explore.edit_detection import Preview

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
    extraction = Extraction(
        snapshot.loading, inspection=Inspection(side, shares_decoding=True, previews=True)
    )
    for pictures in snapshot.catalogue.pictures.without_previews().batches():
        digests = {picture.id: picture.digest for picture in pictures}
        files = snapshot.catalogue.files.among("picture", list(digests))
        at_hand = [
            Source.of_file(file.path) for file in files if holds(file.path, digests[file.picture], file.stamp)
        ]
        with runner.progress("Making previews", len(at_hand)) as progress:
            found = extract_all(runner, extraction, at_hand, progress)
        keep_previews(
            snapshot, ((own.digest, own.preview) for own in found)
        )  # the next sync retries failures


def is_nearest_to(
    snapshot: Snapshot, embedder: Callable[[], Embedder], picture: PictureRow, path: str
) -> bool:
    """Whether the file's vectors lie far nearer to this picture's than to the others'."""
    if picture.slot is None or (seen := embedder().read([Source.of_file(path)])[0]).reason:
        return False
    distances, ids = snapshot.index().nearest(embedder().embeddings([path], [seen]), 1 + _COMPARED)
    is_own = ids[0] == picture.id
    return bool(
        is_own.any()
        and not is_own.all()
        and distances[0, is_own][0] <= _EDIT_DISTANCE * np.median(distances[0, ~is_own])
    )
