"""Names in folders and tables: one spelling for those that look the same, and the names of splits."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple
from unicodedata import normalize

# Soft hyphen, zero-width space, marks of writing direction, word joiner, byte-order mark and their like.
_INVISIBLE = re.compile("[\xad\u034f\u061c\u180e\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff]")
# Joiners shape Persian, Indic scripts and emoji. Beside a Latin letter, a space or an end they do nothing.
_IDLE_JOINER = re.compile("(?<![^\0-\u05ff])[\u200c\u200d]+|[\u200c\u200d]+(?![^\0-\u05ff])")

_HELD_OUT = "held out"  # the test split beside a validation split, and else the validation split
_SPLITS = {
    **dict.fromkeys(["train", "training", "trn", "trainval"], "train"),
    **dict.fromkeys(["val", "valid", "validate", "validation", "dev", "devel"], "validation"),
    **dict.fromkeys(["test", "testing", "tst"], "test"),
    **dict.fromkeys(["eval", "evaluation", "holdout", "heldout"], _HELD_OUT),
}
# These name splits only beside each other, as a gallery/ alone may be any folder of pictures.
_RETRIEVAL_SPLITS = {
    **dict.fromkeys(["query", "queries"], "test"),
    **dict.fromkeys(["ref", "refs", "reference", "references", "database", "db", "gallery"], "train"),
}
# Words that say nothing of what the images show, as in Training_set, train2017 and PublicTest.
_FILLER = (
    "sets?|data|dataset|split|images?|imgs?|photos|pics|files|dir|folder|jpe?g|png|tiff?"
    "|public|private|final|full|small|mini|new|aug|augmented|v|[0-9]+"
)
_IS_FILLER = re.compile(_FILLER, re.IGNORECASE).fullmatch
_SPLIT_WORD = re.compile(f"({'|'.join(_SPLITS)})(?:{_FILLER})?", re.IGNORECASE)  # trainset is one word
_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])|(?<=\d)(?=\D)|(?<=\D)(?=\d)")


@lru_cache(maxsize=4096)
def normalised_name(text: str) -> str:
    """With single plain spaces, composed accents, and no invisible characters."""
    spaced = " ".join(_INVISIBLE.sub("", text).split())
    return normalize("NFC", " ".join(_IDLE_JOINER.sub("", spaced).split()))


class SplitName(NamedTuple):
    split: str
    subject: str  # what else the name says: seg of seg_train, or bullet of bullet_train


def words_of(name: str) -> list[str]:
    """ImageId, image_id and "Image ID" each have two, and so has train2017."""
    return list(filter(None, _WORD_BREAK.split(name)))


def _telling_words(name: str) -> list[str]:
    return [word for word in words_of(normalize("NFKC", name)) if not _IS_FILLER(word)]


@lru_cache(maxsize=4096)
def split_name(name: str) -> SplitName | None:
    """What the name would mean if it were a split's. Whether it is depends on the names beside it."""
    words = _telling_words(name)
    splits = [_SPLITS.get(found[1].lower()) for word in words if (found := _SPLIT_WORD.fullmatch(word))]
    if not splits or not splits[0] or {"train", "test"} <= set(splits):
        return None
    return SplitName(splits[0], "_".join(word for word in words if not _SPLIT_WORD.fullmatch(word)))


def retrieval_splits(names: Iterable[str]) -> dict[str, str]:
    """The split of each name of queries or of a database, if there are both among these."""
    words = {name: "".join(_telling_words(name)) for name in names}
    found = {name: split for name, word in words.items() if (split := _RETRIEVAL_SPLITS.get(word.lower()))}
    return found if len(set(found.values())) > 1 else {}


def named_splits(names: Iterable[str]) -> dict[str, SplitName]:
    """Those of some sibling folders, or of a column's values, that name a split.

    seg_train does beside seg_test, but bullet_train does not beside test_tube.
    """
    names = list(names)
    found = {name: meaning for name in names if (meaning := split_name(name))}
    found |= {name: SplitName(split, "") for name, split in retrieval_splits(names).items()}
    of_subject: dict[str, set[str]] = {}
    for split, subject in found.values():
        of_subject.setdefault(subject.lower(), set()).add(split)
    found = {name: m for name, m in found.items() if not m.subject or len(of_subject[m.subject.lower()]) > 1}
    splits = {meaning.split for meaning in found.values()}
    held_out = "test" if "validation" in splits and "test" not in splits else "validation"
    return {name: m._replace(split=held_out) if m.split == _HELD_OUT else m for name, m in found.items()}
