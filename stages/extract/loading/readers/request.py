"""What a reader is given, and what it returns."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import NamedTuple

import PIL.Image

from pictier.stages.extract.loading.formats import Loading, Size, check_size
from pictier.stages.extract.loading.memory import DECODING_BUDGET
from pictier.stages.extract.loading.raster import Raster

# Beside its stored samples, an image is held as a picture, a turned or converted one, and the result.
_SHOWN_BYTES_PER_PIXEL = 12


class Decoded(NamedTuple):
    pixels: PIL.Image.Image | Raster
    stored_size: Size  # at full resolution
    orientation: int = 1  # EXIF's code for the turn that `pixels` still needs
    profile: bytes | None = None
    reduction: int = 1  # `pixels` is this many times smaller, rounded up

    @property
    def size(self) -> Size:
        return upright(self.stored_size, self.orientation)


@dataclass
class Request:
    loading: Loading
    spare_factor: Callable[[Size], int]  # how many times smaller an image of this upright size may come
    reservations: ExitStack
    needed_bytes: int = 0  # known once the image is admitted

    def admit(self, size: Size, bytes_per_pixel: float = 4, reduction: int = 1) -> None:
        """Refuses too many pixels, or waits for the memory to decode them. Call it once, before decoding."""
        check_size(*size)
        self.needed_bytes = int(size[0] * size[1] * (bytes_per_pixel + _SHOWN_BYTES_PER_PIXEL / reduction**2))
        self.reservations.enter_context(DECODING_BUDGET.hold(self.needed_bytes))


def upright(size: Size, orientation: int) -> Size:
    return size[::-1] if orientation in (5, 6, 7, 8) else size
