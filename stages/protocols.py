"""What a part must offer, whether it is ours or a user's. An engine subclasses `index.Engine`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol, Self, runtime_checkable

from numpy.typing import ArrayLike

from pictier.stages.arrays import Array, Ids, Image, Vectors


@runtime_checkable
class Descriptor(Protocol):
    """It may also have any of the attributes of `DescriptorTraits`, and be a `Learner`."""

    def transform(self, images: Sequence[Image], /) -> ArrayLike:
        """A row of numbers for each image. It is called from several threads, with a few images at a time."""


class _Traits:
    @classmethod
    def of(cls, part: object) -> Self:
        return cls(**{name: getattr(part, name, default) for name, default in vars(cls()).items()})


@dataclass(frozen=True)
class DescriptorTraits(_Traits):
    """A descriptor's optional attributes, and what holds for one that lacks them."""

    min_side: int | None = None  # it needs no more pixels on the shorter side, so JPEGs may decode smaller
    dimensions: int = 0  # if known beforehand, vectors that would not fit in memory are refused early
    uses_all_cores: bool = False  # it has its own threads or a GPU, so it is called from one thread
    knows_words: bool = False  # it is a `WordDescriptor`
    summable: bool = True  # false for signed values, which LSA can't merge
    sees_only_contrast: bool = False  # of a flat image it sees only the noise
    requires_fit: bool = True  # false for a `Learner` whose `fit` does nothing
    sample_images: int = 1000  # the most that `fit` is given
    machine_settings: tuple[str, ...] = ()  # no value depends on these, so they are not carried elsewhere
    local_features: Sequence["LocalFeature"] = ()  # those that its vectors are made of


class WordDescriptor(Descriptor, Protocol):
    """It puts texts among the images, all as unit vectors."""

    @property
    def logit_scale(self) -> float:
        """What its cosines are multiplied by, before a softmax."""

    def transform_text(self, texts: Sequence[str], /) -> Vectors: ...


class Drawing(NamedTuple):
    """Of what a descriptor sees in an image."""

    draw: Callable[[Image], Image]
    key: str  # what its colours mean


class Keypoints(NamedTuple):
    """An image's n local features. n is 0 if it has none."""

    positions: Array  # (n, 2) x and y, as shares of the width and height of the image as it was described
    descriptors: Vectors  # (n, dimensions)


class LocalFeature(Protocol):
    """Describes many places in an image, as SIFT and a model's patch tokens do.

    Any codebook and encoder can work on its descriptors, and a re-ranker can match them.
    """

    version: ClassVar[int]

    @property
    def uses_all_cores(self) -> bool:
        """As in `DescriptorTraits`."""

    @property
    def dimensions(self) -> int:
        """The values in each row."""

    @property
    def min_side(self) -> int | None:
        """As in `DescriptorTraits`."""

    def identity(self) -> dict[str, Any]:
        """All that its rows depend on, as plain values."""

    def check(self) -> None:
        """Refuses bad parameters, before any work."""

    def detect(self, images: Sequence[Image], /) -> Iterable[Keypoints]:
        """Each image's features, in the images' order."""

    def shrink(self, image: Image, /) -> Image:
        """The image, or a smaller one that gives the very same rows."""

    def drawings(self) -> Mapping[str, Drawing]:
        """By name, for the reports. There may be none."""


@runtime_checkable
class Learner(Protocol):
    """What it learns is cached and saved as arrays. `Estimator` gives all but `fit`."""

    def fit(self, x: Any, /) -> object: ...

    def get_params(self, deep: bool = True) -> dict[str, Any]: ...

    def set_params(self, **params: Any) -> object: ...

    def get_state(self) -> dict[str, Array]: ...

    def set_state(self, state: Mapping[str, Array], /) -> object: ...


@runtime_checkable
class Downloaded(Protocol):
    """A descriptor whose settings, such as a model's name, may come to mean other files."""

    def provenance(self) -> dict[str, Any]:
        """The settings that find these very files again."""


@runtime_checkable
class VectorTransformer(Protocol):
    """A semantic map, such as any scikit-learn transformer. It may have the attributes of `MapTraits`.

    Once fitted it may also give `metrics()`, numbers by name, and `tables()`, a header and rows by name.
    Both are logged with its stage.
    """

    def fit(self, x: Vectors, /) -> object:
        """Learns from the training images' descriptors (N, terms)."""

    def transform(self, x: Vectors, /) -> ArrayLike:
        """A row of numbers for each row of x."""


@dataclass(frozen=True)
class MapTraits(_Traits):
    """A semantic map's optional attributes, and what holds for one that lacks them."""

    takes_raw_counts: bool = False  # it runs before the descriptor's last normalisation, and not after it
    needs_summable: bool = False  # it is refused after a descriptor with signed values
    needs_non_negative: bool = False  # the same, for a map that takes the values as counts
    max_terms: int | None = None  # it is refused after a longer descriptor
    lsa_sizes: tuple[str, ...] = ()  # its parameters `k` and `n`, if `lsa.k` and `lsa.n` are to set them
    # It has `make_basis()`, an unfitted `Learner` that serves all its settings, and `fit_from_basis(basis)`.
    has_basis: bool = False


@runtime_checkable
class Rule(Protocol):
    """Forms categories. Any scikit-learn clusterer is one."""

    def fit_predict(self, x: Vectors, /) -> ArrayLike:
        """A whole number for each row. A negative one is noise, which joins its nearest other row."""


@runtime_checkable
class GrowingRule(Rule, Protocol):
    """With any other rule, an image that is added later joins its nearest neighbour's category."""

    def extend(self, x: Vectors, labels: Ids, /) -> Ids:
        """The categories of the rows of x that come after those with `labels`. New ones get new numbers."""


@runtime_checkable
class TieredRule(Rule, Protocol):
    def find_tiers(self, x: Vectors, /) -> tuple[Ids, int]:
        """Nested categories (T, N), coarse to fine, and which of them `fit_predict` gives.

        It may also take `differ`, as `GraphRule.find_tiers` does.
        """


class Examples(NamedTuple):
    """What a classifier learns from: indexed images, a row each."""

    x_category: Vectors
    x_object: Vectors
    categories: Ids  # in the finest tier whose categories are large enough to learn from
    labels: Ids  # codes from 0, or -1 for none
    validation: Ids | None = None  # rows whose labels may be hidden, to tune on


class Queries(NamedTuple):
    x_category: Vectors
    x_object: Vectors
    neighbours: Ids | None = None  # (Q, k) the examples that the index found, padded with -1
    candidates: Array | None = None  # (Q, labels) bool: the only labels that may be the answer


SHORTLIST = 5


class Predictions(NamedTuple):
    labels: Ids  # -1 for no answer
    confidences: Array  # the chance of being right
    shortlists: Ids | None = None  # (Q, SHORTLIST) the likeliest labels; None leaves it to the neighbours


@runtime_checkable
class Classifier(Protocol):
    """Any scikit-learn classifier is one. To see the index too, subclass `index.IndexClassifier`."""

    def fit(self, x: Any, y: Any, /) -> object:
        """`x` (N, D) holds both levels' vectors, joined at equal weight, and `y` (N,) their labels' codes."""

    def predict(self, x: Any, /) -> Any:
        """A code for each row. Any `predict_proba` gives the confidence; else held-out accuracy does."""


@runtime_checkable
class QueryExpander(Protocol):
    """A re-ranker that makes a new query from a search's first results."""

    candidates: int  # how many of those it is given

    def expand(self, query: Array, neighbours: Vectors, /) -> ArrayLike:
        """(D,) and (n, D), nearest first -> (D,). It is called for each level's vectors."""


@runtime_checkable
class PairScorer(Protocol):
    """A re-ranker that orders a search's first results anew. It may ask for a `layer` of patch tokens."""

    candidates: int  # how many of those it orders

    def score(self, query: Keypoints, candidate: Keypoints, /) -> float:
        """Higher ranks first. Equal scores keep their order. It is called from several threads."""


Reranker = QueryExpander | PairScorer


@runtime_checkable
class Checked(Protocol):
    def check(self) -> None:
        """Called on any part before any work. A `PictierError` reaches the user as one line."""
