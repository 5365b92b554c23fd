"""What a part must offer, whether it is ours or a user's. An engine subclasses `index.Engine`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol, Self, runtime_checkable

from numpy.typing import ArrayLike

from pictier.stages.arrays import Array, Ids, Image, Vectors


@runtime_checkable
class Descriptor(Protocol):
    """Turns each image into one vector.

    A descriptor may also have any attribute of `DescriptorTraits`. To learn from the training images, it
    subclasses `Estimator` and adds `fit(images)`.
    """

    def transform(self, images: Sequence[Image], /) -> ArrayLike:
        """Describe a few images. This is called from several threads at once.

        Parameters
        ----------
        images : sequence of ndarray of shape (height, width, 3)
            RGB images as uint8. They may differ in size.

        Returns
        -------
        array-like of shape (n_images, n_values)
            A row of numbers for each image.
        """


class _Traits:
    @classmethod
    def of(cls, part: object) -> Self:
        return cls(**{name: getattr(part, name, default) for name, default in vars(cls()).items()})


@dataclass(frozen=True)
class DescriptorTraits(_Traits):
    """The optional attributes of a descriptor, with the values that hold if it lacks them.

    Parameters
    ----------
    min_side : int, optional
        The descriptor needs no more pixels than this on the shorter side, so JPEGs may be decoded smaller.
    dimensions : int
        The length of its vectors, or 0 if that is unknown. Vectors that would not fit in memory are then
        refused before any work.
    uses_all_cores : bool
        Whether it has its own threads or a GPU. It is then called from one thread only.
    knows_words : bool
        Whether it also describes texts, as a `WordDescriptor` does.
    summable : bool
        Whether sums of its values mean something. Set it to False for signed values, which LSA can't merge.
    sees_only_contrast : bool
        Whether it sees only noise in an image of one flat colour. Such images are then kept apart.
    requires_fit : bool
        Set it to False if the descriptor has a `fit` method that does nothing.
    sample_images : int
        The most images that `fit` is given.
    machine_settings : tuple of str
        The parameters that do not affect its values, such as a device. They are not stored with a model.
    local_features : sequence of LocalFeature
        The local features that its vectors are made of, which a re-ranker can match.
    """

    min_side: int | None = None
    dimensions: int = 0
    uses_all_cores: bool = False
    knows_words: bool = False
    summable: bool = True
    sees_only_contrast: bool = False
    requires_fit: bool = True
    sample_images: int = 1000
    machine_settings: tuple[str, ...] = ()
    local_features: Sequence["LocalFeature"] = ()


class WordDescriptor(Descriptor, Protocol):
    """A descriptor that puts texts among the images, all as unit vectors."""

    @property
    def logit_scale(self) -> float:
        """The factor by which its cosines are multiplied before a softmax."""

    def transform_text(self, texts: Sequence[str], /) -> Vectors:
        """Describe each text by one vector.

        Parameters
        ----------
        texts : sequence of str
            The texts.

        Returns
        -------
        ndarray of shape (n_texts, n_values)
            Unit vectors that can be compared with the images' vectors.
        """


class Drawing(NamedTuple):
    """Of what a descriptor sees in an image."""

    draw: Callable[[Image], Image]
    key: str  # what its colours mean


class Keypoints(NamedTuple):
    """The local features of one image. There may be none.

    Attributes
    ----------
    positions : ndarray of shape (n_features, 2)
        Each feature's x and y, as shares of the width and height of the image as it was described.
    descriptors : ndarray of shape (n_features, n_values)
        Each feature's descriptor.
    """

    positions: Array
    descriptors: Vectors


class LocalFeature(Protocol):
    """Describes many places in an image, as SIFT and a model's patch tokens do.

    Any codebook and encoder can work on its descriptors, and a re-ranker can match them.
    """

    version: ClassVar[int]

    @property
    def uses_all_cores(self) -> bool:
        """Whether it has its own threads or a GPU. It is then called from one thread only."""

    @property
    def dimensions(self) -> int:
        """The number of values in each descriptor."""

    @property
    def min_side(self) -> int | None:
        """The most pixels that it needs on an image's shorter side, or None if it needs them all."""

    def identity(self) -> dict[str, Any]:
        """Give everything that the descriptors depend on, for the cache's key.

        Returns
        -------
        dict
            Plain values by name.
        """

    def check(self) -> None:
        """Raise a `PictierError` if a parameter is wrong."""

    def detect(self, images: Sequence[Image], /) -> Iterable[Keypoints]:
        """Find each image's local features.

        Parameters
        ----------
        images : sequence of ndarray of shape (height, width, 3)
            RGB images as uint8.

        Returns
        -------
        iterable of Keypoints
            The features of each image, in the images' order.
        """

    def shrink(self, image: Image, /) -> Image:
        """Drop the pixels that do not affect the features, to save memory.

        Parameters
        ----------
        image : ndarray of shape (height, width, 3)
            An RGB image as uint8.

        Returns
        -------
        ndarray
            The image itself, or a smaller one that gives exactly the same features.
        """

    def drawings(self) -> Mapping[str, Drawing]:
        """Offer pictures of what the feature sees, for the reports.

        Returns
        -------
        mapping of str to Drawing
            By name, a function that draws on an image and a key to its colours. The mapping may be empty.
        """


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
    """A semantic map, which learns a new vector from a descriptor. Any scikit-learn transformer is one.

    It may have any attribute of `MapTraits`. It may also have `metrics()`, which returns numbers by name,
    and `tables()`, which returns a header and rows by name. pictier logs both to MLflow after the fit.
    """

    def fit(self, x: Vectors, /) -> object:
        """Learn from the training images.

        Parameters
        ----------
        x : ndarray of shape (n_images, n_terms)
            Their descriptors, as float32.

        Returns
        -------
        object
            Anything. The result is ignored.
        """

    def transform(self, x: Vectors, /) -> ArrayLike:
        """Map descriptors to new vectors.

        Parameters
        ----------
        x : ndarray of shape (n_images, n_terms)
            The descriptors, as float32.

        Returns
        -------
        array-like of shape (n_images, n_values)
            A row of numbers for each image.
        """


@dataclass(frozen=True)
class MapTraits(_Traits):
    """The optional attributes of a semantic map, with the values that hold if it lacks them.

    Parameters
    ----------
    takes_raw_counts : bool
        Whether the map runs before the descriptor's last normalisation, and not after it.
    needs_summable : bool
        Whether it sums values, and so is refused after a descriptor with signed values.
    needs_non_negative : bool
        Whether it takes the values as counts, and so is refused after a descriptor with negative values.
    max_terms : int, optional
        The longest descriptor that it takes.
    lsa_sizes : tuple of str
        Which of its parameters "k" and "n" the settings `lsa.k` and `lsa.n` fill in.
    has_basis : bool
        Whether part of its fit serves all its settings. It then has `make_basis()`, which returns an
        unfitted `Estimator` for that part, and `fit_from_basis(basis)`.
    """

    takes_raw_counts: bool = False
    needs_summable: bool = False
    needs_non_negative: bool = False
    max_terms: int | None = None
    lsa_sizes: tuple[str, ...] = ()
    # It has `make_basis()`, an unfitted `Learner` that serves all its settings, and `fit_from_basis(basis)`.
    has_basis: bool = False


@runtime_checkable
class Rule(Protocol):
    """Forms categories. Any scikit-learn clusterer is one."""

    def fit_predict(self, x: Vectors, /) -> ArrayLike:
        """Group the images.

        Parameters
        ----------
        x : ndarray of shape (n_images, n_values)
            Their category vectors.

        Returns
        -------
        array-like of shape (n_images,)
            A whole number for each image. A negative one marks noise, which joins its nearest image's
            category.
        """


@runtime_checkable
class GrowingRule(Rule, Protocol):
    """A rule that places later images itself. With any other rule, they join their nearest neighbour."""

    def extend(self, x: Vectors, labels: Ids, /) -> Ids:
        """Assign new images to categories.

        Parameters
        ----------
        x : ndarray of shape (n_earlier + n_new, n_values)
            The category vectors of the earlier images, followed by those of the new ones.
        labels : ndarray of shape (n_earlier,)
            The categories of the earlier images.

        Returns
        -------
        ndarray of shape (n_new,)
            The categories of the new images. A new category gets an unused number.
        """


@runtime_checkable
class TieredRule(Rule, Protocol):
    """A rule that finds nested categories."""

    def find_tiers(self, x: Vectors, /) -> tuple[Ids, int]:
        """Group the images at several levels of detail.

        The method may also take `differ`, as `GraphRule.find_tiers` does.

        Parameters
        ----------
        x : ndarray of shape (n_images, n_values)
            Their category vectors.

        Returns
        -------
        categories : ndarray of shape (n_tiers, n_images)
            The nested categories, from coarse to fine.
        default : int
            The number of the tier that `fit_predict` gives.
        """


class Examples(NamedTuple):
    """The indexed images that an `IndexClassifier` learns from.

    Attributes
    ----------
    x_category : ndarray of shape (n_images, n_category_values)
        The category vectors.
    x_object : ndarray of shape (n_images, n_object_values)
        The object vectors.
    categories : ndarray of shape (n_images,)
        The categories, in the finest tier whose categories are large enough to learn from.
    labels : ndarray of shape (n_images,)
        The classes as codes from 0, with -1 for an image that has no label.
    validation : ndarray or None
        The row numbers of the images whose labels may be hidden, to tune the classifier on.
    """

    x_category: Vectors
    x_object: Vectors
    categories: Ids
    labels: Ids
    validation: Ids | None = None


class Queries(NamedTuple):
    """The images that an `IndexClassifier` is to label.

    Attributes
    ----------
    x_category : ndarray of shape (n_queries, n_category_values)
        The category vectors.
    x_object : ndarray of shape (n_queries, n_object_values)
        The object vectors.
    neighbours : ndarray of shape (n_queries, k), or None
        The row numbers of the examples that the index found, nearest first and padded with -1.
    candidates : ndarray of shape (n_queries, n_classes), or None
        If given, only the classes that are marked True may be a query's answer.
    """

    x_category: Vectors
    x_object: Vectors
    neighbours: Ids | None = None
    candidates: Array | None = None


SHORTLIST = 5


class Predictions(NamedTuple):
    """The answers of an `IndexClassifier`.

    Attributes
    ----------
    labels : ndarray of shape (n_queries,)
        The predicted codes, with -1 for no answer.
    confidences : ndarray of shape (n_queries,)
        The chance that each answer is right.
    shortlists : ndarray of shape (n_queries, 5), or None
        The likeliest codes, for top-5 accuracy. By default they come from the neighbours' labels.
    """

    labels: Ids
    confidences: Array
    shortlists: Ids | None = None


@runtime_checkable
class Classifier(Protocol):
    """Labels images by their vectors. Any scikit-learn classifier is one.

    If it has `predict_proba`, that gives the confidence. Otherwise its accuracy on held-out examples does.
    To see the index too, subclass `IndexClassifier`.
    """

    def fit(self, x: Any, y: Any, /) -> object:
        """Learn from the labelled images.

        Parameters
        ----------
        x : ndarray of shape (n_images, n_values)
            Both levels' vectors side by side, scaled to the same spread.
        y : ndarray of shape (n_images,)
            The classes, as whole numbers.

        Returns
        -------
        object
            Anything. The result is ignored.
        """

    def predict(self, x: Any, /) -> Any:
        """Predict each query's class.

        Parameters
        ----------
        x : ndarray of shape (n_queries, n_values)
            The queries' vectors, joined as in `fit`.

        Returns
        -------
        array-like of shape (n_queries,)
            One of the numbers in `y` for each query.
        """


@runtime_checkable
class QueryExpander(Protocol):
    """A re-ranker that makes a new query from a search's first results.

    Attributes
    ----------
    candidates : int
        How many of the first results it is given.
    """

    candidates: int

    def expand(self, query: Array, neighbours: Vectors, /) -> ArrayLike:
        """Make the new query. This is called once for each level.

        Parameters
        ----------
        query : ndarray of shape (n_values,)
            The query's vector at that level.
        neighbours : ndarray of shape (n_results, n_values)
            The vectors of its first results, nearest first.

        Returns
        -------
        array-like of shape (n_values,)
            The vector to search for.
        """


@runtime_checkable
class PairScorer(Protocol):
    """A re-ranker that puts a search's first results in a new order.

    If the features are patch tokens, an optional attribute `layer` chooses their layer.

    Attributes
    ----------
    candidates : int
        How many of the first results it orders.
    """

    candidates: int

    def score(self, query: Keypoints, candidate: Keypoints, /) -> float:
        """Score one result. This is called from several threads at once.

        Parameters
        ----------
        query : Keypoints
            The query's local features.
        candidate : Keypoints
            The result's local features.

        Returns
        -------
        float
            A higher score ranks first. Results with equal scores keep their order.
        """


Reranker = QueryExpander | PairScorer


@runtime_checkable
class Checked(Protocol):
    """Any part may have this method, to refuse wrong settings early."""

    def check(self) -> None:
        """Raise a `PictierError` if a setting is wrong. It reaches the user as one line, before any work."""
