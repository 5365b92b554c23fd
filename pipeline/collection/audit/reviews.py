"""Stores a person's decisions about duplicates and findings, and undoes them."""

from collections.abc import Sequence
from typing import Literal, get_args

from pictier.pipeline.collection.storage.catalogue import Catalogue
from pictier.pipeline.collection.storage.schema import (
    FINDINGS,
    FileRow,
    Review,
    pack_reviews,
    review_of,
    unpack_reviews,
)
from pictier.pipeline.runtime.console import counted
from pictier.stages.errors import PictierError

Decision = Literal["keep", "separate", "discard", "dismiss", "clear"]


def decide(
    catalogue: Catalogue, files: Sequence[FileRow], decision: str, finding: str | None, revision: int
) -> None:
    """Applies one `Decision` to these files, as of this `revision`. `finding` limits what is dismissed."""
    if decision not in get_args(Decision):
        raise PictierError(f"{decision} is not one of: {', '.join(get_args(Decision))}.")
    if finding is not None and (finding not in FINDINGS or decision != "dismiss"):
        raise PictierError(
            f"--finding can only be used with dismiss, and must be one of: {', '.join(FINDINGS)}."
        )

    def decided(review: Review) -> Review:
        dismissed = tuple(kind for kind in FINDINGS if finding in (None, kind) or kind in review.dismissed)
        return {
            "keep": review._replace(chosen=revision, is_discarded=False),
            "separate": review._replace(is_separate=True),
            "discard": review._replace(is_discarded=True),
            "dismiss": review._replace(dismissed=dismissed),
            "clear": Review(),
        }[decision]

    changed = [(file, now) for file in files if (now := decided(review_of(file)).stored()) != file.review]
    if changed:
        catalogue.files.change((file._replace(review=now) for file, now in changed), "review")
        earlier = pack_reviews({file.id: file.review for file, _ in changed})
        catalogue.push_change(f"reviewing {counted(len(files), 'image')} ({decision})", "reviews", earlier)


def restore_reviews(catalogue: Catalogue, earlier: bytes) -> None:
    """Undoes `decide`, also for former files."""
    reviews = unpack_reviews(earlier)
    for table in catalogue.file_tables:
        table.change(
            [row._replace(review=reviews[row.id]) for row in table.among("id", list(reviews))], "review"
        )
