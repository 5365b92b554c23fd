"""A collection's contents as its report."""

import os
from functools import partial
from pathlib import Path
from typing import Any

from pictier.pipeline.collection.colours import searchable, stored_images
from pictier.pipeline.collection.contents import Contents
from pictier.pipeline.collection.model import uses_l1
from pictier.pipeline.report.gallery.collection_page import collection_page
from pictier.pipeline.report.pictures import Gallery, Picture
from pictier.stages.arrays import Image
from pictier.stages.extract import Loading, load_image


def gallery_page(title: str, contents: Contents) -> str:
    settings = contents.settings
    loading = Loading.restore(settings["loading"])

    def load(path: str, side: int) -> Image:
        return load_image(Path(path), loading, min_side=side)

    # The page is made to be passed on, so it leaves out the folders that all paths share.
    shared = os.path.commonpath([os.path.split(path)[0] for path in [*contents.paths, *contents.skipped]])
    prefix = shared.rstrip(os.sep) + os.sep
    pictures = [
        Picture(path.removeprefix(prefix), label, partial(load, path))
        for path, label in zip(contents.paths, contents.labels, strict=True)
    ]
    levels = [_descriptor(level) for level in (settings["category"], settings["object"]) if level]
    about = {
        "Grouped by": " and ".join(levels) if settings["index"].get("blend") else levels[0],
        "Searched by": " and ".join(levels),
        "Rule": settings["index"]["rule"],
    }
    (vectors,) = searchable(contents, stored_images(contents))
    gallery = Gallery(pictures, contents.tiers, *vectors, uses_l1(settings["index"]))
    skipped = [(path.removeprefix(prefix), reason) for path, reason in contents.skipped.items()]
    return collection_page(title, gallery, skipped, about)


def _descriptor(level: dict[str, Any]) -> str:
    return str(level["name"]) + (" {k}-{n}".format(**level["semantic_map"]) if level["semantic_map"] else "")
