"""A global descriptor made of any local feature and any encoder."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from pictier.stages.arrays import Array, Image, Vectors, blocks
from pictier.stages.checks import check_choice, check_count
from pictier.stages.codebook.encoders import ENCODERS, encoded_size
from pictier.stages.codebook.encoding import Encoding
from pictier.stages.codebook.norms import hellinger
from pictier.stages.codebook.projection import Projection
from pictier.stages.codebook.vocabulary import CODEBOOKS, FEATURES, Vocabulary
from pictier.stages.errors import PictierError
from pictier.stages.estimator import Estimator
from pictier.stages.extract.sift import SAMPLINGS

_BATCH = 256
_PROJECTION = "projection_"


class LocalDescriptor(Estimator):
    """uint8 RGB images -> (N, dimensions) float32. docs/descriptors.md explains every setting.

    `fit` and `transform` compose four steps, which can also be run and cached one by one:
    `vocabulary`, `encoding`, `projection` and `finish`.
    """

    version = Encoding.version
    sees_only_contrast = True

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

    @property
    def parts(self) -> tuple[str, ...]:
        """`sampling`, always as a tuple of names."""
        listed = isinstance(self.sampling, Sequence) and not isinstance(self.sampling, str)
        return tuple(self.sampling) if listed else (str(self.sampling),)

    @property
    def min_side(self) -> int | None:
        return self.vocabulary().min_side

    @property
    def dimensions(self) -> int:
        local = self.local_pca or self.vocabulary().sift(self.parts[0]).dimensions
        encoded = len(self.parts) * encoded_size(self.encoder, self.words, local)
        return min(encoded, self.pca or encoded)

    @property
    def summable(self) -> bool:
        """Do sums of its values mean something? Only those of word counts do."""
        return self.encoder == "bow" and self.pca is None

    def uses(self) -> list[type]:
        return [Vocabulary, *self.vocabulary().uses(), Encoding, *([Projection] if self.pca else [])]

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
        for feature in self.encoding(self.vocabulary()).features:
            feature.check()

    def vocabulary(self) -> Vocabulary:
        """Unfitted. Edge and pyramid keypoints use the vocabulary of all plain keypoints."""
        dense = "dense" in self.parts
        codebook = "mixture" if self.encoder == "fisher" else self.codebook
        return Vocabulary(
            feature=self.feature,
            sampling=sorted({part if part == "dense" else "keypoints" for part in self.parts}),
            root_sift=self.root_sift,
            backend=self.backend if dense else None,
            patch=self.patch if dense else None,
            step=self.step if dense else None,
            min_working_side=self.min_working_side,
            max_working_side=self.max_working_side,
            local_pca=self.local_pca,
            local_whiten=self.local_whiten and self.local_pca is not None,
            codebook=codebook,
            words=self.words,
            branching=self.branching if codebook == "tree" else None,
            sample_images=self.sample_images,
            sample_size=self.sample_size,
            seed=self.seed,
        )

    def encoding(self, vocabulary: Vocabulary) -> Encoding:
        counts = self.encoder == "bow"
        return Encoding(
            vocabulary,
            sampling=self.parts,
            edge_distance=self.edge_distance if "edges" in self.parts else None,
            halvings=self.halvings if "pyramid" in self.parts else None,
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

    def fit(self, images: Sequence[Image]) -> Self:
        self.check()
        if not len(images):
            raise PictierError("A descriptor needs at least one image to learn from")
        order = np.random.default_rng(self.seed).permutation(len(images))
        vocabulary, chosen = self.vocabulary(), order[: self.sample_images]
        vocabulary.fit(np.concatenate([vocabulary.sample(images[row], len(chosen)) for row in chosen]))
        encoding, projection = self.encoding(vocabulary), self.projection()
        if projection is not None:
            chosen = order[: projection.sample_rows(encoding.dimensions)]
            projection.fit(encoding.transform([images[row] for row in chosen]))
        self.vocabulary_, self.projection_ = vocabulary, projection
        return self

    def transform(self, images: Sequence[Image]) -> Vectors:
        encoding, batches = self.encoding(self.vocabulary_), []
        for rows in blocks(max(len(images), 1), _BATCH):
            x = encoding.transform(images[rows])
            batches.append(self.finish(x if self.projection_ is None else self.projection_.transform(x)))
        return np.concatenate(batches)

    def get_state(self) -> dict[str, Array]:
        projected = {} if self.projection_ is None else self.projection_.get_state()
        return self.vocabulary_.get_state() | {_PROJECTION + name: value for name, value in projected.items()}

    def set_state(self, state: Mapping[str, Array]) -> Self:
        projected = {name for name in state if name.startswith(_PROJECTION)}
        self.vocabulary_ = self.vocabulary().set_state(
            {name: state[name] for name in state.keys() - projected}
        )
        self.projection_ = self.projection()
        if self.projection_ is not None:
            self.projection_.set_state({name.removeprefix(_PROJECTION): state[name] for name in projected})
        return self
