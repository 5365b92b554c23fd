"""From the data set and vocabulary settings to readable images."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pictier.pipeline.config.factories import class_of, construct
from pictier.pipeline.datasets import Folder, Manifest, Split, make_split, subset
from pictier.pipeline.datasets.ground_truth import GroundTruth, read_ground_truth
from pictier.pipeline.datasets.images import ImageSet
from pictier.pipeline.datasets.item import Listing, list_items
from pictier.pipeline.datasets.tables.table_reader import MAX_ROWS, MAX_ROWS_TO_SUBSET
from pictier.pipeline.runtime import filesystem
from pictier.stages.arrays import Ids
from pictier.stages.errors import PictierError

if TYPE_CHECKING:
    from pictier.pipeline.config.schema import DatasetSettings, Settings


def list_dataset(settings: DatasetSettings, splits: bool = True) -> Listing:
    """Without `splits`, a table's own split need not be one that an experiment could use."""
    filesystem.refresh()
    dataset = construct(class_of(settings), settings.arguments, "dataset")
    is_cut = settings.subset or settings.shares
    if type(dataset) is Manifest:  # a user's subclass has its own items()
        table = dataset.read(splits, MAX_ROWS_TO_SUBSET if is_cut else MAX_ROWS)
        listing = Listing(table.items, [], table.notes)
    else:
        listing = list_items(dataset)
    if is_cut:
        return listing._replace(
            items=subset(listing.items, settings.subset, settings.shares, settings.subset_seed)
        )
    return listing


class Listings:
    """Lists each data set and vocabulary folder once."""

    def __init__(self) -> None:
        self._datasets: dict[str, Listing] = {}
        self._vocabularies: dict[str, Listing] = {}
        self._truths: dict[tuple[str, float | None], GroundTruth] = {}

    def of_dataset(self, dataset: DatasetSettings) -> Listing:
        if (key := dataset.model_dump_json()) not in self._datasets:
            self._datasets[key] = list_dataset(dataset)
        return self._datasets[key]

    def ground_truth(self, settings: Settings) -> GroundTruth:
        """For retrieval. A list may name images that a subset leaves out."""
        dataset, within = settings.dataset, settings.evaluate.within
        if dataset.relevant:
            dataset = dataset.model_copy(update={"subset": None, "shares": None})
        if (key := (dataset.model_dump_json(), within)) not in self._truths:
            self._truths[key] = read_ground_truth(self.of_dataset(dataset).items, dataset.relevant, within)
        return self._truths[key]

    def of_vocabulary(self, settings: Settings) -> Listing | None:
        root = settings.vocabulary.root
        if root is not None and root not in self._vocabularies:
            try:
                self._vocabularies[root] = list_items(Folder(root, label_depth=0))
            except PictierError as error:
                raise PictierError(f"vocabulary.root: {error}") from error
        return None if root is None else self._vocabularies[root]


def split_of(images: ImageSet, copies: Ids, settings: Settings, fold: int = 0) -> Split:
    return make_split(
        images.items,
        settings.seed_of("split"),
        **settings.split.model_dump(),
        fold=fold,
        leave_one_out=settings.leave_one_out,
        copies=copies,
    )
