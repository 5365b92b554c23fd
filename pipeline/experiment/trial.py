"""One setting on one split: its vectors, made when first needed, and its result rows, each logged once."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import astuple, dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import yaml

from pictier.pipeline.config.factories import make_classifier, make_engine, make_rule
from pictier.pipeline.config.level_names import LevelName
from pictier.pipeline.config.schema import Settings
from pictier.pipeline.datasets import seeded_order
from pictier.pipeline.datasets.splits import inseparable
from pictier.pipeline.experiment.lineage import Lineage
from pictier.pipeline.experiment.results import AXES, GIVEN_TAG, RESULT_KIND, TAGGED, Row, row_of_values
from pictier.pipeline.experiment.session import Session
from pictier.pipeline.model.level import Described, Level, level_pair
from pictier.pipeline.model.levels import Levels
from pictier.pipeline.model.model_fitter import needs_stand_in, stand_in_settings, tell_of_stand_in
from pictier.pipeline.model.reranking import Reranking
from pictier.pipeline.model.semantic_maps import Reduction
from pictier.pipeline.model.training import Training, fit_transform
from pictier.pipeline.runtime.console import counted, printable
from pictier.pipeline.runtime.hashing import fingerprint
from pictier.pipeline.runtime.memory import copy_of_rows
from pictier.pipeline.runtime.runner import Artifacts
from pictier.pipeline.tracking.records import RunRecord
from pictier.stages.arrays import Array, Ids
from pictier.stages.evaluate.relevance import Relevance
from pictier.stages.evaluate.retrieval import HIT_RANKS
from pictier.stages.index import GraphRule, TwoLevelClassifier
from pictier.stages.index.classifiers.base import learns
from pictier.stages.index.embeddings import Embeddings
from pictier.stages.index.neighbour_metric import FEWEST_TO_LEARN
from pictier.stages.protocols import Downloaded

SCORES_VERSION = 3
_LONGEST_TAG = 5000


@dataclass(frozen=True)
class Plan:
    """A result row, before any work: `settings` and `seeds` hold just what bears on it."""

    key: str
    columns: Mapping[str, Any]
    levels: Mapping[str, Level]
    settings: Mapping[str, Any]
    seeds: Mapping[str, Any]


class Measured(NamedTuple):
    scores: Mapping[str, float]
    artifacts: Callable[[], Artifacts] = dict
    columns: Mapping[str, Any] = {}

    def __or__(self, other: "Measured") -> "Measured":
        return Measured(
            {**self.scores, **other.scores},
            lambda: {**self.artifacts(), **other.artifacts()},
            {**self.columns, **other.columns},
        )


def splits_of(settings: Settings) -> Iterator[tuple[Settings, int]]:
    """Each repeat's own settings, with each fold."""
    for repeat in range(settings.repeats):
        seeded = settings.model_copy(update={"seed": settings.seed + repeat, "repeats": 1})
        for fold in range(settings.split.folds or 1):
            yield seeded, fold


def trials_of(settings: Settings, session: Session) -> Iterator["Trial"]:
    return (Trial(seeded, fold, session) for seeded, fold in splits_of(settings))


class Trial:
    def __init__(self, settings: Settings, fold: int, session: Session) -> None:
        self.settings, self.fold, self.session = settings, fold, session
        self.data = session.data(settings)
        self.task = settings.evaluate.task
        self.truth = session.ground_truth(settings) if self.task == "retrieval" else None
        self.split = self.data.split(settings, fold, self.truth)
        train, test, copies = self.split.train, self.split.test, self.data.copies
        self.leave_one_out = settings.leave_one_out or (self.task == "retrieval" and not len(test))
        self.queries = train if self.leave_one_out else test
        # With leave-one-out, a query leaves out the images that have its number here.
        self.left_out = inseparable(self.data.images.items, copies) if self.leave_one_out else None
        if self.leave_one_out and self.truth and self.truth.pairs:
            # The user's list says which images are queries, and whether a copy is relevant.
            self.queries = np.flatnonzero(self.data.is_among(self.truth.queries))
            self.left_out = np.arange(len(train))
        self.has_training_copy: Array = np.isin(copies[test], copies[train])
        self.split_key = fingerprint(train, test, self.left_out, self.has_training_copy)
        about = {"seed": settings.seed, **({"fold": fold} if settings.split.folds else {})}
        self.run_name = ", ".join(f"{name} {number}" for name, number in about.items())
        self.lineage = Lineage(session, self.data, about | {"split": self.split_key})
        self.runner = self.lineage.runner()
        self.images = self.data.images_for(settings, self.split)
        if (stand_in := stand_in_settings(settings)) and needs_stand_in(self.images.stats[train]):
            tell_of_stand_in(self.runner)
            self.settings = settings = stand_in
        self.category, self.object = level_pair(settings)
        self.reranking = Reranking.from_settings(settings, Levels(self.category, self.object))
        self.rule, self.engine = make_rule(settings), make_engine(settings)
        self.classifier = make_classifier(settings)
        self.classifier_learns = self.task == "classification" and learns(self.classifier.instance)
        depth = max([settings.evaluate.depth, *(settings.evaluate.hit_rates if self.truth else ())])
        self.depth = max(settings.index.k, min(depth, len(train)))
        self.logged = 0
        self.caveats: list[str] = []
        self._described: dict[Level, Described] = {}
        self._featureless_counts: dict[Level, int] = {}

    def described(self, level: Level) -> Described:
        """A row for every image. Only the trial's own two levels stay in memory."""
        if level in self._described:
            return self._described[level]
        for own in (self.category, self.object):
            if own.describer.companion is level.describer:
                self.described(own)  # its pass through the model caches this level's vectors
        described = fit_transform(level, self.lineage.runner(level), self._training)
        self._featureless_counts[level] = int(described.featureless.mask.sum())
        if level in (self.category, self.object):
            self._described[level] = described
        return described

    def embeddings(self, rows: Ids) -> Embeddings:
        """A copy of both levels' vectors for these images."""
        described = [self.described(level) for level in dict.fromkeys((self.category, self.object))]
        copies = [copy_of_rows(x, rows) for x, _ in described]
        featureless = described[0].featureless.take(rows).union(described[-1].featureless.take(rows))
        return Embeddings.from_levels(copies, featureless)

    def model(self) -> TwoLevelClassifier:
        """The index and the classifier, unfitted."""
        index = self.settings.index
        return TwoLevelClassifier(
            rule=self.rule.instance,
            engine=self.engine.instance,
            probes=index.probes,
            ranking=index.search,
            blend=index.blend,
            k=index.k,
            classifier=self.classifier.instance,
            max_examples=self.settings.sample.classifier,
        )

    def in_one_metric(self, role: LevelName) -> Level:
        """The level's descriptor in a single learned metric: the baseline of a metric for each category."""
        return Level.control(self.settings, role, Reduction.built_in("neighbours", self.settings, role))

    @property
    def learns_metrics(self) -> bool:
        """Whether the index may. It does so only from enough images."""
        uses_them = isinstance(self.rule.instance, GraphRule) or self.model().make_index().learns_metric
        has_index = "two_level" in self.settings.evaluate.methods
        return uses_them and has_index and len(self.split.train) >= FEWEST_TO_LEARN

    @cached_property
    def relevance(self) -> Relevance:
        """Of a retrieval task."""
        assert self.truth
        return self.truth.relevance(self.images.items)

    @cached_property
    def pictures(self) -> Ids:
        """(N,) equal for identical files."""
        return np.unique(self.images.ids, return_inverse=True)[1]

    @cached_property
    def flat_order(self) -> Ids:
        """The training images in one fixed shuffle. In file order, every tie would go to the first class."""
        train = self.split.train
        return self.data.recent.get(
            ["flat", train], lambda: train[seeded_order(self.data.names(train), 0, "flat")]
        )

    @property
    def search_settings(self) -> dict[str, Any]:
        engine = {f"index.engine.{name}": value for name, value in self.engine.identity().items()}
        settings = {
            "index.k": self.settings.index.k,
            "evaluate.depth": self.settings.evaluate.depth,
            **engine,
        }
        if self.task == "clustering":
            return engine
        if (ranks := sorted(set(self.settings.evaluate.hit_rates))) != list(HIT_RANKS):
            settings["evaluate.hit_rates"] = ranks
        if self.task == "retrieval":
            settings |= self.reranking.settings if self.reranking else {"rerank": "none"}
            return settings | {"evaluate.relevance_key": fingerprint(astuple(self.relevance))}
        if most := self.settings.evaluate.ranked_queries:
            settings["evaluate.ranked_queries"] = most
        if self.classifier_learns and self.settings.sample.classifier:
            settings["sample.classifier"] = self.settings.sample.classifier
        classifier = self.classifier
        unseeded = {n: value for n, value in classifier.parameters.items() if n != classifier.seed_parameter}
        settings |= {f"classifier.{name}": value for name, value in unseeded.items()}
        return settings | {
            "classifier": classifier.name,
            "classifier_key": fingerprint(classifier.identity_without_seed()),
        }

    def plan(
        self,
        columns: Mapping[str, Any],
        levels: Mapping[str, Level],
        settings: Mapping[str, Any],
        seeds: Mapping[str, Any] | None = None,
        validation: Ids | None = None,
    ) -> Plan:
        settings = {**settings, "scores_version": SCORES_VERSION}
        if self.task != "classification":
            settings["evaluate.task"] = self.task
        if "classifier" in settings and self.classifier_learns:
            validation = self.split.validation  # it is tuned on them
            settings["split.validation_share"] = self.settings.split.validation_share
        seeds = dict(seeds or {})
        if "classifier" in settings and self.classifier.seed_parameter:
            seeds["classifier"] = self.settings.seed
        for role, level in levels.items():
            settings |= {f"{role}.{name}": value for name, value in level.settings.items()}
            if level.learners or level.describer.descriptor.seed_parameter:
                seeds["codebook"] = self.settings.seed_of("codebook")
            if level.describer.steps.fits and self.data.vocabulary:
                settings["vocabulary.images"] = self._vocabulary_key
        # Repeats of one protocol belong together, and a split of other proportions is another setting.
        identity = [columns["method"], columns["category"], settings]
        columns = {**columns, "setting": fingerprint(identity, self._protocol)}
        key = fingerprint(self.data.key, self.split_key, identity, seeds, validation)
        return Plan(key, columns, levels, settings, seeds)

    def finished(self, plan: Plan) -> Row | None:
        values = self.session.writer.finished(plan.key)
        if values is None:
            return None
        # A file that is skipped or renamed, say, changes these tags and no key.
        tags = self._unkeyed_tags(plan, values.tags.get("no_features"))
        row = row_of_values(self.session.writer.retag(plan.key, tags))
        if row.get("shrunk"):
            # A default shrank for this row. If the user has now set that value, fitting refuses it.
            for level in plan.levels.values():
                if level.user_set:
                    self.described(level)
        return row

    def result(self, planned: Callable[[], Plan], measure: Callable[[], Measured]) -> Row:
        """A new row is planned again once it is measured, so that its name has the sizes that were used."""
        if row := self.finished(planned()):
            return row
        measured = measure()
        return self.publish(planned(), measured)

    def linked(self, row: Row, **tags: str) -> Row:
        """The row, pointing to these baselines from now on."""
        if all(row.get(name, "") == value for name, value in tags.items()):
            return row
        return row_of_values(self.session.writer.retag(row["key"], tags))

    def publish(self, plan: Plan, measured: Measured) -> Row:
        parameters = {
            **self._columns(plan.levels),
            **plan.columns,
            **measured.columns,
            **plan.settings,
            **{f"{name}_seed": value for name, value in plan.seeds.items()},
        }
        tags = {name: text for name in TAGGED if (text := parameters.pop(name, None))}
        tags |= {name: text for name, text in self._unkeyed_tags(plan).items() if text}
        # A plot drops a run that lacks a value, so 0 stands for none. As metrics, they compare as numbers.
        axes = {name: parameters.get(name) or 0 for name in AXES}
        parts = [*plan.levels.values(), *([None] if plan.columns["method"] == "two_level" else [])]
        entry = RunRecord(
            RESULT_KIND,
            plan.key,
            plan.columns["name"],
            parameters | axes,
            {**measured.scores, **axes},
            lambda: {"config.yaml": self._config, **measured.artifacts()},
            tags,
            linking_tags=self.lineage.note(parts),
        )
        self.logged += 1
        return row_of_values(self.session.publish(self.data, entry))

    def _columns(self, levels: Mapping[str, Level]) -> dict[str, Any]:
        columns = {
            "dataset": self.data.name,
            "data": self.data.key,
            "split": self.split_key,
            "seed": self.settings.seed,
            "protocol": self._protocol,
            "n_images": len(self.images),
            "n_test_with_copy": int(self.has_training_copy.sum()),
            **{f"dataset.{name}": value for name, value in self.data.variation.items()},
            "fold": self.fold if self.settings.split.folds else None,
            **{f"split.{name}": value for name, value in self.settings.split.model_dump().items()},
            **{f"n_{name}": len(rows) for name, rows in self.split._asdict().items()},
        }
        for role, level in levels.items():
            prefix = "" if role == "category" else "object_"
            columns |= {f"{prefix}lsa_{name}": level.size_used(name) for name in ("k", "n")}
            # Logged but in no key: equal weights give equal results, wherever they came from.
            if isinstance(descriptor := level.describer.descriptor.instance, Downloaded):
                columns |= {f"{role}.{name}": value for name, value in descriptor.provenance().items()}
        shrunk = [f"{role}.{name}={value}" for role in levels for name, value in levels[role].shrunk.items()]
        return columns | {"shrunk": " ".join(shrunk) or None}

    def _unkeyed_tags(self, plan: Plan, no_features: str | None = None) -> dict[str, str]:
        """`no_features` is the row's logged tag, which spares describing the images again."""
        if no_features is None:
            no_features = json.dumps(
                {role: self._featureless_count(own) for role, own in plan.levels.items()}
            )
        caveats = [
            _featureless_caveat(plan.levels[role].describer.name, count, len(self.images))
            for role, count in json.loads(no_features).items()
            if count
        ]
        return {
            "no_features": no_features,
            "caveats": "\n".join(dict.fromkeys([*caveats, *self.caveats]))[:_LONGEST_TAG],
            GIVEN_TAG: json.dumps(self._given(plan)),
        }

    def _featureless_count(self, level: Level) -> int:
        if level not in self._featureless_counts:
            self.described(level)
        return self._featureless_counts[level]

    def _given(self, plan: Plan) -> dict[str, str]:
        """What the user can read in place of the hashes among the plan's settings."""
        given: dict[str, Any] = {}
        for role, level in plan.levels.items():
            descriptor = level.describer.descriptor
            if not isinstance(descriptor.instance, Downloaded):  # its provenance is logged
                unnamed = {
                    *level.settings,
                    descriptor.seed_parameter,
                    *level.describer.traits.machine_settings,
                }
                given |= {
                    f"{role}.{n}": value for n, value in descriptor.parameters.items() if n not in unnamed
                }
        if "vocabulary.images" in plan.settings:
            given["vocabulary.root"] = self.settings.vocabulary.root
        if "classifier_key" in plan.settings:
            identity = self.classifier.identity()
            given |= {f"classifier.{name}": identity.get(name) for name in ("version", "source")}
        return {name: str(value) for name, value in given.items() if value is not None}

    @property
    def _protocol(self) -> str:
        split = self.settings.split
        if self.task == "clustering":
            return "clustering of all images"
        if split.folds or self.leave_one_out:
            name = "leave-one-out" if self.leave_one_out else f"{split.folds} folds"
        elif not len(self.split.test):
            return "no test images"
        else:
            given = self.images.items[self.split.test[0]].split == "test" or (
                self.truth and self.truth.queries
            )
            name = "own split" if given else f"{100 * split.test_share:g}% test"
        if self.truth:
            name = f"retrieval {self.truth.name}, {name}"
        # It changes the split, whose scores would otherwise be averaged as a repeat.
        return f"{name}, edited copies found" if self.settings.dataset.edited_copies else name

    @cached_property
    def _training(self) -> Training:
        return self.data.training(self.settings, self.split, self.runner)

    @cached_property
    def _vocabulary_key(self) -> str:
        assert self.data.vocabulary
        return fingerprint(self.data.vocabulary.names, self.data.vocabulary.ids)

    @cached_property
    def _config(self) -> str:
        config = self.settings.model_dump()
        config["tracking_uri"] = None  # it may hold a password
        return yaml.safe_dump(config, sort_keys=False)


def _featureless_caveat(descriptor: str, count: int, images: int) -> str:
    return printable(
        f"{descriptor} finds no features in {count:,} of {counted(images, 'image')} (see no_features.csv). "
        "These images are compared only with each other, and count as errors for k-means."
    )
