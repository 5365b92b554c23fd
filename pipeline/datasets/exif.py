"""A file's EXIF, read without decoding its picture."""

import math
import re
from contextlib import suppress
from typing import IO

import PIL.Image
from PIL.ExifTags import GPS, IFD

HEIF = rb"....ftyp(?!(....)*avi[fs])"
HEADER_BYTES = 48


def read_exif(file: IO[bytes]) -> tuple[PIL.Image.Exif, str | None]:
    """Its EXIF, and its format. Damaged metadata may raise an error of any class."""
    file.seek(0)
    header, exif = file.read(HEADER_BYTES), PIL.Image.Exif()
    file.seek(0)
    if re.match(HEIF, header, re.DOTALL):
        import pillow_heif

        exif.load(pillow_heif.open_heif(file).info["exif"])
        return exif, "HEIF"
    picture = PIL.Image.open(file)
    if picture.format != "PNG":  # which Pillow would decode whole, to look for EXIF at its end
        return picture.getexif(), picture.format
    exif.load(picture.info["exif"])
    return exif, picture.format


def gps_position(file: IO[bytes]) -> tuple[float, float] | None:
    """Degrees north and east, if the file has them."""
    with suppress(Exception):
        gps = read_exif(file)[0].get_ifd(IFD.GPSInfo)
        north = _degrees(gps[GPS.GPSLatitude], gps.get(GPS.GPSLatitudeRef) == "S")
        east = _degrees(gps[GPS.GPSLongitude], gps.get(GPS.GPSLongitudeRef) == "W")
        # A camera that has no fix writes zeros.
        if abs(north) <= 90 and abs(east) <= 180 and (north or east):
            return north, east
    return None


def _degrees(parts: tuple[float, ...], is_negative: bool) -> float:
    """From degrees, minutes and seconds."""
    degrees = math.fsum(float(part) / 60**place for place, part in enumerate(parts))
    return -degrees if is_negative else degrees
