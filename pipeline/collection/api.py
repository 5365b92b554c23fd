"""`Collection`: group, search, label, grow and look at a folder of images.

Only the storage is imported here. A method imports what else it needs, so that commands start quickly.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, Self, TypeVar

from pictier.pipeline.collection.audit.reviews import Decision, decide, restore_reviews
from pictier.pipeline.collection.categories.assignments import restore_assignments
from pictier.pipeline.collection.categories.corrections import Corrections
from pictier.pipeline.collection.input_paths import (
    Paths,
    existing_paths,
    given_path,
    given_paths,
    list_queries,
    local_path,
)
from pictier.pipeline.collection.labels.editing import restore_labels, set_labels, set_splits_and_groups
from pictier.pipeline.collection.listing import Member, is_named, members, table_of, vectors_of
from pictier.pipeline.collection.rows import Row, Rows
from pictier.pipeline.collection.selection import Selector, Which
from pictier.pipeline.collection.storage.database import BATCH_ROWS
from pictier.pipeline.collection.storage.schema import FileRow, label_of
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.collection.transactions import Storage
from pictier.pipeline.config.registry import Registry
from pictier.pipeline.datasets import Columns
from pictier.pipeline.datasets.names import normalised_name
from pictier.pipeline.datasets.tables.data_frames import as_file, is_frame
from pictier.pipeline.runtime.cache import MemoryCache, user_cache
from pictier.pipeline.runtime.console import activity, say
from pictier.pipeline.runtime.environment import without_telemetry
from pictier.pipeline.runtime.files import encodable, write_atomically
from pictier.pipeline.runtime.filesystem.locations import absolute_location
from pictier.stages.arrays import Vectors, batched
from pictier.stages.errors import PictierError

if TYPE_CHECKING:
    import pandas as pd

    from pictier.pipeline.collection.audit.diverse_subset import Pick
    from pictier.pipeline.collection.audit.duplicate_sets import Copy
    from pictier.pipeline.collection.audit.findings import Finding
    from pictier.pipeline.collection.export.exporter import Exported
    from pictier.pipeline.collection.labels.prediction import Labelled
    from pictier.pipeline.collection.search import Match
    from pictier.pipeline.collection.sync import Added, Synced, Updater
    from pictier.pipeline.config.python_overrides import Overrides
    from pictier.pipeline.datasets import Item
    from pictier.pipeline.datasets.images import Source
    from pictier.pipeline.datasets.in_memory import Images
    from pictier.pipeline.model.levels import Levels
    from pictier.stages.extract import Loading
    from pictier.stages.index.embeddings import Embeddings
    from pictier.stages.protocols import Reranker

Files = TypeVar("Files", bound=Iterable[FileRow])
_SINCE = "this collection was built. Use the earlier ones, or build it again with --replace."


class Prediction(NamedTuple):
    """The label that `Collection.classify` gives one image.

    Attributes
    ----------
    query : str
        The image's path, or `image N` for the image in memory at position N, counted from 0.
    label : str or None
        The likeliest label. It is None if the collection has no labels.
    category : int
        The category of the nearest image.
    confidence : float or None
        The chance that the label is right, from 0 to 1.

    Examples
    --------
    >>> collection.classify("query.jpg")[0]
    Prediction(query='...query.jpg', label='dots', category=..., confidence=...)
    """

    query: str
    label: str | None
    category: int
    confidence: float | None


class Collection:
    """A saved set of images that can be grouped, labelled, cleaned and searched.

    `Collection.build` makes one, and `Collection(path)` opens one that exists. It stores the images' paths
    and vectors, and never changes the files. Every change is saved at once, and an interrupted change
    leaves nothing behind. A mistake raises `PictierError`. A notebook shows a collection as thumbnails of
    its largest categories.

    Parameters
    ----------
    path : str or Path
        The folder that `Collection.build` or `pictier build` made.
    config_dir : str or Path, optional
        The folder of any descriptors, rules or other parts of your own that the collection uses.

    Attributes
    ----------
    path : Path
        The collection's folder.
    category : Corrections
        Its methods list, rename, merge and split the categories, and move images between them.

    Examples
    --------
    >>> collection = pictier.Collection("mine.pictier")
    >>> len(collection)
    38
    >>> collection.search("query.jpg", k=1)[0].path
    '...photos/dots/...jpg'
    """

    def __init__(self, path: str | Path, config_dir: str | Path | None = None) -> None:
        self.path, self._config_dir = local_path(path), config_dir
        self._storage, self._models = Storage(self.path), MemoryCache(1)
        self._storage.check()
        self.category = Corrections(self._storage, self._current_files)

    @classmethod
    def build(
        cls,
        images: str | Path | pd.DataFrame,
        path: str | Path,
        overrides: Overrides = (),
        *,
        model: str | Path | None = None,
        labels: str | Path | pd.DataFrame | None = None,
        run: str | None = None,
        runs_dir: str | Path = "runs",
        tracking_uri: str | None = None,
        config_dir: str | Path | None = None,
        replace: bool = False,
    ) -> Self:
        """Describe and cluster a set of images, and save it as a collection.

        Parameters
        ----------
        images : str, Path or pandas.DataFrame
            A folder, an archive, a table or a URL. The names of a folder's subfolders become labels. A
            DataFrame needs a column of paths, and may have the columns `label`, `split` and `group`. Its
            relative paths start at the working folder.
        path : str or Path
            The new or empty folder to save the collection in.
        overrides : dict or list of str, optional
            The settings that differ from the defaults, such as `{"index.granularity": 1.5}` or
            `["index.granularity=1.5"]`.
        model : str or Path, optional
            A pretrained model to describe the images with: `"dinov2"`, `"siglip"`, a name on huggingface.co,
            or a folder. By default no pretrained model is used.
        labels : str, Path or pandas.DataFrame, optional
            A table of paths and labels, which are used in place of the folders' names.
        run : str, optional
            The `key` or `run_id` of an experiment's result, whose settings are to be used.
        runs_dir : str or Path
            The folder of the MLflow store that holds that result.
        tracking_uri : str, optional
            The MLflow store that holds it, in place of `runs_dir`.
        config_dir : str or Path, optional
            The folder of any parts of your own.
        replace : bool
            Whether to build an existing collection again. Its labels, names and decisions are kept.

        Returns
        -------
        Collection
            The new collection.

        Examples
        --------
        >>> built = pictier.Collection.build("photos", "three.pictier", {"index.categories": 3})
        >>> len(built)
        38
        """
        from pictier.pipeline.collection.build import build, with_model
        from pictier.pipeline.config.python_overrides import override_list, relative_to_working_folder

        overrides = override_list(overrides)
        overrides = overrides if model is None else with_model(str(model), overrides)
        defaults: list[str] = []
        training: list[tuple[str, str]] = []
        if run is not None:
            with without_telemetry():
                from pictier.pipeline.experiment.build_overrides import recipe_of_result

                defaults, training = recipe_of_result(run, runs_dir, tracking_uri, overrides)
        if is_frame(images):
            overrides = [relative_to_working_folder(), *overrides]
        with as_file(images) as images, as_file(labels) as labels, activity("Building the collection"):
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

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self.path)!r})"

    def _repr_html_(self) -> str:
        from pictier.pipeline.collection.display import collection_html

        return self._storage.read(partial(collection_html, self.path.name))

    @property
    def skipped(self) -> dict[str, str]:
        """The files that could not be read.

        Returns
        -------
        dict of str to str
            The reason for each path.

        Examples
        --------
        >>> collection.skipped
        {}
        """
        return self._storage.read(lambda snapshot: snapshot.catalogue.skipped())

    @property
    def tiers(self) -> list[int]:
        """The sizes of the tiers, which are nested clusterings of the images from coarse to fine.

        Returns
        -------
        list of int
            The number of categories in each tier.

        Examples
        --------
        >>> collection.tiers[collection.default_tier] == len(collection.category.sizes())
        True
        """
        return self._storage.read(lambda snapshot: snapshot.catalogue.pictures.tier_sizes())

    @property
    def default_tier(self) -> int:
        """The tier whose categories can be named and corrected, and which is used if none is given.

        Returns
        -------
        int
            An index into `tiers`.

        Examples
        --------
        >>> collection.groups() == collection.groups(collection.default_tier)
        True
        """
        return self._storage.read(lambda snapshot: snapshot.state.default_tier)

    def add(
        self,
        images: Paths,
        *,
        labels: str | Path | pd.DataFrame | None = None,
        path_column: str | None = None,
        label_column: str | Sequence[str] | None = None,
    ) -> Added:
        """Add images. A folder is watched from then on, so `sync` finds its new files.

        Parameters
        ----------
        images : str, Path or list of them
            Files, folders, archives, tables or URLs.
        labels : str, Path or pandas.DataFrame, optional
            A table of their paths and labels.
        path_column : str, optional
            The header of the table's column of paths. By default it is guessed.
        label_column : str or list of str, optional
            The header of its column of labels, or those of one-hot columns. By default it is guessed.

        Returns
        -------
        Added
            How many images were added, and how many were there already.

        Examples
        --------
        >>> collection.add("more-photos").added
        8
        """
        paths = existing_paths(images)
        with as_file(labels) as labels, self._storage.changing() as snapshot:
            return self._updater(snapshot).add(paths, labels, Columns(path_column, label_column))

    def sync(self) -> Synced:
        """Bring the collection up to date with new, changed, moved and deleted files.

        Returns
        -------
        Synced
            The number of files of each kind.

        Examples
        --------
        >>> import os
        >>> os.remove("photos/dots/000.jpg")
        >>> collection.sync().deleted
        1
        """
        with self._storage.changing() as snapshot:
            return self._updater(snapshot).sync()

    def remove(self, images: Paths) -> int:
        """Take images out of the collection. No file is deleted.

        Parameters
        ----------
        images : str, Path or list of them
            Files of the collection, folders that hold some, or tables that list some.

        Returns
        -------
        int
            The number of files that were taken out.

        Examples
        --------
        >>> collection.remove("photos/bricks")
        12
        """
        from pictier.pipeline.collection import removal

        with self._storage.changing() as snapshot:
            return removal.remove(snapshot, self._current_paths(snapshot, given_paths(images)))

    def label(
        self,
        label: str | None = None,
        images: Paths | None = None,
        *,
        category: Which | None = None,
        clear: bool = False,
    ) -> int:
        """Set or clear the label of some images, or of a whole category.

        Parameters
        ----------
        label : str, optional
            The label to give them.
        images : str, Path or list of them, optional
            Files of the collection, folders that hold some, or tables that list some.
        category : int or str, optional
            The number or name of a category, in place of `images`.
        clear : bool
            Whether to remove their labels. Give it in place of `label`.

        Returns
        -------
        int
            The number of files.

        Examples
        --------
        >>> collection.label("walls", "photos/bricks")
        12
        """
        text = None if label is None else normalised_name(encodable(str(label)))
        if bool(text) == clear:
            raise PictierError("Give a label to set, or --clear to remove labels, but not both.")
        if (images is None) == (category is None):
            raise PictierError("Give images or --category to say what to label, but not both.")
        with self._storage.changing() as snapshot:
            if images is None:
                files = Selector(snapshot).files_of_category(str(category))
            else:
                files = self._current_files(snapshot, images)
            set_labels(snapshot.catalogue, ((file, text or None) for file in files), "user")
        return len(files)

    def label_each(self, labels: Mapping[str, str], *, overwrite: bool = True) -> int:
        """Give each of several images its own label, as one change.

        Parameters
        ----------
        labels : dict of str to str
            The label for each path.
        overwrite : bool
            If it is false, an image that has a label keeps it.

        Returns
        -------
        int
            The number of files that were labelled.

        Examples
        --------
        >>> collection.label_each({"photos/dots/000.jpg": "small", "photos/dots/001.jpg": "large"})
        2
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
        csv: str | Path | pd.DataFrame,
        *,
        path_column: str | None = None,
        label_column: str | Sequence[str] | None = None,
    ) -> int:
        """Take labels, splits and groups from a table, in place of those that its images had.

        Parameters
        ----------
        csv : str, Path or pandas.DataFrame
            The table. It needs a column of paths, and one of labels, splits or groups.
        path_column : str, optional
            The header of the table's column of paths. By default it is guessed.
        label_column : str or list of str, optional
            The header of its column of labels, or those of one-hot columns. By default it is guessed.

        Returns
        -------
        int
            The number of files that were labelled.

        Examples
        --------
        >>> import pandas as pd
        >>> collection.label_from(pd.DataFrame({"path": ["photos/dots/000.jpg"], "label": ["small"]}))
        1
        """
        with as_file(csv) as csv, self._storage.changing() as snapshot:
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
        """Cluster all the images again. The categories' numbers, names and corrections are kept.

        Parameters
        ----------
        granularity : float, optional
            Higher values give more categories. It is stored for later calls.
        categories : int, optional
            How many categories to form, in place of a `granularity`. It is stored too.

        Examples
        --------
        >>> collection.remove("photos/waves/blank.jpg")
        1
        >>> collection.regroup(categories=2)
        >>> len(collection.category.sizes())
        2
        """
        from pictier.pipeline.collection.categories import refit_and_cluster
        from pictier.pipeline.runtime.runner import Runner

        with self._storage.changing() as snapshot, activity("Clustering"):
            snapshot.verify()
            refit_and_cluster.regroup_as_asked(
                snapshot, Registry(self._config_dir), Runner(user_cache()), granularity, categories
            )

    def review(self, decision: Decision, images: Paths, *, finding: str | None = None) -> int:
        """Store a decision about some copies or findings.

        Parameters
        ----------
        decision : {"keep", "separate", "discard", "dismiss", "clear"}
            `"keep"` prefers a file to its copies, and `"separate"` says that it is not a copy. `"discard"`
            leaves it out of exports, and `"dismiss"` hides its findings. `"clear"` removes all decisions.
        images : str, Path or list of them
            Files of the collection, folders that hold some, or tables that list some.
        finding : str, optional
            The one kind of finding to dismiss, such as `"outlier"`.

        Returns
        -------
        int
            The number of files.

        Examples
        --------
        >>> collection.review("dismiss", "photos/waves/blank.jpg")
        1
        """
        with self._storage.changing() as snapshot:
            files = self._current_files(snapshot, images)
            decide(snapshot.catalogue, files, decision, finding, snapshot.state.revision + 1)
        return len(files)

    def undo(self, *, revision: int | None = None) -> str:
        """Take back the last change of labels, categories or decisions.

        Parameters
        ----------
        revision : int, optional
            If it is given, nothing is undone unless the collection is still at this revision. The app uses
            it, so as not to undo what another program has done meanwhile.

        Returns
        -------
        str
            A description of the change.

        Examples
        --------
        >>> collection.label("walls", "photos/bricks")
        12
        >>> description = collection.undo()
        >>> "walls" in set(collection.table().label)
        False
        """
        with self._storage.changing() as snapshot:
            if revision not in (None, snapshot.state.revision):
                raise PictierError(
                    "The collection has changed meanwhile, so nothing was undone. Check what its last change "
                    "is now, and undo again if you still want to."
                )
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

    def groups(self, tier: int | None = None, *, named: str = "") -> Rows[Member]:
        """List every file with its category.

        Parameters
        ----------
        tier : int, optional
            An index into `Collection.tiers`. The default is `Collection.default_tier`.
        named : str, optional
            Only the files whose name contains each of these words are listed.

        Returns
        -------
        Rows of Member
            A row for each file, ordered by category and then by path.

        Examples
        --------
        >>> category_of = dict(collection.groups())
        >>> len(category_of)
        38
        """
        return self._rows(self.iter_groups(tier, named=named), [*Member._fields, "name", "label"])

    def iter_groups(self, tier: int | None = None, *, named: str = "") -> Iterator[Member]:
        """Yield the rows of `groups` one by one, without holding them all in memory.

        Parameters
        ----------
        tier : int, optional
            An index into `Collection.tiers`. The default is `Collection.default_tier`.
        named : str, optional
            Only the files whose name contains each of these words are listed.

        Yields
        ------
        Member
            A file with its category.

        Examples
        --------
        >>> [member.label for member in collection.iter_groups(named="copy")]
        ['dots']
        """
        is_wanted = is_named(named)
        with self._storage.reading() as snapshot:
            yield from (member for member in members(snapshot, tier) if is_wanted(member.path))

    def labels(self) -> Rows[Labelled]:
        """List every file's label. A file that has none gets a suggestion, which is not stored.

        Returns
        -------
        Rows of Labelled
            A row for each file.

        Examples
        --------
        >>> collection.label(images="photos/dots/000.jpg", clear=True)
        1
        >>> [row.label for row in collection.labels() if row.source == "suggested"]
        ['dots']
        """
        from pictier.pipeline.collection.labels.prediction import Labelled, labels_with_suggestions

        return self._rows(
            self._storage.read(lambda snapshot: list(labels_with_suggestions(snapshot))), Labelled._fields
        )

    def table(self) -> pd.DataFrame:
        """List all that is known of the files, as a DataFrame.

        Returns
        -------
        pandas.DataFrame
            A row for each file. The columns are its `path`, its `category` and that category's `name`, its
            `label` and that label's `source`, the `digest` of its content, and its category in each tier, as
            `tier_0` and so on.

        Examples
        --------
        >>> collection.table().label.value_counts().sort_index().to_dict()
        {'bricks': 12, 'dots': 13, 'waves': 13}
        """
        return self._storage.read(table_of)

    def to_frame(self) -> pd.DataFrame:
        """Convert the collection to a DataFrame, as its results can be.

        Returns
        -------
        pandas.DataFrame
            The same as `table` returns.

        Examples
        --------
        >>> collection.to_frame().equals(collection.table())
        True
        """
        return self.table()

    def vectors(self, level: Literal["category", "object"] = "object") -> Vectors:
        """Read the images' vectors.

        Parameters
        ----------
        level : {"object", "category"}
            The category level is the one that clusters the images, and the object level tells similar images
            apart.

        Returns
        -------
        ndarray of shape (n_files, n_dimensions)
            A float32 vector for each row of `table`.

        Examples
        --------
        >>> collection.vectors("category").shape
        (38, ...)
        """
        return self._storage.read(lambda snapshot: vectors_of(snapshot, level))

    def search(
        self,
        images: Images | None = None,
        k: int = 5,
        *,
        text: str | Sequence[str] | None = None,
        path_column: str | None = None,
        rerank: str | Reranker | None = None,
    ) -> Rows[Match]:
        """Find the files that are most like each query.

        The forms of one picture give one answer. A PIL image is turned upright and converted to sRGB as its
        file would be. An array has no such metadata, so it must be upright and in RGB order already. The
        pixels of a large JPEG that is not in the collection give slightly different distances from its file,
        because files are decoded at a reduced size.

        Parameters
        ----------
        images : image or list of images, optional
            Each is a path or URL, the bytes of a file, a file opened in binary mode, a PIL image, or an array
            of shape (H, W), (H, W, 3) or (H, W, 4). An array is uint8, uint16, or floats from 0 to 1, and one
            with four axes is a list of images. A path may also be a folder, an archive or a table of images.
        k : int
            How many files to find for each query.
        text : str or list of str, optional
            Descriptions to search by, in place of `images`. The collection must have been built with an
            image-and-text model, such as `model="siglip"`.
        path_column : str, optional
            The header of the column of paths in any table among the `images`.
        rerank : "expand", "match" or Reranker, optional
            `"expand"` searches again with each query's first results averaged in, and `"match"` orders those
            results by their local features. It may also be the name of a re-ranker of your own, or an
            instance such as `LocalMatching(30)`.

        Returns
        -------
        Rows of Match
            Up to `k` rows for each query, with the nearest first.

        Examples
        --------
        >>> from PIL import Image
        >>> matches = collection.search(Image.open("photos/dots/005.jpg"), k=3)
        >>> matches[0]
        Match(query='image 0', rank=1, path='...photos/dots/005.jpg', distance=0.0, category=...)
        >>> matches.to_frame().shape
        (3, 5)
        """
        from pictier.pipeline.collection.search import Match, matches, nearest_pictures, phrases, word_level
        from pictier.pipeline.model.reranking import Reranking

        if k < 1:
            raise PictierError(f"k={k} must be 1 or more.")
        if text is not None and rerank not in (None, "none"):
            raise PictierError("--rerank needs a query image. Leave it out of a search by --text.")
        if (images is None) == (text is None):
            raise PictierError("Give query images or --text to search with, but not both.")
        given = [] if images is None else self._queries(images)

        def by_images(snapshot: Snapshot) -> Rows[Match]:
            reranking = Reranking.chosen(rerank, self._config_dir, partial(self._model, snapshot))
            sources, queries = self._describe(snapshot, given, path_column)
            nearest = partial(nearest_pictures, snapshot, reranking, sources, queries)
            found = matches(snapshot, [source.item.name for source in sources], k, nearest)
            return _answers(snapshot, found, Match._fields, sources)

        def by_words(snapshot: Snapshot) -> Rows[Match]:
            names = phrases([text] if isinstance(text, str) else text or ())
            level, descriptor = word_level(self._model(snapshot))
            nearest = partial(
                snapshot.index().nearest_to_words, descriptor.transform_text(names), level=level
            )
            return Rows(
                matches(snapshot, names, k, nearest),
                Match._fields,
                snapshot.loading,
                dict.fromkeys(names, ""),
            )

        return self._storage.read(by_images if text is None else by_words)

    def pairs(self, k: int = 20) -> list[tuple[str, str]]:
        """List the pairs of files that are worth matching for 3-D reconstruction.

        Parameters
        ----------
        k : int
            How many of its nearest images each image is paired with. A few more pairs join all the images
            into one graph.

        Returns
        -------
        list of (str, str)
            Each pair once, as paths from the images' folder.

        Examples
        --------
        >>> collection.pairs(k=2)[0]
        ('bricks/000.jpg', 'bricks/0...jpg')
        """
        from pictier.pipeline.collection.pairs import pairs_of

        if k < 1:
            raise PictierError(f"k={k} must be 1 or more.")
        return self._storage.read(lambda snapshot: pairs_of(snapshot, k))

    def classify(
        self, images: Images, *, words: str | Sequence[str] | None = None, path_column: str | None = None
    ) -> Rows[Prediction]:
        """Give each image the likeliest of the collection's labels.

        Parameters
        ----------
        images : image or list of images
            Paths, bytes, PIL images or arrays, as for `search`.
        words : str or list of str, optional
            The classes to choose from, in place of the labels, such as `["cat", "dog"]`. The collection must
            have been built with an image-and-text model.
        path_column : str, optional
            The header of the column of paths in any table among the `images`.

        Returns
        -------
        Rows of Prediction
            A row for each image that can be read.

        Examples
        --------
        >>> import numpy as np
        >>> from PIL import Image
        >>> pixels = np.asarray(Image.open("query.jpg"))
        >>> [prediction.label for prediction in collection.classify(["photos/waves/000.jpg", pixels])]
        ['waves', 'dots']
        """
        from pictier.pipeline.collection.search import phrases

        choices = None if words is None else phrases(words.split(",") if isinstance(words, str) else words)
        if choices is not None and len(choices) < 2:
            raise PictierError("Give two words or more to choose from, such as --words cat,dog.")
        return self._storage.read(partial(self._classify, self._queries(images), choices, path_column))

    def copies(self, *, similar: bool = False) -> Rows[Copy]:
        """Find the files that show the same picture.

        Parameters
        ----------
        similar : bool
            Whether to include other views of the same scene, such as the frames of a burst.

        Returns
        -------
        Rows of Copy
            A row for each file that has a copy, set by set.

        Examples
        --------
        >>> [(row.set, row.path) for row in collection.copies() if row.kind == "identical"]
        [(0, '...dots/003.jpg'), (0, '...dots/copy.jpg')]
        """
        from pictier.pipeline.collection.audit.duplicate_scan import scan_duplicates
        from pictier.pipeline.collection.audit.duplicate_sets import Copy, copy_rows

        with activity("Looking for copies"):
            found = copy_rows(self._storage.read(scan_duplicates), similar)
            return self._rows((row for _, row in found), Copy._fields)

    def check(self) -> Rows[Finding]:
        """Find leaks between splits, doubtful labels, bad images and outliers.

        Returns
        -------
        Rows of Finding
            A row for each problem, with the clearest first.

        Examples
        --------
        >>> [row.path for row in collection.check() if row.finding == "blank"]
        ['...waves/blank.jpg']
        """
        from pictier.pipeline.collection.audit.duplicate_scan import scan_duplicates
        from pictier.pipeline.collection.audit.findings import Finding, faults

        with activity("Checking"):
            found = self._storage.read(lambda snapshot: faults(snapshot, scan_duplicates(snapshot)))
        return self._rows((fault.shown() for fault in found), Finding._fields)

    def pick(self, n: int) -> Rows[Pick]:
        """Choose varied images with no copies among them, which are the best ones to label first.

        Parameters
        ----------
        n : int
            The most images to choose.

        Returns
        -------
        Rows of Pick
            A row for each chosen image.

        Examples
        --------
        >>> len(collection.pick(5))
        5
        """
        from pictier.pipeline.collection.audit.diverse_subset import Pick, picks
        from pictier.pipeline.collection.audit.duplicate_scan import scan_duplicates

        if n < 1:
            raise PictierError(f"n={n} must be 1 or more.")
        with activity("Picking"):
            found = self._storage.read(lambda snapshot: picks(snapshot, scan_duplicates(snapshot), n))
        return self._rows((pick for _, pick in found), Pick._fields)

    def export(
        self,
        folder: str | Path,
        *,
        by: Literal["category", "label"] = "category",
        link: bool = False,
        tier: int | None = None,
        without_copies: bool = False,
        format: Literal["folders", "parquet"] | None = None,
    ) -> Exported:
        """Copy the images into a folder for each category or label. A second call updates the copy.

        Parameters
        ----------
        folder : str or Path
            Where to write. A name that ends in `.csv` gets only a table of the files where they are.
        by : {"category", "label"}
            What the subfolders stand for.
        link : bool
            Whether to make symbolic links in place of copies.
        tier : int, optional
            An index into `Collection.tiers`. The default is `Collection.default_tier`.
        without_copies : bool
            Whether to take only one file of each set of copies.
        format : "folders" or "parquet", optional
            `"parquet"` writes Parquet files, which `datasets.load_dataset` reads. It is the default for a
            folder whose name ends in `.parquet`.

        Returns
        -------
        Exported
            How many files were written and how many were there already, and the paths of any missing ones.

        Examples
        --------
        >>> collection.export("sorted", by="label").written
        38
        """
        from pictier.pipeline.collection.export.exporter import export

        with self._storage.reading() as snapshot, activity("Exporting"):
            return export(snapshot, local_path(folder), by, tier, link, without_copies, format)

    def open(self, port: int = 0, *, browser: bool = True) -> None:
        """Serve the app for browsing and labelling on this machine, until the call is interrupted.

        Parameters
        ----------
        port : int
            The port on 127.0.0.1. With 0, a free one is chosen. The address is printed.
        browser : bool
            Whether to open the address in a browser.

        Examples
        --------
        >>> collection.open()  # doctest: +SKIP
        """
        from pictier.pipeline.app.server import serve

        serve(self, port, browser)

    def report(self, file: str | Path) -> None:
        """Write a gallery of the collection, as one HTML file that needs nothing else.

        Parameters
        ----------
        file : str or Path
            The file to write. Its name must end in `.html`.

        Examples
        --------
        >>> from pathlib import Path
        >>> collection.report("gallery.html")
        >>> Path("gallery.html").is_file()
        True
        """
        from pictier.pipeline.app.offline_page import offline_page

        file = local_path(file)
        if file.suffix.lower() not in (".html", ".htm") or not file.parent.is_dir():
            raise PictierError(f"{file} must be an .html file in a folder that exists.")
        with activity("Writing the gallery"):
            page = offline_page(self.path)
        write_atomically(file, page.encode("utf-8", "replace"))

    def _classify(
        self, images: list[str | Item], words: list[str] | None, path_column: str | None, snapshot: Snapshot
    ) -> Rows[Prediction]:
        from pictier.pipeline.collection.labels.prediction import LabelPredictor
        from pictier.pipeline.collection.search import word_level
        from pictier.stages.index.classifiers.zero_shot import zero_shot

        if words:
            level, descriptor = word_level(self._model(snapshot))
        sources, queries = self._describe(snapshot, images, path_column)
        names = [source.item.name for source in sources]
        nearest = snapshot.catalogue.pictures.with_keys(
            snapshot.index().category_neighbours(queries).tolist()
        )
        categories = list(map(snapshot.category_of, nearest))
        if words:
            classes, found = words, zero_shot(descriptor, queries.by_level[level], words)
        elif classes := (predictor := LabelPredictor(snapshot)).classes:
            found = predictor.classify(queries, Registry(self._config_dir))
        else:
            unlabelled = (Prediction(name, None, n, None) for name, n in zip(names, categories, strict=True))
            return _answers(snapshot, unlabelled, Prediction._fields, sources)
        labels = [classes[code] for code in found.labels]
        predictions = map(Prediction, names, labels, categories, found.confidences.round(3).tolist())
        return _answers(snapshot, predictions, Prediction._fields, sources)

    def _queries(self, images: Images) -> list[str | Item]:
        from pictier.pipeline.datasets.in_memory import paths_and_items

        return paths_and_items(images, self._loading())

    def _rows(self, rows: Iterable[Row], columns: Sequence[str]) -> Rows[Row]:
        return Rows(rows, columns, self._loading())

    def _loading(self) -> Loading:
        return self._storage.read(lambda snapshot: snapshot.loading)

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
        given = given_paths(images)
        return self._current(snapshot, lambda selector: selector.files(given))

    def _current_paths(self, snapshot: Snapshot, given: list[Path]) -> list[str]:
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
        self, snapshot: Snapshot, images: list[str | Item], path_column: str | None
    ) -> tuple[list[Source], Embeddings]:
        from pictier.pipeline.collection.search import advice_on_words, describe_queries, typed_words

        if typed := typed_words([image for image in images if isinstance(image, str)]):
            raise PictierError(f"{typed} does not exist. {advice_on_words(typed, self._model(snapshot))}")
        return describe_queries(snapshot, list_queries(images, path_column), partial(self._model, snapshot))


def _answers(
    snapshot: Snapshot, rows: Iterable[Row], columns: Sequence[str], queries: list[Source]
) -> Rows[Row]:
    """Rows about these queries, with the thumbnails of any that can't be read again from a file."""
    if not (in_memory := [query for query in queries if not isinstance(query.item.source, Path)]):
        return Rows(rows, columns, snapshot.loading)
    from pictier.pipeline.collection.display import query_thumbnails

    return Rows(rows, columns, snapshot.loading, query_thumbnails(in_memory, snapshot.loading))
