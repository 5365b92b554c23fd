"""One spelling for names that look the same."""

import re
from functools import lru_cache
from unicodedata import normalize

# Soft hyphen, zero-width space, marks of writing direction, word joiner, byte-order mark and their like.
_INVISIBLE = re.compile("[\xad\u034f\u061c\u180e\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
# Joiners shape Persian, Indic scripts and emoji. Beside a Latin letter, a space or an end they do nothing.
_IDLE_JOINER = re.compile("(?<![^\0-\u05ff])[\u200c\u200d]+|[\u200c\u200d]+(?![^\0-\u05ff])")


@lru_cache(maxsize=4096)
def as_seen(text: str) -> str:
    """With single plain spaces, composed accents, and no invisible characters."""
    spaced = " ".join(_INVISIBLE.sub("", text).split())
    return normalize("NFC", " ".join(_IDLE_JOINER.sub("", spaced).split()))
