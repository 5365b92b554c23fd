"""A collection as one command sees it: the catalogue, the vectors and the settings, at one moment."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pictier.pipeline.collection.storage.catalogue import Catalogue
from pictier.pipeline.collection.storage.schema import FileRow, PictureRow, StateRow, numbers_in
from pictier.pipeline.collection.storage.segments import Segments
from pictier.pipeline.collection.storage.state import State
from pictier.pipeline.collection.storage.vector_store import SegmentStore
from pictier.pipeline.runtime import files
from pictier.pipeline.runtime.stamps import holds
from pictier.stages.arrays import Array
from pictier.stages.errors import PictierError
from pictier.stages.extract import Loading
from pictier.stages.index.rules.tiers import Tiers

if TYPE_CHECKING:
    from pictier.pipeline.model.levels import Levels
    from pictier.stages.index import TwoLevelIndex
    from pictier.stages.index.category_metric import CategoryMetric
    from pictier.stages.index.embeddings import Embeddings
    from pictier.stages.protocols import Rule


class Snapshot:
    def __init__(self, folder: Path, catalogue: Catalogue, state: State, segments: Segments) -> None:
        self.folder, self.catalogue, self.state, self.segments = folder, catalogue, state, segments
        self.vectors = SegmentStore(folder, catalogue, state, segments)

    @classmethod
    def of(cls, folder: Path, catalogue: Catalogue, state: State | None = None) -> Snapshot:
        state = state or State.loads(catalogue.state[0].json)
        return cls(folder, catalogue, state, Segments(folder, state, list(catalogue.segments)))

    @property
    def loading(self) -> Loading:
        return self.state.settings.loading

    def learned_arrays(self) -> dict[str, Array]:
        return files.unpack_arrays(files.read_checked(self.folder / self.state.models))

    def category_of(self, picture: PictureRow, tier: int | None = None) -> int:
        assert picture.categories
        numbers = numbers_in(picture.categories)
        return numbers[0 if len(numbers) == 1 else self.state.default_tier if tier is None else tier]

    def names_in(self, tier: int | None) -> dict[int, str]:
        """Only the default tier's categories have names."""
        return self.catalogue.category_names() if tier in (None, self.state.default_tier) else {}

    def has_changed(self, file: FileRow, digest: str) -> bool:
        """Whether the file now has other content. One that can't be reached counts as unchanged."""
        return holds(file.path, digest, file.stamp, self.state.unstamped_until) is False

    def category_sizes(self, tier: int | None = None) -> dict[int, int]:
        """The number of files in each category of this tier, or of the default one."""
        return self.catalogue.category_sizes(self.checked_tier(tier))

    def checked_tier(self, tier: int | None) -> int:
        """The tier that a person asked for, or the default one for None."""
        if tier is not None and tier not in range(len(self.state.next_categories)):
            sizes = self.catalogue.pictures.tier_sizes()
            choices = ", ".join(f"{number} ({size:,} categories)" for number, size in enumerate(sizes))
            raise PictierError(f"There is no tier {tier}. Choose from: {choices}.")
        return self.state.default_tier if tier is None else tier

    def numbers_of(self, picture: PictureRow) -> tuple[int, ...]:
        """Its category in each tier; -1 where it has none yet."""
        count, default = len(self.state.next_categories), self.state.default_tier
        numbers = numbers_in(picture.categories or "[-1]")
        return numbers if len(numbers) == count else (-1,) * default + numbers + (-1,) * (count - default - 1)

    def tiers_of(self, pictures: Sequence[PictureRow]) -> Tiers:
        rows = np.array(list(map(self.numbers_of, pictures)), np.int64)
        return Tiers(rows.reshape(-1, len(self.state.next_categories)).T, self.state.default_tier)

    def index(self, rule: Rule | None = None) -> TwoLevelIndex:
        """Over the stored vectors. It needs the `rule` only to form categories."""
        from pictier.stages.index import TwoLevelIndex

        settings = self.state.settings.index
        return TwoLevelIndex(rule=rule, ranking=settings.search, blend=settings.blend).attach(self.vectors)

    def store_vectors(self, pictures: Sequence[PictureRow], described: Embeddings) -> list[PictureRow]:
        """Replaces any vectors that these pictures had. Returns their new rows."""
        self.discard_vectors(pictures)
        slots = self.segments.append(np.array([picture.id for picture in pictures]), described.by_level)
        mask, colours = described.featureless
        stored = [
            picture._replace(slot=slot, colours=colours[row].astype("<f4").tobytes() if mask[row] else None)
            for row, (picture, slot) in enumerate(zip(pictures, slots.tolist(), strict=True))
        ]
        self.catalogue.pictures.change(stored, "slot", "colours", "categories")
        return stored

    def discard_vectors(self, pictures: Sequence[PictureRow]) -> None:
        """The caller must then update or drop the pictures' rows."""
        self.segments.discard(np.array([p.slot for p in pictures if p.slot is not None], np.int64))
        self.vectors.forget_featureless()

    def clear_vectors(self) -> None:
        """Discards all vectors, before every picture is embedded again."""
        for batch in self.catalogue.pictures.with_vectors().batches():
            self.catalogue.pictures.change(
                [row._replace(slot=None, colours=None) for row in batch], "slot", "colours"
            )
        self.segments.clear()
        self.state.graphs = []
        self.vectors.forget_featureless()

    def adopt_model(self, model: Levels) -> None:
        self.state.settings.levels = model.settings()
        self.state.models = files.write_checked(
            self.folder, files.pack_arrays(model.learned_arrays()), ".npz"
        ).name

    def refit_sketches(self, metric: CategoryMetric | None) -> None:
        self.segments.sketch(metric)
        self.state.graphs = []

    def finish(self) -> None:
        """Compacts the segments, updates the sketches and graphs, and stores the state, ready to commit."""
        state, segments, catalogue = self.state, self.segments, self.catalogue
        for ids, slots in segments.compact():
            moved = zip(catalogue.pictures.with_keys(ids.tolist()), slots.tolist(), strict=True)
            catalogue.pictures.change([picture._replace(slot=slot) for picture, slot in moved], "slot")
        if segments.has_outgrown_sketchers:
            self.refit_sketches(segments.metric and self._metric_of_all())
        if state.settings.index.engine == "hnsw":
            self.vectors.renew_graphs()
        catalogue.segments.replace_all(segments.rows.values())
        state.revision += 1
        catalogue.state.put([StateRow(0, state.dumps())])
        files.sync_folder(self.folder)

    def sizes(self) -> dict[str, int]:
        """The least size of each file in use, beside the catalogue."""
        return dict.fromkeys(self._checked_files, 1) | self.segments.sizes()

    def verify(self) -> None:
        """Reads and checks everything."""
        self.catalogue.verify(with_previews=True)
        self.segments.verify()
        for name in self._checked_files:
            if not files.is_whole(self.folder / name):
                raise files.DamagedFile(f"{name} does not match its checksum")

    def _metric_of_all(self) -> CategoryMetric | None:
        from pictier.stages.index.category_metric import CategoryMetric

        batches = self.catalogue.pictures.with_vectors().batches()
        columns = np.hstack(
            [
                np.vstack([np.array([row.slot for row in each]), self.tiers_of(each).categories])
                for each in batches
            ]
        )
        tiers = Tiers(columns[1:], self.state.default_tier)
        return CategoryMetric.fit(self.vectors.lazy_embeddings(columns[0]), tiers)

    @property
    def _checked_files(self) -> list[str]:
        return list(filter(None, [self.state.models, self.state.first_pictures, *self.state.graphs]))
