"""What the readers share: the request that each is given, the result, and a parser of ISO media boxes."""

import struct
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import NamedTuple

import PIL.Image

from pictier.stages.extract.loading.memory_budget import DECODING_BUDGET
from pictier.stages.extract.loading.raster import Raster
from pictier.stages.extract.loading.settings_and_limits import Loading, Size, check_size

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


def find_boxes(data: bytes | memoryview, *path: bytes) -> Iterator[memoryview]:
    """The content of each box of the last kind in `path`, inside boxes of the kinds before it."""
    data, position = memoryview(data), 0
    while position + 8 <= len(data):
        size, kind = struct.unpack_from(">I4s", data, position)
        start = position + 8
        if size == 1:  # the true size follows, in 64 bits
            size, start = int.from_bytes(data[start : start + 8]), start + 8
        position = max(start, position + size) if size else len(data)
        if kind == path[0]:
            content = data[start + 4 * (kind == b"meta") : position]  # a meta box starts with its version
            yield from find_boxes(content, *path[1:]) if path[1:] else [content]
