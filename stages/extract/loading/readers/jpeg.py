"""JPEG, by Pillow, at a reduced size where that is enough. Of other depths than 8 bits, by imagecodecs."""

import io
import re
from functools import partial
from typing import IO, NamedTuple

import PIL.Image
from PIL.JpegImagePlugin import JpegImageFile

from pictier.stages.extract.loading.raster import from_samples
from pictier.stages.extract.loading.readers.base import Decoded, Request, upright
from pictier.stages.extract.loading.readers.pillow import orientation_of
from pictier.stages.extract.loading.settings_and_limits import TRUNCATED, UnreadableImage, check_size

_START, _END, _START_OF_SCAN = b"\xff\xd8", b"\xff\xd9", b"\xff\xda"
_MARKER = re.compile(rb"\xff[^\0\xd0-\xd7\xff]")  # not a stuffed byte, a restart or padding
# Scrambled data, also after each of the eight restart markers, as the decoder may be waiting for any.
_SCRAMBLED = bytes(151 * n % 255 for n in range(1, 255))
_FILLER = b"".join(_SCRAMBLED + bytes([0xFF, 0xD0 + n % 8]) for n in range(9))
_COEFFICIENTS = 64
_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_LOSSLESS_MARKERS = {0xC3, 0xC7, 0xCB, 0xCF}


class _Frame(NamedTuple):
    """What a frame header says, and Pillow does not."""

    bits: int
    bits_position: int
    is_lossless: bool


def read(file: IO[bytes], request: Request) -> Decoded:
    data = file.read()
    frame = _frame_of(data)
    if frame.bits != 8:
        return _of_other_depth(data, frame, request)
    picture: PIL.Image.Image = PIL.Image.open(io.BytesIO(data), formats=["JPEG"])
    size, orientation = picture.size, orientation_of(picture)
    check_size(*size)
    # The decoder reduces by leaving out frequencies, and a lossless file has none.
    spare_factor = 1 if frame.is_lossless else request.spare_factor(upright(size, orientation))
    reduction = reduction_for(spare_factor)
    end_of_scans = partial(_end_of_scans, components=len(picture.getbands()), is_lossless=frame.is_lossless)
    if not data.endswith(_END) and not data.startswith(_END, end := end_of_scans(data)):
        request.admit(size, bytes_per_pixel=8)
        data = _with_end_marker(data[:end])
    else:
        coefficients = 6 if picture.info.get("progressive") else 0  # these are kept at full size
        request.admit(size, coefficients + 4 / reduction**2, reduction)

    picture = _decoded(data, reduction)
    # Where a cut file has been given an end marker, the decoder silently fills in mid-grey.
    if picture.getpixel((picture.width - 1, picture.height - 1)) in (128, (128, 128, 128)):
        _check_needs_no_more(data[: end_of_scans(data)], picture, reduction)
    return Decoded(picture, size, orientation, picture.info.get("icc_profile"), reduction)


def reduction_for(spare_factor: int) -> int:
    return next(step for step in (8, 4, 2, 1) if step <= max(1, spare_factor))


def is_jpeg(file: IO[bytes]) -> bool:
    file.seek(0)
    return file.read(len(_START)) == _START


def _frame_of(data: bytes) -> _Frame:
    position = len(_START)
    while (marker := _MARKER.search(data, position)) and marker.end() + 2 < len(data):
        if marker[0][1] in _FRAME_MARKERS:
            return _Frame(data[marker.end() + 2], marker.end() + 2, marker[0][1] in _LOSSLESS_MARKERS)
        position = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2])
    raise PIL.UnidentifiedImageError


def _of_other_depth(data: bytes, frame: _Frame, request: Request) -> Decoded:
    import imagecodecs

    # Pillow reads the size, orientation and profile of any file that claims 8 bits.
    as_eight_bits = data[: frame.bits_position] + b"\x08" + data[frame.bits_position + 1 :]
    header = PIL.Image.open(io.BytesIO(as_eight_bits), formats=["JPEG"])
    request.admit(header.size, bytes_per_pixel=12)
    # Without its end marker, the decoder would fill in what is missing.
    if not data.startswith(_END, _end_of_scans(data, len(header.getbands()), frame.is_lossless)):
        raise UnreadableImage(TRUNCATED)
    pixels = from_samples(imagecodecs.jpeg8_decode(data), (0.0, 2.0**frame.bits - 1), request.loading.nodata)
    return Decoded(pixels, header.size, orientation_of(header), header.info.get("icc_profile"))


def _decoded(data: bytes, reduction: int) -> PIL.Image.Image:
    picture = JpegImageFile(io.BytesIO(data))
    picture.draft(None, (picture.width // reduction, picture.height // reduction))
    picture.load()
    return picture


def _with_end_marker(data: bytes) -> bytes:
    """Some cameras leave the marker out. Raises if more than that is missing."""
    unpadded = data.rstrip(b"\0")  # an unfinished download may be filled up with zeros
    if unpadded.endswith(b"\xff"):  # a byte of data if a zero follows, and else half of a marker
        unpadded = unpadded + b"\0" if len(unpadded) < len(data) else unpadded[:-1]
    _check_needs_no_more(unpadded, _decoded(unpadded + _END, 1), 1)
    return unpadded + _END


def _check_needs_no_more(before_end: bytes, picture: PIL.Image.Image, reduction: int) -> None:
    """More data before the end marker changes a picture that was cut, but not a whole one."""
    if _decoded(before_end + _FILLER + _END, reduction).tobytes() != picture.tobytes():
        raise UnreadableImage(TRUNCATED)


def _end_of_scans(data: bytes, components: int, is_lossless: bool) -> int:
    """Where the first picture's end marker is, or belongs. Raises if scans are missing."""
    unfinished = components * _COEFFICIENTS
    position = len(_START)
    while marker := _MARKER.search(data, position):
        if marker[0] == _END or unfinished <= 0:
            return marker.start()
        position = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2])
        if marker[0] == _START_OF_SCAN and position < len(data):
            first, last, bit_positions = data[position - 3 : position]
            if is_lossless:  # one scan brings all of a component
                unfinished -= data[marker.end() + 2] * _COEFFICIENTS
            elif bit_positions & 0xF == 0:  # it brings these coefficients' last bit
                unfinished -= data[marker.end() + 2] * (last - first + 1)
    if unfinished > 0:
        raise UnreadableImage(TRUNCATED)
    return len(data)
