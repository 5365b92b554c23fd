"""Photo managers' libraries, which keep previews, thumbnails and cropped faces beside the originals."""

_LIBRARY_ENDINGS = (
    ".photoslibrary",  # Photos
    ".photolibrary",  # iPhoto
    ".migratedphotolibrary",
    "iphoto library",
    ".aplibrary",  # Aperture
    ".migratedaplibrary",
    ".cocatalog",  # Capture One
    ".lrdata",  # Lightroom's previews, with no originals
    ".lrcat-data",
)
ORIGINALS = frozenset({"originals", "masters"})


def is_library(folder_name: str) -> bool:
    return folder_name.lower().endswith(_LIBRARY_ENDINGS)
