"""Any image model of transformers or timm as a descriptor, and DINOv2 on the whole image."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from threading import Lock
from typing import Any, ClassVar, Literal, TypeVar

import numpy as np
from cachetools import LRUCache

from pictier.stages.arrays import Array, Image, Vectors, blocks, unit_length
from pictier.stages.errors import PictierError
from pictier.stages.estimator import FixedDescriptor
from pictier.stages.extract.pretrained.devices import DEVICE_VARIABLE, default_device, is_cpu
from pictier.stages.extract.pretrained.model_files import ModelFiles, Need, find_model
from pictier.stages.extract.pretrained.onnx_runner import CONVERSION_VERSION, NotConverted, onnx_runner
from pictier.stages.extract.pretrained.onnx_text import onnx_text_tower
from pictier.stages.extract.pretrained.patch_layout import patch_layout
from pictier.stages.extract.pretrained.preprocessing import (
    Prepare,
    as_seen,
    input_side,
    probe_images,
    published_preprocessing,
    square,
    squeezed,
)
from pictier.stages.extract.pretrained.safe_loading import require_extra
from pictier.stages.extract.pretrained.shared_passes import Pass, passes_of, vectors_of

T = TypeVar("T")
Precision = Literal["auto", "fast", "float32", "float16", "int8"]
Run = Callable[[Sequence[Image]], Vectors]

# docs/results/models.md shows that int8 costs these next to nothing.
_PROVEN_IN_INT8 = ("facebook/dinov2-small", "google/siglip2-base-patch16-224")
# A JPEG that is decoded at this multiple of the model's input gives the vector of one decoded in full.
_DECODING_MARGIN = 3
_DINOV2_PATCH = 14
_TEXTS_AT_ONCE = 32
_MOST_LOADED = 3  # a model for each level, and a text tower

_loaded: LRUCache[str, Any] = LRUCache(_MOST_LOADED)
_loading = Lock()


class Pretrained(FixedDescriptor):
    """Any image model of transformers or timm as a descriptor.

    Images are prepared and pooled as the model's own files say. The model is downloaded when it is first
    needed. This class needs pictier's extra `deep`, or `timm` for timm's models.

    Parameters
    ----------
    model : str
        A name on huggingface.co, or a folder. Only safetensors weights are loaded.
    revision : str, optional
        A commit, branch or tag of that name.
    precision : {"float32", "float16", "int8", "auto", "fast"}
        "auto" is float16 on a GPU and float32 on a CPU. "fast" is the same, except that it uses int8 on a
        CPU for DINOv2-small and SigLIP 2 base.
    batch : int
        How many images a GPU takes in one pass. It is halved if memory runs out.
    device : str
        A torch device such as "cpu" or "cuda:1". "auto" is the device that `PICTIER_DEVICE` names, or else
        a GPU if one works.

    Examples
    --------
    >>> from sklearn.datasets import load_sample_images
    >>> from pictier.stages.extract import Pretrained
    >>> model = Pretrained("facebook/dinov2-small")
    >>> model.transform(load_sample_images().images).shape  # doctest: +SKIP
    (2, 384)
    """

    version = 1
    uses_all_cores = True
    summable = False
    machine_settings = ("batch", "device")  # no value depends on them, so they are not carried elsewhere
    _need: ClassVar[Need] = "preprocessing"

    def __init__(
        self,
        model: str,
        revision: str | None = None,
        precision: Precision = "float32",
        batch: int = 128,
        device: str = "auto",
    ) -> None:
        self.model = model
        self.revision = revision
        self.precision = precision
        self.batch = batch
        self.device = device

    def __getstate__(self) -> dict[str, Any]:
        """A worker on another machine must not take its own newest revision, or its own precision."""
        return vars(self) | self.provenance()

    @property
    def min_side(self) -> int | None:
        side = input_side(self.files())
        return side and _DECODING_MARGIN * side

    @property
    def title(self) -> str:
        files = self.files()
        return self.model if files.revision else files.folder.name

    @property
    def knows_words(self) -> bool:
        files = self.files()
        return {"text_config", "vision_config"} <= files.config.keys() and files.embedding == "encoder"

    @property
    def logit_scale(self) -> float:
        return float(self._text_tower().logit_scale)

    def check(self) -> None:
        require_extra("deep", ("torch", "transformers", "onnxruntime", "onnxscript"), "A pretrained model")
        if self.batch < 1:
            raise PictierError(f"batch={self.batch} must be 1 or more")

    def identity(self) -> dict[str, Any]:
        """What the values depend on: the weights themselves, not their name, the batch or the device.

        Equal identities promise interchangeable vectors, not equal bits: rounding varies with the processor,
        and most of all in int8.
        """
        precision = self._precision_used()
        identity = {"weights": self.files().digest(), "precision": precision, **self._preparation()}
        return identity | ({"conversion": CONVERSION_VERSION} if precision == "int8" else {})

    def provenance(self) -> dict[str, Any]:
        """The settings that give these vectors again, from any working folder, on any machine."""
        files = self.files()
        model = self.model if files.revision else str(files.folder)
        return {"model": model, "revision": files.revision, "precision": self._precision_used()}

    def files(self) -> ModelFiles:
        self.check()
        return find_model(self.model, self.revision, self._need)

    def transform(self, images: Sequence[Image]) -> Vectors:
        """Describe each image by one vector.

        Parameters
        ----------
        images : sequence of ndarray of shape (height, width, 3)
            RGB images as uint8. They may differ in size.

        Returns
        -------
        ndarray of shape (n_images, n_values)
            Unit vectors, as float32.
        """
        if not len(images):
            return self._run(probe_images())[:0]
        return vectors_of(self.identity(), self.shrink, images, lambda some: _unit(self._run(some)))

    def tokens(self, images: Sequence[Image], layer: int) -> list[Array]:
        """Each image's patch tokens from that layer, counted from 1: (rows, columns, width) unit vectors.

        They are float16, as in the cache. Inside `sharing_passes`, `transform` then needs no second pass.
        """
        found = passes_of(self.identity(), layer, self.shrink, images, partial(self._passes, layer))
        return [each.tokens for each in found]

    def shrink(self, image: Image) -> Image:
        """The image, or a smaller one that gives the very same values."""
        return image

    def as_seen(self, images: Sequence[Image]) -> Iterator[Image]:
        """Resized and cropped as the model's patches cover them."""
        return as_seen(self._prepare(), images)

    def transform_text(self, texts: Sequence[str]) -> Vectors:
        """Describe each text by a vector that can be compared with the images' vectors.

        This needs an image-and-text model, such as SigLIP.

        Parameters
        ----------
        texts : sequence of str
            The texts.

        Returns
        -------
        ndarray of shape (n_texts, n_values)
            Unit vectors, as float32.
        """
        tower = self._text_tower()
        return _unit(
            np.concatenate([tower(list(texts[part])) for part in blocks(len(texts), _TEXTS_AT_ONCE)])
        )

    def _run(self, images: Sequence[Image], layer: int | None = None) -> Vectors:
        device = self._device()
        run = _load_once([self.identity(), device, self.batch, layer], partial(self._runner, device, layer))
        rows = run(images)
        if not np.isfinite(rows).all():  # no 8-bit image can cause that in a sound model
            raise PictierError(
                f"The model {self.title} gives values that are not finite on {device}. "
                "Its weights or its preprocessing may be damaged."
            )
        return rows

    def _passes(self, layer: int, images: Sequence[Image]) -> list[Pass]:
        layout = patch_layout(self.files())
        shape = (*layout.grid(self._prepare()(images[0])["pixel_values"].shape[2:]), layout.width)
        vectors, tokens = np.split(self._run(images, layer), [-math.prod(shape)], axis=1)
        return [
            Pass(vector, unit_length(own.reshape(shape)).astype(np.float16))
            for vector, own in zip(_unit(vectors), tokens, strict=True)
        ]

    def _preparation(self) -> dict[str, Any]:
        return {"configuration": self.files().configuration_digest()}

    def _prepare(self) -> Prepare:
        return published_preprocessing(self.files())

    def _precision_used(self) -> str:
        if self.precision not in ("auto", "fast"):
            return self.precision
        # A named device is not tried here: it may be that of a cluster's workers.
        if not is_cpu(self._device() if (asked := self._asked_device()) == "auto" else asked):
            return "float16"
        return "int8" if self.precision == "fast" and self.model in _PROVEN_IN_INT8 else "float32"

    def _asked_device(self) -> str:
        return default_device() if self.device == "auto" else self.device

    def _device(self) -> str:
        """Saying `cpu` needs no torch, whose import would take longer than a search."""
        asked = self._asked_device()
        if is_cpu(asked) or (self.device, self.precision) == ("auto", "int8"):
            return "cpu"
        if self.precision == "int8":
            raise PictierError(f"precision=int8 runs on the CPU, not on device={self.device}.")
        from pictier.stages.extract.pretrained.torch_runner import chosen_device

        return str(chosen_device(asked, DEVICE_VARIABLE if self.device == "auto" else "device"))

    def _runner(self, device: str, layer: int | None) -> Run:
        files, prepare, precision = self.files(), self._prepare(), self._precision_used()
        warn = logging.getLogger("pictier").warning
        if precision == "int8" and (asked := self._asked_device()) != "auto" and not is_cpu(asked):
            warn(f"Using the CPU, not {asked}, as the vectors are in int8, which runs only there.")
        try:
            if device == "cpu" and (runner := onnx_runner(files, prepare, precision == "int8", layer)):
                return runner
            if precision == "int8":
                raise NotConverted("its input follows the image's shape")
        except NotConverted as error:
            if precision == "int8":
                raise PictierError(
                    f"{self.model} can't be converted to int8: {error}. "
                    + ("Run the same command again." if error.is_passing else "Use precision=float32.")
                ) from error
            _tell_of_torch(self.title, error)
        from pictier.stages.extract.pretrained.torch_runner import TorchRunner, chosen_device
        from pictier.stages.extract.pretrained.towers import ImageTower

        return TorchRunner(
            ImageTower(files, layer), prepare, chosen_device(device), precision == "float16", self.batch
        )

    def _text_tower(self) -> Any:
        if not self.knows_words:
            raise PictierError(f"{self.model} is no image-and-text model.")
        files = find_model(self.model, self.files().revision, "text")
        return _load_once(["text", files.folder, files.digest()], partial(self._load_text_tower, files))

    def _load_text_tower(self, files: ModelFiles) -> Any:
        try:
            if tower := onnx_text_tower(files):
                return tower
        except NotConverted as error:
            _tell_of_torch(f"The text tower of {self.title}", error)
        from pictier.stages.extract.pretrained.towers import TextTower

        return TextTower(files)


class Dinov2(Pretrained):
    """DINOv2's class token of the whole image.

    The image is resized to a square, whereas the model's own preprocessing would crop it.

    Parameters
    ----------
    model : str
        A DINOv2 model, as a name on huggingface.co or a folder.
    side : int
        The side of the square in pixels, which is a multiple of 14. A smaller side is faster.
    batch : int
        How many images a GPU takes in one pass.
    device : str
        "auto", or a torch device such as "cpu" or "cuda:1".
    revision : str, optional
        A commit, branch or tag of the model.
    precision : {"float32", "float16", "int8", "auto", "fast"}
        The precision, as in `Pretrained`.

    Examples
    --------
    >>> from sklearn.datasets import load_sample_images
    >>> from pictier.stages.extract import Dinov2
    >>> model = Dinov2()
    >>> model.transform(load_sample_images().images).shape  # doctest: +SKIP
    (2, 384)
    """

    version = 1
    _need = "weights"

    def __init__(
        self,
        model: str = "facebook/dinov2-small",
        side: int = 224,
        batch: int = 128,
        device: str = "auto",
        revision: str | None = None,
        precision: Precision = "float32",
    ) -> None:
        super().__init__(model, revision, precision, batch, device)
        self.side = side

    @property
    def min_side(self) -> int:
        return self.side

    def check(self) -> None:
        super().check()
        if self.side < _DINOV2_PATCH or self.side % _DINOV2_PATCH:
            raise PictierError(f"side={self.side} must be a positive multiple of {_DINOV2_PATCH}")

    def shrink(self, image: Image) -> Image:
        return square(self.side, image)

    def _preparation(self) -> dict[str, Any]:
        return {"side": self.side}

    def _prepare(self) -> Prepare:
        if not (files := self.files()).is_dinov2:
            kind = files.config.get("model_type")
            raise PictierError(f"{self.model} is a {kind} model, not DINOv2. Use the descriptor pretrained.")
        return partial(squeezed, self.side)


def _tell_of_torch(name: str, error: NotConverted) -> None:
    logging.getLogger("pictier").warning(
        f"{name} runs on torch, which is slower, as it was not converted: {error}."
    )


def _load_once(identity: object, load: Callable[[], T]) -> T:
    """Only the last few stay in memory, however many models a sweep has."""
    key = repr(identity)
    with _loading:
        if key not in _loaded:
            if len(_loaded) == _MOST_LOADED:
                _loaded.popitem()  # before loading, as a GPU may have no room for one more
            _loaded[key] = load()
        found: T = _loaded[key]
        return found


def _unit(x: Array) -> Vectors:
    return (x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-12)).astype(np.float32)
