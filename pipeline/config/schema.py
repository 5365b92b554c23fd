"""The typed schema that every composed config is checked against before any work."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from pictier.stages.errors import PictierError

Count = Annotated[int, Field(ge=1)]
Seed = Annotated[int, Field(ge=0, lt=2**31)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Finite = Annotated[float, Field(allow_inf_nan=False)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, defer_build=True)


class Component(Section):
    """A class by import path. Keys that the schema doesn't name are its constructor's arguments."""

    model_config = ConfigDict(extra="allow", serialize_by_alias=True)
    name: str
    target: str = Field(alias="_target_")

    @property
    def arguments(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class LevelSettings(Component):
    """A level's descriptor. With no `semantic_map`, `lsa.k` decides whether it has one."""

    semantic_map: Component | Literal["none"] | None = None


class DatasetSettings(Component):
    size: Annotated[int, Field(ge=1, le=8192)] | None
    bands: list[Annotated[int, Field(ge=0)]] | None
    nodata: float | None
    value_range: list[Finite] | None
    subset: Annotated[int, Field(ge=2)] | None
    subset_seed: Seed
    shares: dict[str, Positive] | None
    leave_one_out: bool
    edited_copies: bool
    relevant: str | None

    @model_validator(mode="after")
    def _check_lists(self) -> Self:
        if self.bands is not None and len(self.bands) not in (1, 3):
            raise ValueError("bands must list one band or three")
        if self.value_range is not None and not (
            len(self.value_range) == 2 and self.value_range[0] < self.value_range[1]
        ):
            raise ValueError("value_range must be [low,high], with low below high")
        return self


class SplitSettings(Section):
    test_share: Annotated[float, Field(gt=0, lt=1)]
    validation_share: Annotated[float, Field(ge=0, lt=1)]
    folds: Annotated[int, Field(ge=2)] | None


class Seeds(Section):
    split: Seed | None
    codebook: Seed | None
    order: Seed | None
    clustering: Seed | None


class VocabularySettings(Section):
    root: str | None


class SampleSettings(Section):
    levels: Count | None
    gist_stands_in: bool
    classifier: Count | None


class LevelLsa(Section):
    k: Count | None
    n: Count


class LsaSettings(LevelLsa):
    category: LevelLsa
    object: LevelLsa


class IndexSettings(Section):
    rule: str
    radii: Annotated[list[Positive], Field(min_length=1)] | Positive | Literal["auto", "paper"]
    quantiles: Annotated[list[Annotated[float, Field(gt=0, le=1)]], Field(min_length=1)] | None
    order: Literal["shuffle", "file"]
    granularity: Positive
    categories: Count | None
    blend: bool
    k: Count
    search: Literal["probed", "fused"]
    probes: Count | Literal["auto"] | None
    engine: str


class KMeansSettings(Section):
    clusters: Count | None
    max_clusters: Count
    seeds: Count
    restarts: Count


class EvaluateSettings(Section):
    task: Literal["classification", "retrieval", "clustering"]
    methods: Annotated[
        list[Literal["two_level", "flat", "kmeans", "one_cluster", "zero_shot"]], Field(min_length=1)
    ]
    controls: bool
    depth: Count
    hit_rates: Annotated[list[Count], Field(min_length=1)]
    within: Annotated[Finite, Field(ge=0)] | None
    ranked_queries: Count | None
    select_by: Literal["harmonic_f", "classification_f", "clustering_f", "ari"]
    kmeans: KMeansSettings


class TuneSettings(Section):
    trials: Count
    space: dict[str, Any]


class ComputeSettings(Section):
    name: Literal["local", "dask"]
    workers: Count | None
    address: str | None = None


class Settings(Section):
    runs_dir: str
    tracking_uri: str | None
    seed: Seed
    repeats: Count
    seeds: Seeds
    dataset: DatasetSettings
    split: SplitSettings
    vocabulary: VocabularySettings
    sample: SampleSettings
    decoded_side: Literal["shared"] | Count | None
    category: LevelSettings
    object: LevelSettings
    lsa: LsaSettings
    index: IndexSettings
    rule: Component  # these two are the parts that `index` names
    engine: Component
    classifier: Component
    rerank: Component | None
    evaluate: EvaluateSettings
    tune: TuneSettings | None
    compute: ComputeSettings
    user_set: list[str]

    @classmethod
    def parse(cls, config: Mapping[Any, Any]) -> Self:
        try:
            return cls.model_validate(config)
        except ValidationError as error:
            raise PictierError(_first_problem(error, config)) from None

    @property
    def leave_one_out(self) -> bool:
        return self.dataset.leave_one_out and self.split.folds is None and self.evaluate.task != "clustering"

    def seed_of(self, purpose: Literal["split", "codebook", "order", "clustering"]) -> int:
        seed: int | None = getattr(self.seeds, purpose)
        return self.seed if seed is None else seed


def _first_problem(error: ValidationError, config: Any) -> str:
    problems = error.errors()
    # pydantic mixes the names of a union's members into the location; keep the steps that are keys.
    keys = []
    for step in problems[0]["loc"]:
        if isinstance(config, Mapping) and step in config:
            keys.append(str(step))
            config = config.get(step)
    key = ".".join(keys)
    first = problems[0]
    if first["type"] == "extra_forbidden":
        return f"There is no setting {key}."
    if first["type"] == "missing":
        missing = ".".join([*keys, str(first["loc"][-1])])
        advice = (
            " Add it to the component's YAML file, and set it to that file's name."
            if missing.endswith(".name")
            else ""
        )
        return f"The setting {missing} is missing.{advice}"
    if first["type"] == "value_error":
        return f"{key}: {first['ctx']['error']}."
    at_key = [problem for problem in problems if list(problem["loc"][: len(keys)]) == keys]
    # Of a union's complaints, the telling ones come from the member whose type the value has.
    telling = [
        problem for problem in at_key if not problem["type"].endswith(("_type", "literal_error"))
    ] or at_key
    wanted = " or ".join(problem["msg"].removeprefix("Input should be ") for problem in telling)
    return f"{key}={config} is not valid: expected {wanted}."
