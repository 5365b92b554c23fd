"""Lets one pass of an image through a model serve all that needs it.

A pass that gives patch tokens also gives the model's own vector. Inside `sharing_passes` both are kept until
the block ends, by the model's identity and the image's pixels. A block should hold one batch of images.
"""

import io
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, Self

import numpy as np
from xxhash import xxh3_128, xxh3_128_hexdigest

from pictier.stages.arrays import Array, Image, Vectors
from pictier.stages.threads import in_slices

_VERSION = 1  # of what a store holds

Shrink = Callable[[Image], Image]


class Pass(NamedTuple):
    vector: Array
    tokens: Array

    def packed(self) -> bytes:
        file = io.BytesIO()
        for array in self:
            np.save(file, array)
        return file.getvalue()

    @classmethod
    def unpacked(cls, packed: bytes) -> Self:
        file = io.BytesIO(packed)
        return cls(np.load(file), np.load(file))


class PassStore(Protocol):
    """Keeps passes beyond a block, as the pipeline's cache does. `key` is a model's; an id an image's."""

    def get_rows(self, key: str, ids: Sequence[str]) -> list[bytes | None]: ...

    def put_rows(self, key: str, values: Mapping[str, bytes]) -> None: ...


@dataclass
class _Shared:
    """Each dictionary has a model's key, and then an image's id."""

    store: PassStore | None = None
    passes: dict[str, dict[str, Pass]] = field(default_factory=dict)
    vectors: dict[str, dict[str, Array]] = field(default_factory=dict)


_shared: ContextVar[_Shared | None] = ContextVar("shared_passes", default=None)


@contextmanager
def sharing_passes(store: PassStore | None = None) -> Iterator[None]:
    """A block inside another is part of that one."""
    token = _shared.set(_shared.get() or _Shared(store))
    try:
        yield
    finally:
        _shared.reset(token)


def passes_of(
    model: object,
    layer: int,
    shrink: Shrink,
    images: Sequence[Image],
    run: Callable[[Sequence[Image]], list[Pass]],
) -> list[Pass]:
    """`model` is its identity. `run` is given only the images that have not been through it."""
    shared, key = _shared.get() or _Shared(), _key(model, layer)
    ids, by_id = _identified(shrink, images)
    known = shared.passes.setdefault(key, {})
    if shared.store and (lacking := [each for each in by_id if each not in known]):
        stored = zip(lacking, shared.store.get_rows(key, lacking), strict=True)
        known |= {each: Pass.unpacked(row) for each, row in stored if row}
    if lacking := [each for each in by_id if each not in known]:
        known |= zip(lacking, run([by_id[each] for each in lacking]), strict=True)
        if shared.store:
            shared.store.put_rows(key, {each: known[each].packed() for each in lacking})
    shared.vectors.setdefault(_key(model), {}).update({each: known[each].vector for each in by_id})
    return [known[each] for each in ids]


def vectors_of(
    model: object, shrink: Shrink, images: Sequence[Image], run: Callable[[Sequence[Image]], Vectors]
) -> Vectors:
    """The same for the model's own vectors, which a pass for any layer's tokens may have given."""
    shared = _shared.get()
    if not (shared and (known := shared.vectors.get(_key(model)))):
        return run(images)
    ids, by_id = _identified(shrink, images)
    if lacking := [each for each in by_id if each not in known]:
        known |= zip(lacking, run([by_id[each] for each in lacking]), strict=True)
    return np.stack([known[each] for each in ids])


def _key(*identity: object) -> str:
    return xxh3_128_hexdigest(repr([_VERSION, *identity]).encode())


def _identified(shrink: Shrink, images: Sequence[Image]) -> tuple[list[str], dict[str, Image]]:
    """Each image's id, and the shrunk images by id. It has the same id if it comes shrunk already."""
    ids, by_id = [""] * len(images), {}

    def identify(part: slice) -> None:
        image = np.ascontiguousarray(shrink(images[part.start]))
        ids[part.start] = f"{image.shape} {xxh3_128(image.data).hexdigest()}"
        by_id[ids[part.start]] = image

    in_slices(identify, len(images), 1)
    return ids, {each: by_id[each] for each in ids}  # in the images' order, whatever the threads' order
