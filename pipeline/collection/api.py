"""`Collection`: group, search, label, grow and look at a folder of images.

Only the storage is imported here. A method imports what else it needs, so that commands start quickly.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, TypeVar

from pictier.pipeline.collection.audit.reviews import Decision, decide, restore_reviews
from pictier.pipeline.collection.categories.assignments import restore_assignments
from pictier.pipeline.collection.categories.corrections import Corrections
from pictier.pipeline.collection.input_paths import (
    Paths,
    existing_paths,
    given_path,
    list_queries,
    local_path,
)
from pictier.pipeline.collection.labels.editing import restore_labels, set_labels, set_splits_and_groups
from pictier.pipeline.collection.listing import Member, is_named, members, table_of, vectors_of
from pictier.pipeline.collection.selection import Selector, Which
from pictier.pipeline.collection.storage.database import BATCH_ROWS
from pictier.pipeline.collection.storage.schema import FileRow, label_of
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.collection.transactions import Storage
from pictier.pipeline.config.registry import Registry
from pictier.pipeline.datasets import Columns
from pictier.pipeline.datasets.names import normalised_name
from pictier.pipeline.runtime.cache import MemoryCache, user_cache
from pictier.pipeline.runtime.console import say
from pictier.pipeline.runtime.files import encodable, write_atomically
from pictier.pipeline.runtime.filesystem.locations import absolute_location
from pictier.stages.arrays import Vectors, batched
from pictier.stages.errors import PictierError, check_choice

if TYPE_CHECKING:
    import pandas as pd

    from pictier.pipeline.collection.audit.diverse_subset import Pick
    from pictier.pipeline.collection.audit.duplicate_sets import Copy
    from pictier.pipeline.collection.audit.findings import Finding
    from pictier.pipeline.collection.export.exporter import Exported
    from pictier.pipeline.collection.labels.prediction import Labelled
    from pictier.pipeline.collection.search import Match
    from pictier.pipeline.collection.sync import Added, Synced, Updater
    from pictier.pipeline.model.levels import Levels
    from pictier.stages.index.embeddings import Embeddings
    from pictier.stages.protocols import Reranker

Files = TypeVar("Files", bound=Iterable[FileRow])
_SINCE = "this collection was built. Use the earlier ones, or build it again with --replace."


class Prediction(NamedTuple):
    query: str
    label: str | None
    category: int
    confidence: float | None  # the chance that the label is right


class Collection:
    """A saved set of images that can be grouped, labelled, cleaned and searched.

    Parameters
    ----------
    path : the folder that `Collection.build` or `pictier build` made.
    config_dir : needed only for a descriptor, rule or other part from outside the package.

    Every change is saved at once, whole or not at all. A parameter named `images` takes one path or several,
    of files, folders, archives or CSV lists. Each may be a URL. Mistakes raise `PictierError`.

    >>> collection = Collection.build("photos", "mine.pictier")
    >>> nearest = collection.search("query.jpg", k=3)
    """

    def __init__(self, path: str | Path, config_dir: str | Path | None = None) -> None:
        self.path, self._config_dir = local_path(path), config_dir
        self._storage, self._models = Storage(self.path), MemoryCache(1)
        self._storage.check()
        self.category = Corrections(self._storage, self._current_files)

    @classmethod
    def build(
        cls,
        images: str | Path,
        path: str | Path,
        overrides: Sequence[str] = (),
        *,
        model: str | Path | None = None,
        labels: str | Path | None = None,
        run: str | None = None,
        runs_dir: str | Path = "runs",
        tracking_uri: str | None = None,
        config_dir: str | Path | None = None,
        replace: bool = False,
    ) -> Self:
        """Embeds and clusters the images of a folder, an archive or a table, and returns the collection.

        Parameters
        ----------
        path : the folder to save it in.
        overrides : settings, as on the command line, such as `index.granularity=1.5`.
        model : describes both levels: `dinov2`, `siglip`, a name on huggingface.co or a folder.
        labels : a CSV of labels, in place of the folders' names.
        run : the id of a result to take the settings from, which is in `runs_dir` or at `tracking_uri`.
        replace : builds an existing collection again. It keeps labels, names and decisions.
        """
        from pictier.pipeline.collection.build import build, with_model

        overrides = overrides if model is None else with_model(str(model), overrides)
        defaults: list[str] = []
        training: list[tuple[str, str]] = []
        if run is not None:
            from pictier.pipeline.experiment.build_overrides import recipe_of_result

            defaults, training = recipe_of_result(run, runs_dir, tracking_uri, overrides)
        build(
            absolute_location(given_path(images)),
            local_path(path),
            overrides,
            labels,
            config_dir,
            replace,
            defaults,
            training,
        )
        return cls(path, config_dir)

    def __len__(self) -> int:
        """The number of files."""
        return self._storage.read(lambda snapshot: snapshot.catalogue.files.count())

    @property
    def skipped(self) -> dict[str, str]:
        """Why each file that could not be read was left out."""
        return self._storage.read(lambda snapshot: snapshot.catalogue.skipped())

    @property
    def tiers(self) -> list[int]:
        """The number of categories in each tier, coarse to fine."""
        return self._storage.read(lambda snapshot: snapshot.catalogue.pictures.tier_sizes())

    @property
    def default_tier(self) -> int:
        """The tier whose categories can be named and corrected, and which is used if none is given."""
        return self._storage.read(lambda snapshot: snapshot.state.default_tier)

    def add(
        self,
        images: Paths,
        *,
        labels: str | Path | None = None,
        path_column: str | None = None,
        label_column: str | Sequence[str] | None = None,
    ) -> Added:
        """Adds images, and watches any folder among them from now on. Returns the counts.

        Parameters
        ----------
        labels : a CSV of labels for them.
        path_column, label_column : the table's columns, by header, if they are not to be guessed.
        """
        paths = existing_paths(images)
        with self._storage.changing() as snapshot:
            return self._updater(snapshot).add(paths, labels, Columns(path_column, label_column))

    def sync(self) -> Synced:
        """Brings the collection up to date with new, changed, moved and deleted files. Returns the counts."""
        with self._storage.changing() as snapshot:
            return self._updater(snapshot).sync()

    def remove(self, images: Paths) -> int:
        """Takes images out of the collection, and returns how many. No file is deleted."""
        from pictier.pipeline.collection import removal

        with self._storage.changing() as snapshot:
            return removal.remove(snapshot, self._current_paths(snapshot, _listed(images)))

    def label(
        self,
        label: str | None = None,
        images: Paths | None = None,
        *,
        category: Which | None = None,
        clear: bool = False,
    ) -> int:
        """Sets or clears the label of some images. Returns the number of files.

        Parameters
        ----------
        images, category : one of the two. A category is a number or a name.
        clear : removes their labels, and is given in place of a `label`.
        """
        text = None if label is None else normalised_name(encodable(str(label)))
        if bool(text) == clear:
            raise PictierError("Give a label, or --clear: one of the two.")
        if (images is None) == (category is None):
            raise PictierError("Give images or --category: one of the two.")
        with self._storage.changing() as snapshot:
            if images is None:
                files = Selector(snapshot).files_of_category(str(category))
            else:
                files = self._current_files(snapshot, images)
            set_labels(snapshot.catalogue, ((file, text or None) for file in files), "user")
        return len(files)

    def label_each(self, labels: Mapping[str, str], *, overwrite: bool = True) -> int:
        """Gives each path its label, as one change. Returns the number of files labelled.

        Parameters
        ----------
        overwrite : if false, an image that has a label keeps it.
        """
        texts = {path: normalised_name(encodable(label)) for path, label in labels.items()}
        if not all(texts.values()):
            raise PictierError("A label is empty. Nothing was changed.")
        with self._storage.changing() as snapshot:
            given = list(
                self._current(
                    snapshot,
                    lambda selector: {
                        file: text for path, text in texts.items() for file in selector.files(path)
                    },
                ).items()
            )
            if not overwrite:
                entries = snapshot.catalogue.entries_among([file.id for file, _ in given])
                given = [
                    pair for pair, entry in zip(given, entries, strict=True) if label_of(*entry)[0] is None
                ]
            set_labels(snapshot.catalogue, given, "user")
        return len(given)

    def label_from(
        self,
        csv: str | Path,
        *,
        path_column: str | None = None,
        label_column: str | Sequence[str] | None = None,
    ) -> int:
        """Takes a table's labels, splits and groups, in place of any others. Returns the count of labels.

        Parameters
        ----------
        path_column, label_column : the table's columns, by header, if they are not to be guessed.
        """
        with self._storage.changing() as snapshot:
            rows = self._current(
                snapshot, lambda selector: dict(selector.rows_in(csv, Columns(path_column, label_column)))
            )
            labels = [(file, row.label) for file, row in rows.items() if row.label]
            set_labels(snapshot.catalogue, labels, "csv")
            now = snapshot.catalogue.files.with_keys([file.id for file in rows])
            set_splits_and_groups(
                snapshot.catalogue,
                ((file, row.split, row.group) for file, row in zip(now, rows.values(), strict=True)),
            )
        return len(labels)

    def regroup(self, *, granularity: float | None = None, categories: int | None = None) -> None:
        """Clusters all images again. Categories' numbers, names and corrections are kept.

        Parameters
        ----------
        granularity : higher values give more categories. It is stored for later calls.
        categories : how many to form, in place of a `granularity`. It is stored too.
        """
        from pictier.pipeline.collection.categories import refit_and_cluster
        from pictier.pipeline.runtime.runner import Runner

        with self._storage.changing() as snapshot:
            snapshot.verify()
            refit_and_cluster.regroup_as_asked(
                snapshot, Registry(self._config_dir), Runner(user_cache()), granularity, categories
            )

    def review(self, decision: Decision, images: Paths, *, finding: str | None = None) -> int:
        """Stores a decision about duplicates or findings. Returns the number of files.

        Parameters
        ----------
        decision : "keep" prefers a file to its copies, "separate" says that it is no copy, "discard" leaves
            it out of exports, "dismiss" hides its findings, and "clear" removes all decisions.
        finding : the one kind of finding to dismiss.
        """
        with self._storage.changing() as snapshot:
            files = self._current_files(snapshot, images)
            decide(snapshot.catalogue, files, decision, finding, snapshot.state.revision + 1)
        return len(files)

    def undo(self, *, revision: int | None = None) -> str:
        """Takes back the last change of labels, categories or decisions, and returns its description.

        Parameters
        ----------
        revision : if given, it refuses unless the collection is still at this revision.
        """
        with self._storage.changing() as snapshot:
            if revision not in (None, snapshot.state.revision):
                raise PictierError("The collection has changed meanwhile, so nothing was undone. Look again.")
            if not (change := snapshot.catalogue.last_change()):
                raise PictierError("There is no change of labels or categories to undo.")
            match change.kind:
                case "labels":
                    restore_labels(snapshot.catalogue, change.earlier)
                case "reviews":
                    restore_reviews(snapshot.catalogue, change.earlier)
                case "categories":
                    restore_assignments(snapshot, change.earlier)
            snapshot.catalogue.pop_change(change)
        return change.description

    def groups(self, tier: int | None = None, *, named: str = "") -> list[Member]:
        """Each file's path and category, ordered by category.

        Parameters
        ----------
        tier : an index into `tiers`, or None for the default one.
        named : lists only the files whose name has each of these words.
        """
        return list(self.iter_groups(tier, named=named))

    def iter_groups(self, tier: int | None = None, *, named: str = "") -> Iterator[Member]:
        """As `groups`, without holding all rows in memory."""
        is_wanted = is_named(named)
        with self._storage.reading() as snapshot:
            yield from (member for member in members(snapshot, tier) if is_wanted(member.path))

    def labels(self) -> list[Labelled]:
        """Each file's label and its source. An unlabelled file gets a suggestion, with its confidence."""
        from pictier.pipeline.collection.labels.prediction import labels_with_suggestions

        return self._storage.read(lambda snapshot: list(labels_with_suggestions(snapshot)))

    def table(self) -> pd.DataFrame:
        """A row for each file: its path, category, name, label, source, digest and each tier's category."""
        return self._storage.read(table_of)

    def vectors(self, level: Literal["category", "object"] = "object") -> Vectors:
        """(N, D): this level's vector for each row of `table()`."""
        return self._storage.read(lambda snapshot: vectors_of(snapshot, level))

    def search(
        self,
        images: Paths | None = None,
        k: int = 5,
        *,
        text: str | Sequence[str] | None = None,
        path_column: str | None = None,
        rerank: str | Reranker | None = None,
    ) -> list[Match]:
        """Finds each query's `k` nearest files. Returns a row for each query and rank.

        Parameters
        ----------
        images, text : one of the two. Text needs a collection built with an image-and-text model.
        path_column : the column of paths in any CSV among the `images`.
        rerank : "expand" searches again with each query's first results averaged in, and "match" orders those
            by their local features. It may also name a re-ranker of yours, or be one: `LocalMatching(30)`.
        """
        from pictier.pipeline.collection.search import matches, nearest_pictures, phrases, word_level
        from pictier.pipeline.model.reranking import Reranking

        if k < 1:
            raise PictierError(f"k={k} must be 1 or more.")
        if text is not None and rerank not in (None, "none"):
            raise PictierError("--rerank needs a query image. Leave it out of a search by --text.")
        if (images is None) == (text is None):
            raise PictierError("Search by images or by --text: give one of the two.")
        given = _listed(images or ())

        def by_images(snapshot: Snapshot) -> list[Match]:
            reranking = Reranking.chosen(rerank, self._config_dir, partial(self._model, snapshot))
            names, queries = self._describe(snapshot, given, path_column)
            return matches(snapshot, names, k, partial(nearest_pictures, snapshot, reranking, names, queries))

        def by_words(snapshot: Snapshot) -> list[Match]:
            names, (level, descriptor) = phrases(_listed(text or ())), word_level(self._model(snapshot))
            x = descriptor.transform_text(names)
            return matches(snapshot, names, k, partial(snapshot.index().nearest_to_words, x, level=level))

        return self._storage.read(by_images if text is None else by_words)

    def pairs(self, k: int = 20) -> list[tuple[str, str]]:
        """The pairs of files to match for 3-D reconstruction, each once, as paths from the images' folder.

        Parameters
        ----------
        k : how many of its nearest images each is paired with. A few more pairs join all into one graph.
        """
        from pictier.pipeline.collection.pairs import pairs_of

        if k < 1:
            raise PictierError(f"k={k} must be 1 or more.")
        return self._storage.read(lambda snapshot: pairs_of(snapshot, k))

    def classify(
        self, images: Paths, *, words: str | Sequence[str] | None = None, path_column: str | None = None
    ) -> list[Prediction]:
        """Returns each image's likeliest label, with its confidence and the nearest image's category.

        Parameters
        ----------
        words : classes to choose from, in place of the labels. They need an image-and-text model.
        path_column : the column of paths in any CSV among the `images`.
        """
        from pictier.pipeline.collection.search import phrases

        choices = None if words is None else phrases(words.split(",") if isinstance(words, str) else words)
        if choices is not None and len(choices) < 2:
            raise PictierError("Give two words or more to choose from, such as --words cat,dog.")
        return self._storage.read(partial(self._classify, _listed(images), choices, path_column))

    def copies(self, *, similar: bool = False) -> list[Copy]:
        """Finds duplicates. Returns a row for each file, set by set. `similar` adds frames of one scene."""
        from pictier.pipeline.collection.audit.duplicate_scan import scan_duplicates
        from pictier.pipeline.collection.audit.duplicate_sets import copy_rows

        return [row for _, row in copy_rows(self._storage.read(scan_duplicates), similar)]

    def check(self) -> list[Finding]:
        """Finds leaks, doubtful labels, bad images and outliers. Returns them with the worst first."""
        from pictier.pipeline.collection.audit.duplicate_scan import scan_duplicates
        from pictier.pipeline.collection.audit.findings import faults

        return [
            fault.shown()
            for fault in self._storage.read(lambda snapshot: faults(snapshot, scan_duplicates(snapshot)))
        ]

    def pick(self, n: int) -> list[Pick]:
        """Returns up to `n` diverse images with no duplicates among them: those to label first."""
        from pictier.pipeline.collection.audit.diverse_subset import picks
        from pictier.pipeline.collection.audit.duplicate_scan import scan_duplicates

        if n < 1:
            raise PictierError(f"n={n} must be 1 or more.")
        return [
            pick
            for _, pick in self._storage.read(lambda snapshot: picks(snapshot, scan_duplicates(snapshot), n))
        ]

    def export(
        self,
        folder: str | Path,
        *,
        by: Literal["category", "label"] = "category",
        link: bool = False,
        tier: int | None = None,
        without_copies: bool = False,
        format: Literal["folders", "parquet"] = "folders",
    ) -> Exported:
        """Copies the images into a folder for each category or label. A second call brings it up to date.

        Parameters
        ----------
        folder : a name that ends in .csv gets only a manifest of the files where they are.
        link : makes symbolic links in place of copies.
        tier : an index into `tiers`, or None for the default one.
        without_copies : takes one file of each set of copies.
        format : "parquet" writes a new folder of Parquet files, which `datasets.load_dataset` reads.

        Returns how many files were written and how many were there already, and the paths of any missing.
        """
        from pictier.pipeline.collection.export.exporter import export, export_parquet

        check_choice("format", format, ("folders", "parquet"))
        if format == "parquet" and link:
            raise PictierError("Parquet files hold the images themselves. Leave out --link.")
        with self._storage.reading() as snapshot:
            if format == "parquet":
                return export_parquet(snapshot, local_path(folder), tier, without_copies)
            return export(snapshot, local_path(folder), by, tier, link, without_copies)

    def open(self, port: int = 0, *, browser: bool = True) -> None:
        """Serves the app on loopback until it is interrupted. Port 0 is any free one."""
        from pictier.pipeline.app.server import serve

        serve(self, port, browser)

    def report(self, file: str | Path) -> None:
        """Writes the gallery: one HTML file that needs nothing else."""
        from pictier.pipeline.app.offline_page import offline_page

        file = local_path(file)
        if file.suffix.lower() not in (".html", ".htm") or not file.parent.is_dir():
            raise PictierError(f"{file} must be an .html file in a folder that exists.")
        page = offline_page(self.path)
        write_atomically(file, page.encode("utf-8", "replace"))

    def _classify(
        self, images: list[str | Path], words: list[str] | None, path_column: str | None, snapshot: Snapshot
    ) -> list[Prediction]:
        from pictier.pipeline.collection.labels.prediction import LabelPredictor
        from pictier.pipeline.collection.search import word_level
        from pictier.stages.index.classifiers.zero_shot import zero_shot

        if words:
            level, descriptor = word_level(self._model(snapshot))
        names, queries = self._describe(snapshot, images, path_column)
        nearest = snapshot.catalogue.pictures.with_keys(
            snapshot.index().category_neighbours(queries).tolist()
        )
        categories = list(map(snapshot.category_of, nearest))
        if words:
            classes, found = words, zero_shot(descriptor, queries.by_level[level], words)
        elif classes := (predictor := LabelPredictor(snapshot)).classes:
            found = predictor.classify(queries, Registry(self._config_dir))
        else:
            return [
                Prediction(name, None, number, None) for name, number in zip(names, categories, strict=True)
            ]
        labels = [classes[code] for code in found.labels]
        return list(map(Prediction, names, labels, categories, found.confidences.round(3).tolist()))

    def _current(self, snapshot: Snapshot, select: Callable[[Selector], Files]) -> Files:
        """The selected files. If one of them has changed on disk, the collection is synced first."""
        files = select(Selector(snapshot))
        for some in batched(files, BATCH_ROWS):
            pictures = snapshot.catalogue.pictures.with_keys([file.picture for file in some])
            if any(map(snapshot.has_changed, some, (picture.digest for picture in pictures))):
                say("Some of these files have changed, so the collection is synced first.")
                self._updater(snapshot).sync()
                return select(Selector(snapshot))
        return files

    def _current_files(self, snapshot: Snapshot, images: Paths) -> list[FileRow]:
        given = _listed(images)
        return self._current(snapshot, lambda selector: selector.files(given))

    def _current_paths(self, snapshot: Snapshot, given: list[str | Path]) -> list[str]:
        self._current(
            snapshot,
            lambda selector: [
                file for path in selector.paths(given) for file in snapshot.catalogue.files.under(path)
            ],
        )
        return Selector(snapshot).paths(given)

    def _updater(self, snapshot: Snapshot) -> Updater:
        from pictier.pipeline.collection.sync import Updater
        from pictier.pipeline.runtime.runner import Runner

        return Updater(
            snapshot, Registry(self._config_dir), Runner(user_cache()), partial(self._model, snapshot)
        )

    def _model(self, snapshot: Snapshot) -> Levels:
        from pictier.pipeline.model.levels import Levels

        levels = snapshot.state.settings.levels
        return self._models.get(
            [snapshot.state.models, levels],
            lambda: Levels.restore(levels, snapshot.learned_arrays(), Registry(self._config_dir), _SINCE),
        )

    def _describe(
        self, snapshot: Snapshot, images: list[str | Path], path_column: str | None
    ) -> tuple[list[str], Embeddings]:
        from pictier.pipeline.collection.search import advice_on_words, describe_queries, typed_words

        if typed := typed_words(images):
            raise PictierError(f"{typed} does not exist. {advice_on_words(typed, self._model(snapshot))}")
        return describe_queries(snapshot, list_queries(images, path_column), partial(self._model, snapshot))


def _listed(given: Any) -> list[Any]:
    return [given] if isinstance(given, str | Path) else list(given)
