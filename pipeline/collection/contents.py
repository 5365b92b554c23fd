"""All that a collection holds, as plain values. docs/formats.md describes how they are stored."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from pictier.stages.arrays import Array, Ids, Vectors
from pictier.stages.index.rules.tiers import Tiers


@dataclass(frozen=True)
class Contents:
    settings: dict[str, Any]
    models: dict[str, Array]
    origin: str  # a hash of the images and settings that it was built from
    folders: list[str]  # those whose subfolders give labels
    skipped: dict[str, str]  # the reason, by path
    next_categories: list[int]  # of each tier, so that the number of an emptied category is never used again
    # A row per image:
    paths: list[str]
    ids: list[str]
    labels: list[str | None]
    tiers: Tiers
    x_category: Vectors
    x_object: Vectors

    @property
    def categories(self) -> Ids:
        return self.tiers.labels

    def keeping(self, rows: Iterable[int]) -> Self:
        rows = list(rows)
        if len(rows) == len(self.paths):
            return self
        x_category = self.x_category[rows]
        ids, settings = [self.ids[row] for row in rows], dict(self.settings)
        if colours := settings.get("featureless"):
            settings["featureless"] = {image_id: colours[image_id] for image_id in ids if image_id in colours}
        return replace(
            self,
            settings=settings,
            paths=[self.paths[row] for row in rows],
            ids=ids,
            labels=[self.labels[row] for row in rows],
            tiers=self.tiers.take(rows),
            x_category=x_category,
            x_object=x_category if self.x_object is self.x_category else self.x_object[rows],
        )

    def following_move(self, old: Path, new: Path) -> Self:
        """Images that moved along with the collection are found there; the others stay where they were."""
        if old == new:
            return self

        def moved(folder: str) -> str:
            candidate = os.path.normpath(new / os.path.relpath(folder, old))
            return candidate if Path(candidate).is_dir() else folder

        by_folder: dict[str, list[str]] = {}
        for folder, name in map(os.path.split, self.paths):
            by_folder.setdefault(folder, []).append(name)
        places = {}
        for folder, names in by_folder.items():
            # Another folder of that name may happen to lie beside the collection's new place.
            candidate = moved(folder)
            places[folder] = candidate if any(Path(candidate, name).is_file() for name in names) else folder
        paths = [
            places[folder].rstrip(os.sep) + os.sep + name for folder, name in map(os.path.split, self.paths)
        ]
        return replace(self, paths=paths, folders=[moved(folder) for folder in self.folders])
