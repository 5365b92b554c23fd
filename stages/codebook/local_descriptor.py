"""A global descriptor made of a local feature, a codebook and an encoder: bag of words, VLAD or Fisher."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np

from pictier.stages.arrays import Array, Image, Vectors, blocks, hellinger
from pictier.stages.codebook.encoders import ENCODERS, Encoding, encoded_size
from pictier.stages.codebook.pca import Projection
from pictier.stages.codebook.vocabulary import CODEBOOKS, Vocabulary
from pictier.stages.errors import PictierError, check_choice, check_count
from pictier.stages.estimator import ImageTransformer
from pictier.stages.extract.descriptor_steps import (
    FitStep,
    Steps,
    restore_state,
    run_chain,
    state_of,
)
from pictier.stages.extract.patches import Patches
from pictier.stages.extract.pretrained.pretrained_model import Dinov2, Precision, Pretrained
from pictier.stages.extract.sift import SAMPLINGS, Sift
from pictier.stages.protocols import LocalFeature

FEATURES = ("sift", "colour_sift", "patches")
_OF_SIFT = ("root_sift", "backend", "patch", "step", "min_working_side", "max_working_side")
_OF_PATCHES = ("model", "revision", "layer", "side", "precision", "batch", "device")
_BATCH = 256


class LocalDescriptor(ImageTransformer):
    """A descriptor that encodes an image's local features as a bag of words, VLAD or a Fisher vector.

    The presets `bag`, `bow`, `vlad`, `fisher`, `edge_vlad` and `patch_vlad` are this class with different
    settings.

    Parameters
    ----------
    feature : {"sift", "colour_sift", "patches"}
        Grey SIFT, SIFT on the three opponent colour channels, or a pretrained model's patch tokens.
    sampling : str or sequence of str
        Where the features are taken: at "keypoints", on a "dense" grid, at the keypoints on "edges", or at
        the keypoints of a lower "pyramid" level. Several samplings are encoded apart and then joined.
    root_sift : bool
        Whether to use RootSIFT.
    backend : {"native", "opencv"}
        What computes dense SIFT. OpenCV is the slower one.
    patch : int
        The width of a dense SIFT patch, in pixels.
    step : int
        The distance between dense SIFT patches, in pixels.
    min_working_side : int or None
        Before SIFT, a smaller image is enlarged until its shorter side has this many pixels.
    max_working_side : int or None
        Before SIFT, a larger image is shrunk until its longer side has this many pixels.
    edge_distance : float
        The sampling "edges" keeps the features within this many pixels of a Canny edge.
    halvings : int, optional
        How often the sampling "pyramid" halves the image. By default SIFT leaves at least 80 pixels and
        halves three times at most, and patch tokens are halved once.
    local_pca : int, optional
        How many values a PCA keeps of each local feature. By default there is no such PCA.
    local_whiten : bool
        Whether those values get equal variance.
    codebook : {"kmeans", "hartigan", "tree", "mixture"}
        How the words are learned: by Lloyd's k-means, Hartigan's k-means, a vocabulary tree or a Gaussian
        mixture. A Fisher vector always uses a mixture.
    words : int
        The number of words in the codebook.
    branching : int
        The number of children of each node in a vocabulary tree.
    sample_images : int
        The most images that the codebook learns from.
    sample_size : int
        About how many local features the codebook learns from.
    encoder : {"bow", "vlad", "fisher"}
        Counts of words, VLAD or the Fisher vector.
    signed_root : bool
        Whether VLAD and Fisher vectors get a signed square root.
    word_l2 : bool
        Whether each word's block of a VLAD or Fisher vector is scaled to unit length.
    normalise : bool
        Whether counts of words are divided by their sum, and then get a square root.
    pca : int, optional
        How many values a PCA keeps of the encoded vector. By default there is no such PCA.
    whiten : bool
        Whether that PCA levels its strongest directions.
    seed : int
        Seeds the samples, the codebook and the PCAs.
    model : str
        The vision transformer that gives patch tokens, as a name on huggingface.co or a folder.
    revision : str, optional
        A commit, branch or tag of that model.
    layer : int
        The layer whose patch tokens are taken. 1 is the first, and -1 is the last.
    side : int or None
        DINOv2 sees the whole image at this size. With None, and for any other model, the image is prepared
        as the model's own files say.
    precision : {"float32", "float16", "int8", "auto", "fast"}
        The model's precision, as in `Pretrained`.
    batch : int
        How many images a GPU takes in one pass.
    device : str
        "auto", or a torch device such as "cpu" or "cuda:1".

    Examples
    --------
    >>> from sklearn.datasets import load_sample_images
    >>> from pictier.stages.codebook import LocalDescriptor
    >>> images = load_sample_images().images
    >>> vlad = LocalDescriptor(sampling="dense", encoder="vlad", words=4)
    >>> vlad.fit_transform(images).shape
    (2, 512)
    """

    version = Sift.version + Patches.version  # a collection describes no new image once this changes
    machine_settings = Pretrained.machine_settings

    def __init__(
        self,
        feature: str = "sift",
        sampling: str | Sequence[str] = ("keypoints",),
        root_sift: bool = False,
        backend: str = "native",
        patch: int = 24,
        step: int = 8,
        min_working_side: int | None = 64,
        max_working_side: int | None = 256,
        edge_distance: float = 2,
        halvings: int | None = None,
        local_pca: int | None = None,
        local_whiten: bool = False,
        codebook: str = "kmeans",
        words: int = 256,
        branching: int = 10,
        sample_images: int = 1000,
        sample_size: int = 100_000,
        encoder: str = "bow",
        signed_root: bool = False,
        word_l2: bool = False,
        normalise: bool = True,
        pca: int | None = None,
        whiten: bool = False,
        seed: int = 0,
        model: str = "facebook/dinov2-small",
        revision: str | None = None,
        layer: int = -1,
        side: int | None = 224,
        precision: Precision = "float32",
        batch: int = 128,
        device: str = "auto",
    ) -> None:
        self.feature = feature
        self.sampling = sampling
        self.root_sift = root_sift
        self.backend = backend
        self.patch = patch
        self.step = step
        self.min_working_side = min_working_side
        self.max_working_side = max_working_side
        self.edge_distance = edge_distance
        self.halvings = halvings
        self.local_pca = local_pca
        self.local_whiten = local_whiten
        self.codebook = codebook
        self.words = words
        self.branching = branching
        self.sample_images = sample_images
        self.sample_size = sample_size
        self.encoder = encoder
        self.signed_root = signed_root
        self.word_l2 = word_l2
        self.normalise = normalise
        self.pca = pca
        self.whiten = whiten
        self.seed = seed
        self.model = model
        self.revision = revision
        self.layer = layer
        self.side = side
        self.precision = precision
        self.batch = batch
        self.device = device

    @property
    def parts(self) -> tuple[str, ...]:
        """`sampling`, always as a tuple of names."""
        listed = isinstance(self.sampling, Sequence) and not isinstance(self.sampling, str)
        return tuple(self.sampling) if listed else (str(self.sampling),)

    @property
    def local_features(self) -> list[LocalFeature]:
        """One for each of the `parts`."""
        return list(map(self.local_feature, self.parts))

    @property
    def uses_all_cores(self) -> bool:
        return self.feature == "patches"

    @property
    def sees_only_contrast(self) -> bool:
        return self.feature != "patches" or set(self.parts) == {"edges"}

    @property
    def min_side(self) -> int | None:
        return self.local_feature(self.parts[0]).min_side

    @property
    def dimensions(self) -> int:
        local = self.local_pca or self.local_feature(self.parts[0]).dimensions
        encoded = len(self.parts) * encoded_size(self.encoder, self.words, local)
        return min(encoded, self.pca or encoded)

    @property
    def summable(self) -> bool:
        """Do sums of its values mean something? Only those of word counts do."""
        return self.encoder == "bow" and self.pca is None

    def uses(self) -> list[type]:
        return [Vocabulary, *self.vocabulary().uses(), Encoding, *([Projection] if self.pca else [])]

    def identity(self) -> dict[str, Any]:
        """Its settings, less those of the other kind of feature. A model counts by its weights."""
        own = {name: value for name, value in self.get_params(deep=False).items() if name not in _OF_PATCHES}
        if self.feature != "patches":
            return own
        of_model = self._network().identity() | {"layer": Patches(self._network(), self.layer).layer_number}
        return {name: value for name, value in own.items() if name not in _OF_SIFT} | of_model

    def provenance(self) -> dict[str, Any]:
        """The settings that find a model's very files again."""
        return self._network().provenance() if self.feature == "patches" else {}

    def check(self) -> None:
        check_choice("feature", self.feature, FEATURES)
        check_choice("codebook", self.codebook, CODEBOOKS)
        check_choice("encoder", self.encoder, ENCODERS)
        if not self.parts:
            raise PictierError(f"sampling must name at least one of: {', '.join(SAMPLINGS)}")
        for part in self.parts:
            check_choice("sampling", part, SAMPLINGS)
        for name in ("words", "sample_images", "sample_size"):
            check_count(name, getattr(self, name))
        for name in ("local_pca", "pca"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        for name in ("root_sift", "local_whiten", "signed_root", "word_l2", "normalise", "whiten"):
            if getattr(self, name) not in (True, False):
                raise PictierError(f"{name}={getattr(self, name)} must be true or false")
        check_count("branching", self.branching, 2)
        check_count("seed", self.seed, 0)
        for feature in self.local_features:
            feature.check()

    def local_feature(self, sampling: str) -> LocalFeature:
        """The kind that `feature` names. It gets only the settings that bear on it, to share caches."""
        of_sampling: dict[str, dict[str, Any]] = {
            "edges": {"edge_distance": self.edge_distance},
            "pyramid": {} if self.halvings is None else {"halvings": self.halvings},
        }
        if self.feature == "patches":  # every patch is a keypoint
            among = "dense" if sampling == "keypoints" else sampling
            return Patches(self._network(), self.layer, among, **of_sampling.get(sampling, {}))
        of_sampling["dense"] = {"backend": self.backend, "patch": self.patch, "step": self.step}
        return Sift(
            colour=self.feature == "colour_sift",
            sampling=sampling,
            root=self.root_sift,
            min_working_side=self.min_working_side,
            max_working_side=self.max_working_side,
            **of_sampling.get(sampling, {}),
        )

    def vocabulary(self) -> Vocabulary:
        """Unfitted. Edge and pyramid keypoints use the vocabulary of all plain keypoints."""
        plain = "dense" if self.feature == "patches" else "keypoints"
        samplings = sorted({part if part == "dense" else plain for part in self.parts})
        codebook = "mixture" if self.encoder == "fisher" else self.codebook
        return Vocabulary(
            [self.local_feature(sampling) for sampling in samplings],
            local_pca=self.local_pca,
            local_whiten=self.local_whiten and self.local_pca is not None,
            codebook=codebook,
            words=self.words,
            branching=self.branching if codebook == "tree" else None,
            sample_size=self.sample_size,
            seed=self.seed,
        )

    def encoding(self, vocabulary: Vocabulary) -> Encoding:
        counts = self.encoder == "bow"
        return Encoding(
            vocabulary,
            self.local_features,
            encoder=self.encoder,
            signed_root=self.signed_root and not counts,
            word_l2=self.word_l2 and not counts,
            # Counts that go through PCA are no longer counts in `finish`, so they are normalised before it.
            normalise=self.normalise and counts and not self.summable,
        )

    def projection(self) -> Projection | None:
        return None if self.pca is None else Projection(self.pca, self.whiten, self.seed)

    def finish(self, x: Vectors) -> Vectors:
        """The last step, after any merging of words."""
        if not (self.normalise and self.summable):
            return x
        finished = np.empty(x.shape, np.float32)
        for rows in blocks(len(x), _BATCH):
            finished[rows] = hellinger(x[rows])
        return finished

    def make_steps(self) -> Steps:
        vocabulary, projection = self.vocabulary(), self.projection()
        encoding = self.encoding(vocabulary)
        fits = [FitStep("codebook", vocabulary, lambda: self.sample_images, vocabulary.sample)]
        if projection:
            size = partial(_projection_sample_size, projection, encoding)
            fits.append(FitStep("projection", projection, size, partial(_encoded, encoding), False))
        drawings = {name: each for feature in encoding.features for name, each in feature.drawings().items()}
        chain = [encoding, projection] if projection else [encoding]
        return Steps(fits, chain, self.finish, drawings, encoding.features[0].shrink)

    def fit(self, x: Sequence[Image], y: object = None) -> Self:
        """Learn the codebook and any PCA from a sample of the images.

        Parameters
        ----------
        x : sequence of ndarray of shape (height, width, 3)
            RGB images as uint8. They may differ in size.
        y : None
            Ignored.

        Returns
        -------
        LocalDescriptor
            This descriptor.
        """
        self.check()
        if not len(x):
            raise PictierError("A descriptor needs at least one image to learn from")
        steps, order = self.make_steps(), np.random.default_rng(self.seed).permutation(len(x))
        for step in steps.fits:
            sample = [x[row] for row in order[: step.sample_size()]]
            assert step.features
            batches = blocks(len(sample), _BATCH)
            step.part.fit(np.concatenate([step.features(sample[rows], len(sample)) for rows in batches]))
        return self._adopt(steps)

    def transform(self, x: Sequence[Image]) -> Vectors:
        """Describe each image by one vector.

        Parameters
        ----------
        x : sequence of ndarray of shape (height, width, 3)
            RGB images as uint8. They may differ in size.

        Returns
        -------
        ndarray of shape (n_images, n_values)
            The vectors, as float32.
        """
        self._require_fitted("chain_")
        batches = blocks(max(len(x), 1), _BATCH)
        return np.concatenate([self.finish(run_chain(self.chain_, x[rows])) for rows in batches])

    def get_state(self) -> dict[str, Array]:
        return state_of(self.learned_)

    def set_state(self, state: Mapping[str, Array]) -> Self:
        self._adopt(self.make_steps())
        restore_state(self.learned_, state)
        return self

    def _network(self) -> Pretrained:
        """With a `side`, DINOv2 sees the whole image. Any other model prepares it as its own files say."""
        settings: dict[str, Any] = {name: getattr(self, name) for name in _OF_PATCHES}
        del settings["layer"], settings["side"]
        if self.side is not None and (whole := Dinov2(side=self.side, **settings)).files().is_dinov2:
            return whole
        return Pretrained(**settings)

    def _adopt(self, steps: Steps) -> Self:
        self.learned_, self.chain_ = steps.learners, steps.chain
        return self


def _projection_sample_size(projection: Projection, encoding: Encoding) -> int:
    return projection.sample_rows(encoding.dimensions)


def _encoded(encoding: Encoding, images: Sequence[Image], _sample_size: int) -> Vectors:
    return encoding.transform(images)
