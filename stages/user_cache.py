"""The user's cache, which the collections' stages and converted models share."""

import os
from pathlib import Path

import platformdirs

CONVERTED_MODELS = "models"
LOCK = ".lock"  # in each entry's folder


def user_cache_folder() -> Path:
    folder = os.environ.get("PICTIER_CACHE_DIR") or platformdirs.user_cache_dir("pictier")
    return Path(os.path.realpath(os.path.expanduser(folder)))  # noqa: PTH111
