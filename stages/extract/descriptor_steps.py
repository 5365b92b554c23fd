"""A descriptor's work as steps, which the pipeline caches and spreads over workers one by one."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from pictier.stages.arrays import Array, Image, Vectors
from pictier.stages.errors import PictierError
from pictier.stages.protocols import Descriptor, DescriptorTraits, Drawing, Learner


class FitStep(NamedTuple):
    """`part` learns from a sample of the training images, once the steps before it are fitted."""

    role: str
    part: Learner
    sample_size: Callable[[], int]
    # From some images of a sample of this size to the rows that `part` learns from. None: the images.
    # For a part of the chain, those rows must be what the chain gives it.
    features: Callable[[Sequence[Image], int], Vectors] | None = None
    is_vocabulary: bool = True  # it may learn from other images than the data set's


class Steps(NamedTuple):
    fits: Sequence[FitStep]
    chain: Sequence[Any]  # transformers: the first takes images, and each other the rows of the one before
    finish: Callable[[Vectors], Vectors] = np.asarray  # after any merging of words
    drawings: Mapping[str, Drawing] = {}
    shrink: Callable[[Image], Image] = np.asarray  # to a smaller image that gives the very same vector

    @property
    def learners(self) -> dict[str, Learner]:
        return {step.role: step.part for step in self.fits}


@runtime_checkable
class SteppedDescriptor(Protocol):
    def make_steps(self) -> Steps:
        """With unfitted parts."""


def steps_of(descriptor: Descriptor) -> Steps:
    if isinstance(descriptor, SteppedDescriptor):
        return descriptor.make_steps()
    traits = DescriptorTraits.of(descriptor)
    if isinstance(descriptor, Learner) and traits.requires_fit:
        return Steps([FitStep("descriptor", descriptor, lambda: traits.sample_images)], [descriptor])
    return Steps([], [descriptor])


def run_chain(chain: Sequence[Any], images: Sequence[Image]) -> Vectors:
    vectors = np.asarray(chain[0].transform(images), np.float32)
    if vectors.ndim != 2 or len(vectors) != len(images):
        raise PictierError(
            f"{type(chain[0]).__name__}.transform must return a row per image: "
            f"{len(images)} images gave the shape {vectors.shape}."
        )
    for transformer in chain[1:]:
        vectors = transformer.transform(vectors)
    return vectors


def state_of(learners: Mapping[str, Learner]) -> dict[str, Array]:
    """All that they have learned, as `role.array`."""
    return {
        f"{role}.{name}": value for role, part in learners.items() for name, value in part.get_state().items()
    }


def restore_state(learners: Mapping[str, Learner], state: Mapping[str, Array]) -> None:
    for role, part in learners.items():
        prefix = f"{role}."
        part.set_state({key.removeprefix(prefix): state[key] for key in state if key.startswith(prefix)})
