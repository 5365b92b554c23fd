"""The folders that `pictier export` writes, so that they read back as they were."""

import json
import re
from pathlib import Path

from pictier.pipeline.runtime import filesystem
from pictier.pipeline.runtime.filesystem.locations import is_url

EXPORT_MARKER = ".pictier-export"
MANIFEST = "manifest.csv"
UNLABELLED = "_unlabelled"  # the folder of the images that have no label
_CATEGORY_FOLDER = re.compile(r"category_\d{3,}(_.*)?")


def export_above(image: Path) -> Path | None:
    """The folder of the export that this file lies in, if it does."""
    folder = image.parent.parent
    if is_url(image) and not is_url(folder):  # nothing lies above a bucket
        return None
    is_export = _CATEGORY_FOLDER.fullmatch(image.parent.name) or filesystem.exists(folder / EXPORT_MARKER)
    return folder if is_export else None


def exported_labels(folder: Path) -> dict[str, str | None]:
    """The label of each subfolder of an export, as a label such as a/b can't be a folder's name.

    Empty for any other folder, and for an export whose marker does not record them.
    """
    try:
        with filesystem.open_file(folder / EXPORT_MARKER) as marker:
            labels = json.load(marker)["labels"]
        return {name: label for name, label in labels.items() if label is None or isinstance(label, str)}
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return {}
