"""JPEG XL, by imagecodecs. That gives only the pixels, so the header (ISO 18181-1) is read here."""

from typing import IO, NamedTuple

from pictier.stages.extract.loading.cicp import BT709, D65, LINEAR, SRGB, Cicp, Point, to_srgb
from pictier.stages.extract.loading.raster import from_samples, type_range
from pictier.stages.extract.loading.readers.base import Decoded, Request, find_boxes
from pictier.stages.extract.loading.settings_and_limits import TRUNCATED, Size, UnreadableImage

_CODESTREAM = b"\xff\x0a"
_HEADER_BYTES = 4096
_ASPECT_RATIOS = {1: (1, 1), 2: (12, 10), 3: (4, 3), 4: (3, 2), 5: (16, 9), 6: (5, 4), 7: (2, 1)}
_GREY, _XYB = 1, 2  # colour spaces
_ALPHA, _SPOT_COLOUR, _COLOUR_FILTER = 0, 2, 5  # kinds of extra channel
_CUSTOM = 2  # a white point or primaries, given by their coordinates


class _Header(NamedTuple):
    size: Size
    orientation: int = 1
    animated: bool = False
    bits: int = 8
    extra_channels: int = 0
    premultiplied: bool = False
    cicp: Cicp = Cicp()


def read(file: IO[bytes], request: Request) -> Decoded:
    import imagecodecs

    data = file.read()
    header = _header(_Bits(_codestream_start(data)))
    request.admit(header.size, bytes_per_pixel=6 * (3 + header.extra_channels))  # the decoder works in floats
    frame = 0 if header.animated else None
    samples = imagecodecs.jpegxl_decode(data, index=frame, keeporientation=True, numthreads=1)
    if samples.shape[:2] != header.size[::-1]:  # further channels come as planes, of which the first is grey
        samples = samples[0].reshape(header.size[::-1])

    full_scale = type_range(samples.dtype, header.bits)
    if header.cicp.applies(None):
        return Decoded(to_srgb(samples, full_scale[1], header.cicp), header.size, header.orientation)
    pixels = from_samples(samples, full_scale, request.loading.nodata, header.premultiplied)
    return Decoded(pixels, header.size, header.orientation)


def _codestream_start(data: bytes) -> bytes:
    if data.startswith(_CODESTREAM):
        return data[:_HEADER_BYTES]
    parts = [*find_boxes(data, b"jxlc"), *(numbered[4:] for numbered in find_boxes(data, b"jxlp"))]
    return b"".join(part[:_HEADER_BYTES] for part in parts)[:_HEADER_BYTES]


class _Bits:
    """Reads fields from the lowest bit up."""

    def __init__(self, data: bytes) -> None:
        self._rest, self._left = int.from_bytes(data, "little"), 8 * len(data)

    def take(self, count: int) -> int:
        if count > self._left:
            raise UnreadableImage(TRUNCATED)
        value = self._rest & ((1 << count) - 1)
        self._rest, self._left = self._rest >> count, self._left - count
        return value

    def choice(self, *forms: tuple[int, int]) -> int:
        """Two bits choose one of four forms: an offset, and the number of bits to add to it."""
        offset, count = forms[self.take(2)]
        return offset + self.take(count)

    def enum(self) -> int:
        return self.choice((0, 0), (1, 0), (2, 4), (18, 6))


def _header(bits: _Bits) -> _Header:
    bits.take(8 * len(_CODESTREAM))
    size = _size(bits)
    if bits.take(1):  # all else has its default
        return _Header(size)
    orientation, animated = _presentation(bits) if bits.take(1) else (1, False)
    depth = _bit_depth(bits)
    bits.take(1)  # whether 16-bit buffers suffice
    premultiplied = [_extra_channel(bits) for _ in range(bits.choice((0, 0), (1, 0), (2, 4), (1, 12)))]
    is_xyb = bits.take(1)
    cicp = _colour_encoding(bits)
    if cicp is None:  # the decoder can't convert XYB to an ICC profile, and gives linear light instead
        cicp = Cicp(transfer=LINEAR if is_xyb else SRGB)
    elif cicp.transfer == LINEAR and depth > 8:  # writers tag measurements so
        cicp = Cicp()
    return _Header(size, orientation, animated, depth, len(premultiplied), any(premultiplied), cicp)


def _size(bits: _Bits) -> Size:
    in_eighths = bits.take(1)

    def side() -> int:
        return 8 * (1 + bits.take(5)) if in_eighths else bits.choice((1, 9), (1, 13), (1, 18), (1, 30))

    height = side()
    ratio = _ASPECT_RATIOS.get(bits.take(3))
    return height * ratio[0] // ratio[1] if ratio else side(), height


def _presentation(bits: _Bits) -> tuple[int, bool]:
    """The orientation, and whether there is an animation."""
    orientation = 1 + bits.take(3)
    if bits.take(1):  # a size to show it at
        _size(bits)
    if bits.take(1):  # a preview's height, aspect ratio and width
        in_eighths = bits.take(1)
        forms = (
            ((16, 0), (32, 0), (1, 5), (33, 9)) if in_eighths else ((1, 6), (65, 8), (321, 10), (1345, 12))
        )
        bits.choice(*forms)
        if not bits.take(3):
            bits.choice(*forms)
    if animated := bits.take(1):  # ticks a second as a fraction, loops, and whether there are timecodes
        bits.choice((100, 0), (1000, 0), (1, 10), (1, 30))
        bits.choice((1, 0), (1001, 0), (1, 8), (1, 10))
        bits.choice((0, 0), (0, 3), (0, 16), (0, 32))
        bits.take(1)
    return orientation, bool(animated)


def _bit_depth(bits: _Bits) -> int:
    if not bits.take(1):
        return bits.choice((8, 0), (10, 0), (12, 0), (1, 6))
    depth = bits.choice((32, 0), (16, 0), (24, 0), (1, 6))
    bits.take(4)  # of which the float's exponent has so many
    return depth


def _extra_channel(bits: _Bits) -> bool:
    """Whether it is premultiplied alpha."""
    if bits.take(1):  # plain alpha
        return False
    kind = bits.enum()
    _bit_depth(bits)
    bits.choice((0, 0), (3, 0), (4, 0), (1, 3))  # its subsampling
    bits.take(8 * bits.choice((0, 0), (0, 4), (16, 5), (48, 10)))  # its name
    if kind == _SPOT_COLOUR:
        bits.take(4 * 16)
    elif kind == _COLOUR_FILTER:
        bits.choice((1, 0), (0, 2), (3, 4), (19, 8))
    return kind == _ALPHA and bool(bits.take(1))


def _colour_encoding(bits: _Bits) -> Cicp | None:
    """None if an ICC profile describes the colours."""
    if bits.take(1):  # sRGB
        return Cicp()
    if bits.take(1):
        return None
    space = bits.enum()
    if space == _XYB:
        return Cicp()
    white_point = _point(bits) if bits.enum() == _CUSTOM else D65
    primaries = BT709 if space == _GREY else bits.enum()
    custom_primaries = tuple(_point(bits) for _ in range(3)) if primaries == _CUSTOM else None
    gamma = 1e7 / bits.take(24) if bits.take(1) else None
    return Cicp(primaries, SRGB if gamma else bits.enum(), custom_primaries, white_point, gamma)


def _point(bits: _Bits) -> Point:
    """Each coordinate is in millionths, with its sign in the lowest bit."""
    packed = (bits.choice((0, 19), (1 << 19, 19), (1 << 20, 20), (1 << 21, 21)) for _ in range(2))
    x, y = ((value >> 1 ^ -(value & 1)) / 1e6 for value in packed)
    return x, y
