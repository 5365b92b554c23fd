"""A collection for pandas and for training code. The rows of the two match."""

import numpy as np
import pandas as pd

from pictier.pipeline.collection.listing import unchanged_entries
from pictier.pipeline.collection.storage.schema import label_of, numbers_in
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.config.schema import LEVELS
from pictier.stages.arrays import Vectors
from pictier.stages.errors import PictierError


def table_of(snapshot: Snapshot) -> pd.DataFrame:
    names, tiers = snapshot.catalogue.category_names(), range(len(snapshot.state.next_categories))
    rows = [
        (
            file.path,
            number := snapshot.category_of(picture),
            names.get(number),
            *label_of(file, picture),
            picture.digest,
            *numbers_in(str(picture.categories)),
        )
        for file, picture in unchanged_entries(snapshot)
    ]
    numbered = ["category", *(f"tier_{tier}" for tier in tiers)]
    # Objects, as pandas' strings can't hold a file name that is not UTF-8.
    table = pd.DataFrame(
        rows, columns=["path", "category", "name", "label", "source", "digest", *numbered[1:]], dtype=object
    )
    return table.astype(dict.fromkeys(numbered, np.int64))


def vectors_of(snapshot: Snapshot, level: str) -> Vectors:
    if level not in LEVELS:
        raise PictierError(f"level={level} must be one of: {', '.join(LEVELS)}.")
    slots = np.fromiter((picture.slot for _, picture in unchanged_entries(snapshot)), np.int64)
    return snapshot.segments.read(snapshot.segments.levels[0 if level == "category" else -1], slots)[1]
