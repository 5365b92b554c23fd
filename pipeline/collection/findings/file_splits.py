"""Which split each file is in, by its table or its folders."""

import os
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from pictier.pipeline.collection.storage.schema import FileRow
from pictier.pipeline.datasets.folders.layout import read_layout


def splits_of(files: Sequence[FileRow]) -> dict[int, str]:
    """By id, or nothing if there are not two splits. Only the folders below those that all share count."""
    parts = {folder: Path(folder).parts for folder in {os.path.split(file.path)[0] for file in files}}
    levels = zip(*parts.values(), strict=False)
    root = [names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels)]
    places = read_layout(Path(*root), (own[len(root) :] for own in parts.values()))
    by_folder = {folder: places[own[len(root) :]].split for folder, own in parts.items()}
    splits = {
        file.id: split for file in files if (split := file.split or by_folder[os.path.split(file.path)[0]])
    }
    return splits if len(set(splits.values())) > 1 else {}
