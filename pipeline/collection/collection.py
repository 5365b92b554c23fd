"""`Collection`: group, search, grow and look at a folder of images."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from pictier.pipeline.collection import exporting, growing, labelling, storage
from pictier.pipeline.collection.colours import (
    colours_by_id,
    featureless_among,
    searchable,
    stored_images,
    with_colours,
)
from pictier.pipeline.collection.contents import Contents
from pictier.pipeline.collection.inputs import Paths, as_paths, list_queries, list_to_add
from pictier.pipeline.collection.model import Model, restored_rule, uses_l1
from pictier.pipeline.collection.words import advice_on_words, phrases, typed_words, word_level
from pictier.pipeline.config.registry import Registry
from pictier.pipeline.datasets import Columns
from pictier.pipeline.datasets.item import label_codes
from pictier.pipeline.runtime.console import counted, say
from pictier.pipeline.runtime.files import absolute, write_atomically
from pictier.pipeline.runtime.runner import Runner
from pictier.stages.arrays import Array, Ids
from pictier.stages.errors import PictierError
from pictier.stages.extract import Loading, has_deep_values
from pictier.stages.index.classifiers.zero_shot import zero_shot
from pictier.stages.index.featureless import Featureless
from pictier.stages.index.ranking import Pair, rank

_QUIET_QUERIES = 100


class Member(NamedTuple):
    path: str
    category: int


class Match(NamedTuple):
    query: str
    rank: int
    path: str
    distance: float
    category: int


class Prediction(NamedTuple):
    query: str
    label: str | None
    category: int
    confidence: float | None  # the chance that the label is right


class Collection:
    """Opens the collection saved at `path`. Every change is saved at once, whole or not at all.

    Wherever images are taken, they are one path or several, of files, folders or CSV lists.
    `config_dir` is only needed for a descriptor, rule or engine from outside the package.
    """

    def __init__(self, path: str | Path, config_dir: str | Path | None = None) -> None:
        self.path, self._config_dir = absolute(path), config_dir
        self._adopt(storage.load(self.path))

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
        """Describes and groups a folder. `labels` is a CSV, and `run` a result to take settings from.

        `model` describes both levels: `dinov2`, `siglip`, a name on huggingface.co or a folder.
        """
        from pictier.pipeline.collection.building import build, with_model

        overrides = overrides if model is None else with_model(str(model), overrides)
        defaults: list[str] = []
        if run is not None:
            from pictier.pipeline.experiment.logged.run_settings import overrides_of_run

            defaults = overrides_of_run(run, runs_dir, tracking_uri, overrides)
        build(absolute(images), absolute(path), overrides, labels, config_dir, replace, defaults)
        return cls(path, config_dir)

    def __len__(self) -> int:
        return len(self._contents.paths)

    @property
    def skipped(self) -> dict[str, str]:
        """Why each file that could not be read was left out."""
        return dict(self._contents.skipped)

    def add(
        self,
        images: Paths,
        *,
        labels: str | Path | None = None,
        path_column: str | None = None,
        label_column: str | Sequence[str] | None = None,
    ) -> growing.Added:
        """Inserts the images whose content is not in yet."""
        from pictier.pipeline.runtime.cache import user_cache

        paths, runner = as_paths(images), Runner(user_cache())
        with storage.locked(self.path):
            self._adopt(storage.load(self.path))  # another process may have changed it
            contents = self._contents
            columns = Columns(path_column, label_column)
            listing = list_to_add(paths, contents.settings["label_depth"], contents.folders, labels, columns)
            found = listing.read(self._loading, runner)
            rule = restored_rule(contents.settings["index"], Registry(self._config_dir))
            contents, added = growing.with_images(contents, found, self._model, rule, runner)
            known = [Path(folder) for folder in contents.folders]
            folders = [
                str(path) for path in paths if path.is_dir() and not any(map(path.is_relative_to, known))
            ]
            self._save(replace(contents, folders=contents.folders + folders))
        return added

    def remove(self, images: Paths) -> int:
        """Takes out images, or all under a folder, and returns how many. No file is touched."""
        with storage.locked(self.path):
            before = storage.load(self.path)
            self._save(growing.without_images(before, as_paths(images)))
        return len(before.paths) - len(self)

    @property
    def tiers(self) -> list[int]:
        """The number of categories in each tier, coarse to fine."""
        return [len(np.unique(categories)) for categories in self._contents.tiers.categories]

    @property
    def default_tier(self) -> int:
        return self._contents.tiers.default

    def groups(self, tier: int | None = None) -> list[Member]:
        members = map(Member, self._contents.paths, self._categories(tier))
        return sorted(members, key=lambda member: (member.category, member.path))

    def search(
        self,
        images: Paths | None = None,
        k: int = 5,
        *,
        text: str | Sequence[str] | None = None,
        path_column: str | None = None,
    ) -> list[Match]:
        """Each query's k nearest of all the images, by one distance that weighs both levels, or by `text`."""
        if k < 1:
            raise PictierError(f"k={k} must be 1 or more.")
        if (images is None) == (text is None):
            raise PictierError("Search by images or by --text: give one of the two.")
        contents = self._contents
        if images is not None:
            names, queries = self._describe(images, path_column)
            distances, ids = self._nearest(queries, k)
        else:
            names = phrases([text] if isinstance(text, str) else text or ())
            place, descriptor = word_level(self._model)
            x, q = (contents.x_category, contents.x_object)[place], descriptor.transform_text(names)
            distances, ids = rank((x, x), (q, q), min(k, len(self)))
        return [
            Match(name, place, contents.paths[row], float(str(distance)), int(contents.categories[row]))
            for name, own_distances, own_ids in zip(names, distances, ids, strict=True)
            for place, (distance, row) in enumerate(zip(own_distances, own_ids, strict=True), start=1)
        ]

    def classify(
        self, images: Paths, *, words: str | Sequence[str] | None = None, path_column: str | None = None
    ) -> list[Prediction]:
        """Each query's likeliest label, or likeliest of `words`, and its nearest image's category."""
        classes, codes = label_codes(self._contents.labels)
        if words is not None:
            classes = phrases(words.split(",") if isinstance(words, str) else words)
            if len(classes) < 2:
                raise PictierError("Give two words or more to choose from, such as --words cat,dog.")
            place, descriptor = word_level(self._model)
        names, queries = self._describe(images, path_column)
        categories = self._contents.categories[self._nearest(queries, 1)[1][:, 0]].tolist()
        if words is not None:
            found = zero_shot(descriptor, queries[0][place], classes)
        elif classes:
            found = labelling.classify(self._coloured, codes, queries)
        else:
            return [
                Prediction(name, None, number, None) for name, number in zip(names, categories, strict=True)
            ]
        labels = [classes[code] for code in found.labels]
        return list(map(Prediction, names, labels, categories, found.confidences.round(3).tolist()))

    def export(
        self, folder: str | Path, *, link: bool = False, tier: int | None = None
    ) -> exporting.Exported:
        """Copies or links the images into a folder per category. A second call adds only what is missing."""
        return exporting.export(self._contents.paths, self._categories(tier), absolute(folder), link)

    def report(self, file: str | Path) -> None:
        """Writes the gallery: one HTML file that needs nothing else."""
        from pictier.pipeline.collection.reporting import gallery_page

        file = absolute(file)
        if file.suffix.lower() not in (".html", ".htm") or not file.parent.is_dir():
            raise PictierError(f"{file} must be an .html file in a folder that exists.")
        page = gallery_page(self.path.name, self._coloured)
        write_atomically(file, page.encode("utf-8", "replace"))
        if missing := [path for path in self._contents.paths if not Path(path).is_file()]:
            say(
                f"No picture for {counted(len(missing), 'image')}. If they moved, add their new folder:",
                missing,
            )

    def _adopt(self, contents: Contents) -> None:
        self._contents = contents
        for derived in ("_coloured", "_model"):
            vars(self).pop(derived, None)

    def _save(self, contents: Contents) -> None:
        storage.save(self.path, contents)
        self._adopt(contents)

    @property
    def _loading(self) -> Loading:
        return Loading.restore(self._contents.settings["loading"])

    @cached_property
    def _model(self) -> Model:
        return Model.restore(self._contents.settings, self._contents.models, Registry(self._config_dir))

    @cached_property
    def _coloured(self) -> Contents:
        return with_colours(self._contents)

    def _categories(self, tier: int | None) -> list[int]:
        tiers = self._contents.tiers
        if tier is not None and not 0 <= tier < len(tiers.categories):
            sizes = ", ".join(f"{number} ({count:,} categories)" for number, count in enumerate(self.tiers))
            raise PictierError(f"There is no tier {tier}. Choose from: {sizes}.")
        return list(tiers.categories[tiers.default if tier is None else tier].tolist())

    def _nearest(self, queries: tuple[Pair, Featureless], k: int) -> tuple[Array, Ids]:
        contents = self._coloured
        x, q = searchable(contents, stored_images(contents), queries)
        return rank(x, q, min(k, len(self)), uses_l1(contents.settings["index"]))

    def _describe(self, images: Paths, path_column: str | None) -> tuple[list[str], tuple[Pair, Featureless]]:
        """A stored image gets its stored vectors, so it is at distance 0 from itself on any machine."""
        given = [images] if isinstance(images, str | Path) else list(images)
        if typed := typed_words(given):
            raise PictierError(f"{typed} does not exist. {advice_on_words(typed, self._model)}")
        contents, listing = self._coloured, list_queries(given, path_column)
        runner = Runner(show_progress=len(listing.items) > _QUIET_QUERIES)
        queries = listing.read(self._loading, runner)
        if queries.loading.value_range is None and has_deep_values(queries.facts).any():
            runner.tell(
                "The collection has only 8-bit images, so deeper queries are read over their type's range."
            )
        stored = dict(zip(contents.ids, range(len(self)), strict=True))
        rows = np.array([stored.get(image_id, -1) for image_id in queries.ids])
        q_category, q_object = contents.x_category[rows], contents.x_object[rows]
        colours = contents.settings["featureless"]
        if (new := rows < 0).any():
            unknown = queries.take(np.flatnonzero(new))
            (q_category[new], q_object[new]), featureless = self._model.describe(runner, unknown)
            colours = colours | colours_by_id(unknown.ids, featureless)
        return queries.names, ((q_category, q_object), featureless_among(queries.ids, colours))
