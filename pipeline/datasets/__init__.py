"""Data sets, and their seeded subsets and splits."""

from typing import TYPE_CHECKING

from pictier.stages.lazy_imports import lazy_imports

if TYPE_CHECKING:
    from pictier.pipeline.datasets.folders.folder import Folder
    from pictier.pipeline.datasets.folders.scanning import list_images, scan_folder
    from pictier.pipeline.datasets.item import DataSet, Item
    from pictier.pipeline.datasets.published import Digits, FashionMnist, FgComp2013, Leaves
    from pictier.pipeline.datasets.shuffling import seeded_order
    from pictier.pipeline.datasets.splits import Split, make_split
    from pictier.pipeline.datasets.subsets import subset
    from pictier.pipeline.datasets.tables.columns import Columns
    from pictier.pipeline.datasets.tables.manifest import Manifest
else:
    __getattr__, __dir__ = lazy_imports(__name__)

__all__ = [
    "Columns",
    "DataSet",
    "Digits",
    "FashionMnist",
    "FgComp2013",
    "Folder",
    "Item",
    "Leaves",
    "Manifest",
    "Split",
    "list_images",
    "make_split",
    "scan_folder",
    "seeded_order",
    "subset",
]
