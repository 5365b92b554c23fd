"""Which split each file is in, by its table or its folders."""

import os
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from pictier.pipeline.collection.storage.rows import FileRow
from pictier.pipeline.datasets.item import SPLIT_SPELLINGS


def splits_of(files: Sequence[FileRow]) -> dict[int, str]:
    """By id. The outermost folder counts, below those that all share. A lone train/ is a class, of trains."""
    folders = {os.path.split(file.path)[0] for file in files}
    parts = {folder: Path(folder.lower()).parts for folder in folders}
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, zip(*parts.values(), strict=False))))
    by_folder = {
        folder: next(filter(None, map(SPLIT_SPELLINGS.get, own[shared:])), None)
        for folder, own in parts.items()
    }
    splits = {
        file.id: split for file in files if (split := file.split or by_folder[os.path.split(file.path)[0]])
    }
    return splits if len(set(splits.values())) > 1 else {}
