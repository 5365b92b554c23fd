"""Writes image files that Pillow alone can't, for tests of reading."""

import struct
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import pillow_heif

SAMPLES = Path(__file__).parent / "fixtures" / "reading"

# Linear BT.709 to linear BT.2020, as ITU-R BT.2087 prints it.
_TO_BT2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])


def png_chunk(kind, content):
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))


def write_png(path, values, *chunks):
    data = imagecodecs.png_encode(values)
    path.write_bytes(data[:33] + b"".join(png_chunk(*chunk) for chunk in chunks) + data[33:])
    return path


def write_heif(path, values, **options):
    """`values` are uint8, or uint16 of which the top ten bits are kept."""
    mode = {1: "L", 3: "RGB", 4: "RGBA"}[np.atleast_3d(values).shape[2]]
    if values.dtype == np.uint16:
        mode = mode.replace("L", "I") + ";16"
    pillow_heif.from_bytes(mode, values.shape[1::-1], values.tobytes()).save(
        path, quality=-1, chroma=444, **options
    )
    return path


def in_nits(picture):
    """The light of an sRGB picture in BT.2020's primaries, with white at 203 cd/m²."""
    signal = picture / 255
    linear = np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
    return 203 * linear @ _TO_BT2020.T


def pq_signal(nits):
    power = (nits / 10_000) ** 0.1593017578125
    return ((0.8359375 + 18.8515625 * power) / (1 + 18.6875 * power)) ** 78.84375


def hlg_signal(nits):
    """For a display of 1,000 cd/m²."""
    luminance = np.maximum(nits @ [0.2627, 0.6780, 0.0593] / 1000, 1e-9)[..., None]
    scene = nits / 1000 * luminance ** (-0.2 / 1.2)
    highlights = 0.17883277 * np.log(np.maximum(12 * scene - 0.28466892, 1e-9)) + 0.55991073
    return np.where(scene <= 1 / 12, np.sqrt(3 * scene), highlights)
