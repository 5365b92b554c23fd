"""What a person has decided about copies and findings."""

import json
import zlib
from collections.abc import Iterable, Sequence
from typing import Literal, get_args

from pictier.pipeline.collection.storage.catalogue import BATCH_ROWS, Catalogue
from pictier.pipeline.collection.storage.contents import Contents
from pictier.pipeline.collection.storage.rows import FINDINGS, FileRow, Review, review_of
from pictier.pipeline.runtime.console import counted
from pictier.stages.arrays import batched
from pictier.stages.errors import PictierError

Decision = Literal["keep", "separate", "discard", "dismiss", "clear"]


def decide(contents: Contents, files: Sequence[FileRow], decision: str, finding: str | None) -> None:
    if decision not in get_args(Decision):
        raise PictierError(f"{decision} is not one of: {', '.join(get_args(Decision))}.")
    if finding is not None and (finding not in FINDINGS or decision != "dismiss"):
        raise PictierError(f"--finding is for dismiss, and is one of: {', '.join(FINDINGS)}.")

    def decided(review: Review) -> Review:
        dismissed = tuple(kind for kind in FINDINGS if finding in (None, kind) or kind in review.dismissed)
        return {
            "keep": review._replace(chosen=contents.state.revision + 1, is_discarded=False),
            "separate": review._replace(is_separate=True),
            "discard": review._replace(is_discarded=True),
            "dismiss": review._replace(dismissed=dismissed),
            "clear": Review(),
        }[decision]

    changed = [(file, now) for file in files if (now := decided(review_of(file)).stored()) != file.review]
    if changed:
        contents.catalogue.files.change((file._replace(review=now) for file, now in changed), "review")
        earlier = zlib.compress(json.dumps([[file.id, file.review] for file, _ in changed]).encode())
        contents.catalogue.remember(
            f"reviewing {counted(len(files), 'image')} ({decision})", "reviews", earlier
        )


def restore_reviews(contents: Contents, earlier: bytes) -> None:
    files, reviews = contents.catalogue.files, dict(json.loads(zlib.decompress(earlier)))
    files.change(
        [file._replace(review=reviews[file.id]) for file in files.among("id", list(reviews))], "review"
    )


def keep_reviews(catalogue: Catalogue, leaving: Iterable[FileRow]) -> None:
    for files in batched(leaving, BATCH_ROWS):
        pairs = zip(files, catalogue.pictures.with_keys([file.picture for file in files]), strict=True)
        changed = [
            picture._replace(review=file.review) for file, picture in pairs if picture.review != file.review
        ]
        catalogue.pictures.change(changed, "review")
