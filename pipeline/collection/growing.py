"""`add`, `sync` and `remove`. Existing pictures keep their categories, unless a small collection doubles."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pictier.pipeline.collection.edits import placing, regrouping
from pictier.pipeline.collection.edits.decisions import keep_reviews
from pictier.pipeline.collection.edits.selecting import Selector
from pictier.pipeline.collection.intake.homes import Homes
from pictier.pipeline.collection.intake.inputs import Paths, list_table
from pictier.pipeline.collection.intake.offers import Offers
from pictier.pipeline.collection.intake.reader import Reader
from pictier.pipeline.collection.intake.reconciling import Reconciled
from pictier.pipeline.collection.intake.taking_in import Intake, described
from pictier.pipeline.collection.model import Model, restored_rule
from pictier.pipeline.collection.storage.catalogue import under
from pictier.pipeline.collection.storage.contents import Contents
from pictier.pipeline.collection.storage.rows import FolderRow, LeftOutRow
from pictier.pipeline.config.registry import Registry
from pictier.pipeline.datasets import Columns
from pictier.pipeline.datasets.images import Skipped
from pictier.pipeline.datasets.tables.columns import NO_LABELS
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
    model: Callable[[], Model]

    def add(self, paths: Sequence[Path], labels: str | Path | None, columns: Columns) -> Added:
        """With `labels`, the choice of columns is for that table."""
        catalogue, state = self.contents.catalogue, self.contents.state
        own_columns = Columns(label=NO_LABELS) if labels else columns
        offers = Offers(catalogue, homes := Homes(catalogue, own_columns))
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
        for row in list(catalogue.left_out.select("WHERE kind = 'removed'")):
            if offers.table.find("path", row.path) or any(map(Path(row.path).is_relative_to, folders)):
                catalogue.left_out.drop([row])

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
        removed = list(catalogue.left_out.select("WHERE kind = 'removed'"))
        offers = Offers(catalogue, homes := Homes(catalogue), (row.path for row in removed))
        for folder in homes.followed:
            if not homes.absent_above(folder):
                offers.add_folder(Path(folder), may_be_empty=True)
        outcome = self._take_in(offers, homes, homes.outermost, is_sync=True)
        catalogue.left_out.drop(row for row in removed if homes.is_deleted(row.path))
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

    def _take_in(self, offers: Offers, homes: Homes, folders: Sequence[str], is_sync: bool) -> Reconciled:
        contents = self.contents
        intake = Intake(
            contents, offers, homes, self.runner, lambda: Reader(self.model(), contents.loading, self.runner)
        )
        deleted = offers.add_recorded(folders)
        intake.forget_left_out(folders, retries=not is_sync)
        intake.identify_changes()
        outcome = intake.record(deleted, needs_an_image=not is_sync)
        _check_some_are_left(contents, "Every image is gone from its folder, so nothing was changed.")

        leaving, coming = placing.without_files(contents, outcome.bereft), outcome.undescribed
        batches = described(contents, intake.reader, coming) if len(coming) else iter(())
        is_due = regrouping.is_due(contents, len(contents.segments) - len(leaving) + outcome.counts["new"])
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


def remove(contents: Contents, images: Paths) -> int:
    """A `sync` leaves them out too."""
    catalogue = contents.catalogue
    selector, homes, removed = Selector(contents), Homes(catalogue), []
    for path in selector.paths(images):
        condition, *bounds = under(path)
        catalogue.files.drop(files := selector.files_under(path))
        keep_reviews(catalogue, files)
        catalogue.left_out.drop(list(catalogue.left_out.select(f"WHERE {condition}", *bounds)))
        for row in catalogue.folders.select(f"WHERE {condition}", *bounds):
            homes.rows.pop(row.path, None)
        if homes.following(path):
            digest = catalogue.pictures[files[0].picture].digest if files and files[0].path == path else None
            catalogue.left_out.put([LeftOutRow(path, "removed", digest=digest)])
        removed += [file.picture for file in files]
    _check_some_are_left(contents, "That would remove every image. Delete the collection's folder instead.")
    placing.retire(contents, placing.without_files(contents, removed))
    homes.forget_empty()
    homes.save()
    return len(removed)


def _check_some_are_left(contents: Contents, refusal: str) -> None:
    if not any(contents.catalogue.files.select("LIMIT 1")):
        raise PictierError(refusal)
