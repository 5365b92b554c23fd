"""A collection's contents as its report."""

import heapq
import os
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pictier.pipeline.collection.descriptions import comparable
from pictier.pipeline.collection.members import unchanged_entries
from pictier.pipeline.collection.storage.contents import Contents
from pictier.pipeline.collection.storage.rows import FileRow, label_of
from pictier.pipeline.collection.storage.stamps import holds
from pictier.pipeline.report.gallery.collection_page import collection_page
from pictier.pipeline.report.pictures import Gallery, Picture
from pictier.pipeline.runtime.console import counted, say
from pictier.stages.arrays import Image
from pictier.stages.errors import PictierError
from pictier.stages.extract import load_image

_MOST_IMAGES = 200_000  # whose vectors are held at once


def gallery_page(title: str, contents: Contents) -> str:
    settings, loading = contents.state.settings, contents.loading
    # By their hashes, so that copies are drawn together.
    entries = sorted(
        heapq.nsmallest(_MOST_IMAGES, unchanged_entries(contents), lambda entry: entry[1].digest)
    )
    if not entries:
        raise PictierError("Every file has changed, so there is nothing to report. Run pictier sync first.")
    if missing := [file.path for file, _ in entries if not os.path.isfile(file.path)]:  # noqa: PTH113
        say(f"No picture for {counted(len(missing), 'image')}. If they moved, add their new folder:", missing)

    def load(file: FileRow, digest: str, side: int) -> Image:
        if not holds(file.path, digest, file.stamp):
            raise PictierError(f"{file.path} is gone or has changed.")
        return load_image(Path(file.path), loading, min_side=side)

    # The page is made to be passed on, so it leaves out the folders that all paths share.
    skipped = contents.catalogue.skipped()
    shared = os.path.commonpath(
        [os.path.split(path)[0] for path in [*(file.path for file, _ in entries), *skipped]]
    )
    prefix = shared.rstrip(os.sep) + os.sep
    pictures = [
        Picture(
            file.path.removeprefix(prefix), label_of(file, picture)[0], partial(load, file, picture.digest)
        )
        for file, picture in entries
    ]
    levels = [_descriptor(level) for level in (settings["category"], settings["object"]) if level]
    about = {
        "Grouped by": " and ".join(levels) if settings["index"].get("blend") else levels[0],
        "Searched by": " and ".join(levels),
        "Rule": settings["index"]["rule"],
    }
    if (count := contents.catalogue.files.count()) > _MOST_IMAGES:
        about["A sample of"] = counted(count, "image")
    rows = [picture for _, picture in entries]
    (vectors,) = comparable(
        contents.state.reaches, contents.descriptions(np.array([row.slot for row in rows]))[1]
    )
    gallery = Gallery(
        pictures, contents.tiers_of(rows), *vectors, contents.uses_l1, contents.catalogue.category_names()
    )
    return collection_page(
        title, gallery, [(path.removeprefix(prefix), why) for path, why in skipped.items()], about
    )


def _descriptor(level: dict[str, Any]) -> str:
    return str(level["name"]) + (" {k}-{n}".format(**level["semantic_map"]) if level["semantic_map"] else "")
