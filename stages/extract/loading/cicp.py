"""From colours that are tagged with the code points of ITU-T H.273, as HDR pictures are, to sRGB."""

from typing import NamedTuple

import numpy as np
import PIL.Image

from pictier.stages.arrays import Array
from pictier.stages.extract.loading.raster import as_picture, row_chunks, sampling_stride, split_alpha

BT709, LINEAR, SRGB, PQ, HLG = 1, 8, 13, 16, 18

Point = tuple[float, float]  # a chromaticity's x and y

D65 = 0.3127, 0.3290
# Red, green and blue. Other primaries are rare, or near those of BT.709, which sRGB shares.
_P3 = (0.680, 0.320), (0.265, 0.690), (0.150, 0.060)
_PRIMARIES: dict[int, tuple[Point, ...]] = {
    BT709: ((0.640, 0.330), (0.300, 0.600), (0.150, 0.060)),
    9: ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)),  # BT.2020
    11: _P3,
    12: _P3,
}
_GAMMAS = {5: 2.8, 17: 2.6}  # the transfer curves that are a plain power, and far from sRGB's
# Writers describe sRGB by a gamma of about 2.2 and by rounded chromaticities. libpng allows them this much.
_SRGB_GAMMA, _GAMMA_TOLERANCE, _POINT_TOLERANCE = 2.2, 0.05, 0.01
_BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])
_REFERENCE_WHITE = 203  # cd/m², by BT.2408
_HLG_PEAK, _HLG_GAMMA = 1000, 1.2
_KNEE = 0.5  # highlights are compressed above this share of white


class Cicp(NamedTuple):
    primaries: int = BT709
    transfer: int = SRGB
    # JPEG XL and PNG may spell out what no code point stands for.
    custom_primaries: tuple[Point, ...] | None = None
    white_point: Point = D65
    gamma: float | None = None

    @property
    def is_hdr(self) -> bool:
        return self.transfer in (PQ, HLG)

    @property
    def chromaticities(self) -> tuple[Point, ...]:
        return self.custom_primaries or _PRIMARIES.get(self.primaries, _PRIMARIES[BT709])

    @property
    def exponent(self) -> float | None:
        """The power that turns the signal into light, if the curve is a plain power."""
        return 1.0 if self.transfer == LINEAR else self.gamma or _GAMMAS.get(self.transfer)

    def applies(self, profile: bytes | None) -> bool:
        """Whether the tags call for a conversion. An ICC profile comes first, but can't describe HDR."""
        offsets = np.subtract([*self.chromaticities, self.white_point], [*_PRIMARIES[BT709], D65])
        gamma_offset = abs((self.exponent or _SRGB_GAMMA) / _SRGB_GAMMA - 1)
        differs = gamma_offset > _GAMMA_TOLERANCE or np.abs(offsets).max() > _POINT_TOLERANCE
        return self.is_hdr or (differs and not profile)


def to_srgb(samples: Array, white: float, cicp: Cicp) -> PIL.Image.Image:
    """Grey or RGB samples from 0 to `white`, with or without alpha, as an 8-bit picture."""
    colour, alpha = split_alpha(samples)
    stride = sampling_stride(colour)
    brightest = _linear_srgb(colour[::stride, ::stride] / white, cicp).max(axis=2)
    if alpha is not None:
        brightest *= alpha[::stride, ::stride] > 0
    peak = float(np.quantile(brightest, 0.999)) if cicp.is_hdr else 1.0

    pixels = np.empty((*colour.shape[:2], 3 if alpha is None else 4), np.uint8)
    for rows in row_chunks(colour):
        pixels[rows, :, :3] = np.rint(255 * srgb_shades(colour[rows] / white, cicp, peak))
        if alpha is not None:
            pixels[rows, :, 3] = np.rint(255 * (alpha[rows] / white).clip(0, 1))
    return as_picture(pixels)


def srgb_shades(signal: Array, cicp: Cicp, peak: float = 1.0) -> Array:
    """(H, W, 1 or 3) -> (H, W, 3), both from 0 to 1. `peak` is the light that becomes white."""
    light = _tone_mapped(_linear_srgb(signal, cicp), peak).clip(0, 1)
    return np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


def _linear_srgb(signal: Array, cicp: Cicp) -> Array:
    """Light in sRGB's primaries, where 1 is diffuse white."""
    signal = np.broadcast_to(np.nan_to_num(signal.astype(np.float32)).clip(0, 1), (*signal.shape[:2], 3))
    to_xyz = _to_xyz(cicp)
    if cicp.transfer == PQ:  # SMPTE ST 2084
        root = signal ** (32 / 2523)
        ratio = np.maximum(root - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * root)
        light = ratio ** (8192 / 1305) * (10_000 / _REFERENCE_WHITE)
    elif cicp.transfer == HLG:  # BT.2100: the inverse OETF, then the OOTF
        highlights = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        scene = np.where(signal <= 0.5, signal**2 / 3, highlights)
        light = scene * (scene @ to_xyz[1])[..., None] ** (_HLG_GAMMA - 1) * (_HLG_PEAK / _REFERENCE_WHITE)
    elif cicp.exponent:
        light = signal**cicp.exponent
    else:  # viewers show the video curves as they show sRGB's
        light = np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)
    return light @ np.linalg.solve(_to_xyz(Cicp()), to_xyz).T


def _to_xyz(cicp: Cicp) -> Array:
    """From linear RGB to XYZ, with the white point adapted to D65."""
    x, y = np.array([*cicp.chromaticities, cicp.white_point, D65]).T
    xyz = np.stack([x, y, 1 - x - y])
    primaries, white, d65 = xyz[:, :3], xyz[:, 3] / y[3], xyz[:, 4] / y[4]
    adaptation = np.linalg.inv(_BRADFORD) @ np.diag((_BRADFORD @ d65) / (_BRADFORD @ white)) @ _BRADFORD
    return (adaptation @ primaries * np.linalg.solve(primaries, white)).astype(np.float32)


def _tone_mapped(light: Array, peak: float) -> Array:
    """Brings `peak` down to 1 with Reinhard's extended curve above the knee, and keeps each pixel's hue."""
    if peak <= 1:
        return light
    level = np.maximum(light.max(axis=2, keepdims=True), _KNEE)
    over, top = (level - _KNEE) / (1 - _KNEE), (peak - _KNEE) / (1 - _KNEE)
    return light * (_KNEE + (1 - _KNEE) * over * (1 + over / top**2) / (1 + over)) / level
