"""A collection's contents as its report."""

import os
from functools import partial
from pathlib import Path
from typing import Any

from pictier.pipeline.collection.contents import Contents
from pictier.pipeline.collection.model import restored_loading
from pictier.pipeline.images import THUMBNAIL_SIDE
from pictier.pipeline.report.collection_page import collection_page
from pictier.pipeline.report.gallery import Gallery, Picture
from pictier.stages.extract import load_image


def gallery_page(title: str, contents: Contents) -> str:
    settings = contents.settings
    load = partial(load_image, loading=restored_loading(settings["loading"]), min_side=THUMBNAIL_SIDE)
    # The page is made to be passed on, so it leaves out the folders that all paths share.
    shared = os.path.commonpath([os.path.split(path)[0] for path in [*contents.paths, *contents.skipped]])
    prefix = shared.rstrip(os.sep) + os.sep
    pictures = [
        Picture(path.removeprefix(prefix), label, partial(load, Path(path)))
        for path, label in zip(contents.paths, contents.labels, strict=True)
    ]
    about = {
        "Grouped by": _descriptor(settings["category"]),
        "Searched by": _descriptor(settings["object"] or settings["category"]),
        "Rule": settings["index"]["rule"],
    }
    gallery = Gallery(pictures, contents.categories, contents.x_category, contents.x_object)
    skipped = [(path.removeprefix(prefix), reason) for path, reason in contents.skipped.items()]
    return collection_page(title, gallery, skipped, about)


def _descriptor(level: dict[str, Any]) -> str:
    return str(level["name"]) + (" {k}-{n}".format(**level["semantic_map"]) if level["semantic_map"] else "")
