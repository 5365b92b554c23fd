"""A collection's settings and counters, which the catalogue's `state` table holds as one JSON text.

A key that an older collection lacks gets its field's default, so a new field needs no new format.
"""

import json
from dataclasses import dataclass, field, fields
from typing import Any, Self

from pictier.pipeline.config.level_names import LEVELS
from pictier.pipeline.datasets import Columns
from pictier.pipeline.model.index_settings import IndexSettings
from pictier.stages.extract import Loading

Json = dict[str, Any]


@dataclass
class CollectionSettings:
    """How the collection reads, describes, indexes and classifies images."""

    levels: Json = field(default_factory=dict)  # the fitted model's `Levels.settings()`
    loading: Loading = field(default_factory=Loading)
    index: IndexSettings = field(default_factory=IndexSettings)
    label_depth: int = 0  # which folder above a file gives its label; 0 for none
    columns: Columns = field(default_factory=Columns)  # of the tables that lie beside the images

    @classmethod
    def from_json(cls, stored: Json) -> Self:
        nested: Json = {
            "levels": {level: stored[level] for level in LEVELS},
            "loading": Loading.restore(stored["loading"]),
            "index": _index_settings(stored),
            "columns": Columns(*stored.get("columns", ())),
        }
        return cls(**_known(cls, stored) | nested)

    def to_json(self) -> Json:
        stored = vars(self) | {"loading": vars(self.loading), "index": vars(self.index)}
        levels: Json = stored.pop("levels")
        return stored | levels


@dataclass
class Recipe:
    """What the build was asked for, so that `regroup` can fit and cluster again in the same way."""

    levels: Json | None = None  # the unfitted `Levels.settings()`; None if there is nothing to fit
    stand_in: Json | None = None  # the levels to use if the images are too few for these
    sample_seed: int = 0
    order: str = "shuffle"  # in which an incremental rule is given the pictures
    order_seed: int = 0


@dataclass
class State:
    settings: CollectionSettings = field(default_factory=CollectionSettings)
    recipe: Recipe = field(default_factory=Recipe)
    origin: str = ""  # a hash of the build's settings
    location: str = ""  # where the collection was at its last change
    revision: int = 0
    models: str = ""  # the file of the model's fitted arrays
    first_pictures: str = ""  # after `build --run`, the file of the order in which the result inserted them
    learned_from: int = 0  # the number of pictures when the model was fitted
    grouped_from: int = 0  # and when they were last clustered
    default_tier: int = 0
    # No number is used twice.
    next_categories: list[int] = field(default_factory=lambda: [0])
    next_picture: int = 0
    next_file: int = 0
    next_segment: int = 0
    widths: list[int] = field(default_factory=list)  # of each level; one, if both have the same vectors
    reaches: list[float] = field(default_factory=list)  # of each level, to set featureless pictures apart
    sketchers: str = ""  # the file of the sketches' axes, and of any learned metric
    sketchers_from: int = 0  # the number of pictures when those were fitted
    graphs: list[str] = field(default_factory=list)  # hnsw's file for each level
    graphs_end: int = 0  # the graphs hold the slots before this one
    unstamped_until: int = 0  # in ns; files that came from format 1 were last looked at then

    @classmethod
    def loads(cls, text: str) -> Self:
        stored = json.loads(text)
        nested = {
            "settings": CollectionSettings.from_json(stored["settings"]),
            "recipe": Recipe(**_known(Recipe, stored["recipe"])),
        }
        return cls(**stored | nested)

    def dumps(self) -> str:
        return json.dumps(vars(self) | {"settings": self.settings.to_json(), "recipe": vars(self.recipe)})


def _index_settings(stored: Json) -> IndexSettings:
    # Format 1 names L1 only in the Slim-tree's arguments, and format 2 has the classifier's beside the index.
    l1 = stored["index"].get("engine_arguments", {}).get("metric") == "l1"
    earlier = {"l1": l1, "classifier_arguments": stored.get("classifier", {})}
    return IndexSettings(**earlier | _known(IndexSettings, stored["index"]))


def _known(kind: type, stored: Json) -> Json:
    """Without the keys that only an older release used."""
    return {each.name: stored[each.name] for each in fields(kind) if each.name in stored}
