"""`add` and `sync`. Existing pictures keep their categories, unless a small collection doubles."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pictier.pipeline.collection.edits import placing, regrouping, removing
from pictier.pipeline.collection.intake.homes import Homes
from pictier.pipeline.collection.intake.inputs import list_table
from pictier.pipeline.collection.intake.offers import Offers
from pictier.pipeline.collection.intake.reader import Reader
from pictier.pipeline.collection.intake.reconciling import Reconciled
from pictier.pipeline.collection.intake.stored_previews import add_missing_previews
from pictier.pipeline.collection.intake.taking_in import Intake, described
from pictier.pipeline.collection.storage.contents import Contents
from pictier.pipeline.collection.storage.rows import FolderRow
from pictier.pipeline.config.registry import Registry
from pictier.pipeline.datasets import Columns
from pictier.pipeline.datasets.images import Skipped
from pictier.pipeline.datasets.tables.columns import NO_LABELS
from pictier.pipeline.model.levels import Levels, restored_rule
from pictier.pipeline.runtime.console import counted
from pictier.pipeline.runtime.files import is_table
from pictier.pipeline.runtime.runner import Runner
from pictier.stages.errors import PictierError


class Added(NamedTuple):
    added: int  # including files whose content has changed, which replace their old entry
    already_in: int  # including copies, which are recorded too
    new_categories: int
    updated: int  # of those already in: given a new path or label
    skipped: list[Skipped]


class Synced(NamedTuple):
    new: int
    changed: int
    moved: int
    deleted: int
    skipped: list[Skipped]  # newly, or again after a change
    away: dict[str, int]  # how many files are kept, by the folder that is out of reach


@dataclass(frozen=True)
class Grower:
    contents: Contents
    registry: Registry
    runner: Runner
    model: Callable[[], Levels]

    def add(self, paths: Sequence[Path], labels: str | Path | None, columns: Columns) -> Added:
        """With `labels`, the choice of columns is for that table."""
        catalogue, state = self.contents.catalogue, self.contents.state
        own_columns = Columns(label=NO_LABELS) if labels else columns
        folder_columns = self._built_columns if own_columns == Columns() else own_columns
        offers = Offers(self.contents, homes := Homes(catalogue, folder_columns))
        folders = [str(path) for path in paths if path.is_dir()]
        for folder in folders:
            homes.follow(FolderRow(folder, "added", 0 if labels else state.settings["label_depth"]))
        for path in paths:
            if is_table(path):
                offers.add_listing(list_table(path, own_columns), is_table=True)
            else:
                offers.add_folder(path) if path.is_dir() else offers.add_file(path)
        if labels:
            offers.label_from(labels, paths[0], columns)
        removing.bring_back(catalogue, folders, offers)

        first_free = state.next_categories[state.default_tier]
        outcome = self._take_in(offers, homes, folders, is_sync=False)
        counts, readable = outcome.counts, offers.table.count("path IN (SELECT path FROM files)")
        if counts["deleted"]:
            self.runner.tell(
                f"Took out {counted(counts['deleted'], 'image')} that can no longer be found or read."
            )
        added, new_categories = (
            counts["new"] + counts["changed"],
            state.next_categories[state.default_tier] - first_free,
        )
        return Added(
            added, readable - added, new_categories, counts["moved"] + counts["relabelled"], outcome.skipped
        )

    def sync(self) -> Synced:
        catalogue = self.contents.catalogue
        catalogue.verify()
        add_missing_previews(self.contents, self.runner)
        offers = Offers(
            self.contents, homes := Homes(catalogue, self._built_columns), removing.removed_paths(catalogue)
        )
        for folder in homes.followed:
            if not homes.absent_above(folder):
                offers.add_folder(Path(folder), may_be_empty=True)
        removing.keep_out(self.contents, offers, homes)
        outcome = self._take_in(offers, homes, homes.outermost, is_sync=True)
        away = Counter(
            folder
            for folder, paths in offers.away.items()
            for path in paths
            if catalogue.files.find("path", path)
        )
        counts = outcome.counts
        return Synced(
            counts["new"] + counts["copied"],
            counts["changed"],
            counts["moved"],
            counts["deleted"],
            outcome.skipped,
            dict(away),
        )

    @property
    def _built_columns(self) -> Columns:
        """Those by which the build read the tables beside its images."""
        return Columns(*self.contents.state.settings.get("columns", ()))

    def _take_in(self, offers: Offers, homes: Homes, folders: Sequence[str], is_sync: bool) -> Reconciled:
        contents = self.contents
        intake = Intake(
            contents, offers, homes, self.runner, lambda: Reader(self.model(), contents.loading, self.runner)
        )
        deleted = offers.add_recorded(folders)
        intake.forget_left_out(folders, retries=not is_sync)
        intake.identify_changes()
        outcome = intake.record(deleted, "sync" if is_sync else "add")
        if not any(contents.catalogue.files.select("LIMIT 1")):
            raise PictierError("Every image is gone from its folder, so nothing was changed.")

        leaving, coming = (
            placing.without_files(contents, outcome.orphans),
            np.array(sorted(outcome.undescribed)),
        )
        batches = described(contents, intake.reader, coming) if len(coming) else iter(())
        is_due = regrouping.is_due(contents, len(contents.segments) - len(leaving) + len(coming))
        if is_due:
            for pictures, new in batches:
                contents.store_vectors(pictures, new)
        elif len(coming):
            placing.place(contents, restored_rule(contents.state.settings["index"], self.registry), batches)
        placing.retire(contents, leaving)
        if is_due:
            self.runner.tell(
                "The collection has more than doubled from a small start, so it is grouped again."
            )
            regrouping.regroup(contents, self.registry, self.runner)
        return outcome
