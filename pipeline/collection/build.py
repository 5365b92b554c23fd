"""Builds a collection with the experiments' config and stages. All of its images are training images."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from pictier.pipeline.collection import removal
from pictier.pipeline.collection.categories.placement import drop_pictures, without_files
from pictier.pipeline.collection.categories.refit_and_cluster import embed_all, group
from pictier.pipeline.collection.ingest.ingester import Ingester
from pictier.pipeline.collection.ingest.scanned_files import ScannedFiles
from pictier.pipeline.collection.input_paths import by_file, root_of
from pictier.pipeline.collection.insertion_order import put_first
from pictier.pipeline.collection.storage.schema import FolderRow
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.collection.storage.state import CollectionSettings, Recipe, State
from pictier.pipeline.collection.transactions import AlreadyBuilt, Storage
from pictier.pipeline.collection.watched_folders import WatchedFolders
from pictier.pipeline.config.factories import (
    Part,
    class_of,
    make_classifier,
    make_rule,
    takes_radii,
)
from pictier.pipeline.config.level_names import LEVELS
from pictier.pipeline.config.overrides import Command, quoted
from pictier.pipeline.config.registry import Registry
from pictier.pipeline.config.schema import Settings
from pictier.pipeline.datasets import Columns, Folder
from pictier.pipeline.datasets.images import Source, loading_of, pixel_settings_of
from pictier.pipeline.datasets.sources import Listings, list_dataset
from pictier.pipeline.datasets.tables.columns import NO_LABELS
from pictier.pipeline.model.extractor import hash_images
from pictier.pipeline.model.index_settings import IndexSettings, check_storable
from pictier.pipeline.model.level import level_pair
from pictier.pipeline.model.levels import Levels
from pictier.pipeline.model.model_fitter import ModelFitter, stand_in_settings
from pictier.pipeline.model.training import read_vocabulary
from pictier.pipeline.runtime import filesystem
from pictier.pipeline.runtime.cache import user_cache
from pictier.pipeline.runtime.compute import make_compute
from pictier.pipeline.runtime.console import counted
from pictier.pipeline.runtime.files import absolute, is_table
from pictier.pipeline.runtime.filesystem.archives import listing_on
from pictier.pipeline.runtime.filesystem.locations import absolute_location
from pictier.pipeline.runtime.hashing import fingerprint
from pictier.pipeline.runtime.runner import Runner
from pictier.pipeline.runtime.stamps import digest_of, holds
from pictier.stages.errors import PictierError
from pictier.stages.protocols import Rule

_MODEL_PRESETS = ("dinov2", "siglip")
_PRESET = "experiment=collection"


def with_model(model: str, overrides: Sequence[str]) -> list[str]:
    """The overrides, after those that give the model each level whose descriptor they do not name."""
    named = {override.partition("=")[0].lstrip("+~") for override in overrides}
    levels = [level for level in LEVELS if f"descriptor@{level}" not in named]
    if not levels:
        raise PictierError(
            "--model would have no effect, as you chose both descriptors. Leave out descriptor@category or "
            "descriptor@object."
        )
    if (absolute(model) / "MLmodel").exists():
        raise PictierError(
            f"--model takes a pretrained network, but {model} is a model saved by pictier. For that "
            "result's settings, use --run ID."
        )
    if model in _MODEL_PRESETS:
        return [*(f"descriptor@{level}={model}" for level in levels), *overrides]
    chosen = ([f"descriptor@{level}=pretrained", f"{level}.model={quoted(model)}"] for level in levels)
    return [*chain.from_iterable(chosen), *overrides]


def build(
    images: Path,
    folder: Path,
    overrides: Sequence[str],
    labels: str | Path | None,
    config_dir: str | Path | None,
    replace_existing: bool,
    defaults: Sequence[str],
    training: Sequence[tuple[str, str]],
) -> None:
    """`defaults` and `training` come from any result that is built on; see `ResultRecipe`."""
    settings = Command(overrides, images, config_dir, defaults=[_PRESET, *defaults]).settings()
    if "experiment" in settings.user_set:  # another preset, which should still build in bounded memory
        preset = Command([], defaults=[_PRESET]).settings()
        streaming = [f"sample.{name}={getattr(preset.sample, name)}" for name in ("levels", "classifier")]
        streaming.append(f"decoded_side={preset.decoded_side}")
        settings = Command(overrides, images, config_dir, defaults=[*streaming, *defaults]).settings()
    if settings.rerank:
        raise PictierError(
            "A collection stores no re-ranker. Give it with each search: search --rerank NAME."
        )
    model, rule = Levels(*level_pair(settings)), _rule_of(settings)
    check_storable(settings, Registry(config_dir))
    model.check_storable()
    make_classifier(settings)
    runner = Runner(user_cache(), make_compute(**settings.compute.model_dump()))
    stand_in = None if defaults else stand_in_settings(settings)
    fitter = ModelFitter(
        model,
        loading_of(settings.dataset),
        settings.seed_of("codebook"),
        Levels(*level_pair(stand_in)) if stand_in else None,
        read_vocabulary(Listings(), settings, runner),
    )
    job = _Build(settings, images, labels, fitter, rule, runner, training)
    storage = Storage(folder)
    try:
        with storage.building(replace_existing) as snapshot, listing_on(runner.compute):
            job.fill(snapshot)
    except AlreadyBuilt:
        with storage.reading() as snapshot:
            if not job.matches(snapshot):
                raise PictierError(
                    f"{folder} is already a collection, with other files or settings. Use pictier sync or "
                    "pictier add to update it, or --replace to rebuild it."
                ) from None
        runner.tell(f"{folder} is already built from these images and settings.")


@dataclass(frozen=True)
class _Build:
    settings: Settings
    images: Path
    labels: str | Path | None
    fitter: ModelFitter
    rule: Part[Rule]
    runner: Runner
    training: Sequence[tuple[str, str]]

    def fill(self, snapshot: Snapshot) -> None:
        """Of any earlier collection, only people's work and the categories' numbers stay."""
        self._take_in(snapshot)
        filesystem.release()  # before clustering, which needs the most memory
        put_first(snapshot, [digest for _, digest in self.training])
        group(snapshot, self.rule.instance)

    def _take_in(self, snapshot: Snapshot) -> None:
        """Fits the levels, and records and embeds the images."""
        catalogue, runner = snapshot.catalogue, self.runner
        removal.restore_root(catalogue, str(self.images))
        scan, watched = self._scan(snapshot, catalogue.left_out.removed_paths())
        removal.exclude_removed(snapshot, scan, watched)
        self._store_settings(snapshot.state)
        table = scan.table
        sample_from = table.not_exported() if table.find("is_exported", 0) else table
        candidates = (
            Source.of_file(file.path, file.stamp, watched.relative_name(file.path)) for file in sample_from
        )
        # Far more files than the result had are another set, and not worth hashing an extra time.
        is_its_set = table.count() <= 2 * len(self.training)
        embedder = self.fitter.fit(
            self._as_result_named(candidates) if is_its_set else candidates, runner, snapshot.folder
        )

        dropped = list(table.unscanned_files())
        catalogue.left_out.drop(catalogue.left_out.skipped_or_exported())
        snapshot.clear_vectors()
        ingester = Ingester(snapshot, scan, watched, runner, lambda: embedder)
        ingester.identify_all()
        outcome = ingester.record([file.id for file in dropped], "build")
        if catalogue.files.count() < 2:
            raise PictierError(f"A collection needs two images or more, and {self.images} has one.")
        if lost := sorted(
            file.path
            for file in dropped
            if catalogue.former_files.find("id", file.id)
            and not catalogue.files.find("picture", file.picture)
        ):
            runner.tell(
                f"Replacing {snapshot.folder} leaves out {counted(len(lost), 'image')} that it had:", lost
            )
        drop_pictures(snapshot, without_files(snapshot.catalogue, outcome.orphans))
        embed_all(snapshot, embedder)

    def _as_result_named(self, sources: Iterable[Source]) -> Iterator[Source]:
        """Samples are drawn by name. So wherever the result's images lie now, they draw its own samples."""
        names = defaultdict(list)
        for name, digest in reversed(self.training):
            names[digest].append(name)
        for source, _ in hash_images(self.runner, list(sources)):
            known = names.get(str(source.digest))
            yield source._replace(item=replace(source.item, name=known.pop())) if known else source

    def matches(self, snapshot: Snapshot) -> bool:
        """Whether it has these settings, and these files as they now are."""
        if snapshot.state.origin != self._origin():
            return False
        catalogue = snapshot.catalogue
        (scan, watched), accounted = self._scan(snapshot), 0
        for file, picture in catalogue.entries():
            is_scanned = scan.table.find("path", file.path) is not None
            if (is_scanned or watched.watching(file.path)) and not holds(
                file.path, picture.digest, file.stamp
            ):
                return False
            accounted += is_scanned
        for row in catalogue.left_out.skipped_or_exported():
            scanned = scan.table.find("path", row.path)
            accounted += scanned is not None and row.stamp in (None, scanned.stamp)
        is_its_folder = {watched.rows[path] for path in watched.watched_paths} <= set(catalogue.folders)
        return is_its_folder and accounted == scan.table.count()

    def _scan(self, snapshot: Snapshot, removed: Sequence[str] = ()) -> tuple[ScannedFiles, WatchedFolders]:
        """With `labels`, the data set's choice of columns is for that table."""
        dataset = self.settings.dataset
        columns = self._columns
        is_cut, kind = dataset.subset or dataset.shares, class_of(dataset)
        scan = ScannedFiles(snapshot, watched := WatchedFolders(snapshot.catalogue, columns), removed)
        watched.clear()
        if kind is Folder and not is_cut:
            watched.watch(FolderRow(str(self.images), "built", self._label_depth))
            scan.add_folder(self.images)
        else:
            if self.labels and "label_column" in dataset.arguments:
                label_column = None if is_cut else NO_LABELS  # a subset is drawn by them
                dataset = dataset.model_copy(update={"path_column": None, "label_column": label_column})
            listing = by_file(list_dataset(dataset, splits=False), root_of(self.images))
            unlabelled = (
                [replace(item, label=None) for item in listing.items] if self.labels else listing.items
            )
            scan.add_listing(listing._replace(items=unlabelled), is_table(self.images))
        if self.labels:
            scan.label_from(self.labels, self.images, columns)
        return scan, watched

    @property
    def _columns(self) -> Columns:
        arguments = self.settings.dataset.arguments
        return Columns(arguments.get("path_column"), arguments.get("label_column"))

    @property
    def _label_depth(self) -> int:
        return 0 if self.labels else self.settings.dataset.arguments.get("label_depth", 0)

    def _store_settings(self, state: State) -> None:
        settings, fitter = self.settings, self.fitter
        blend = float(settings.index.blend and not takes_radii(settings))  # grouping sets its weight
        state.origin = self._origin()
        state.settings = CollectionSettings(
            index=IndexSettings.of(settings, self.rule, blend),
            label_depth=self._label_depth,
            columns=Columns() if self.labels else self._columns,
        )
        learns = fitter.vocabulary is None and any(level.learners for level in fitter.levels.levels)
        state.recipe = Recipe(
            levels=fitter.levels.settings() if learns else None,
            stand_in=fitter.stand_in.settings() if learns and fitter.stand_in else None,
            sample_seed=fitter.seed,
            order=settings.index.order,
            order_seed=settings.seed_of("order"),
        )

    def _origin(self) -> str:
        given = [absolute_location(path) for path in (self.images, self.labels) if path]
        tables = [path for path in given if filesystem.is_file(path) and not filesystem.is_archive(path)]
        return fingerprint(
            [[level.key for level in self.fitter.levels.levels], pixel_settings_of(self.fitter.loading)],
            [self.fitter.vocabulary and self.fitter.vocabulary.ids, list(map(digest_of, tables))],
            self.settings.model_dump(
                include={"index", "sample", "rule", "engine", "classifier", "seed", "seeds"}
            ),
            [self._label_depth, vars(self.fitter.loading)],
        )


def _rule_of(settings: Settings) -> Part[Rule]:
    if not takes_radii(settings):
        return make_rule(settings)
    radii = settings.index.radii if isinstance(settings.index.radii, list) else [settings.index.radii]
    if len(radii) > 1 or isinstance(radii[0], str):
        raise PictierError("A collection with index.rule=radius needs one radius, such as index.radii=[1.5].")
    return make_rule(settings, radii[0])
