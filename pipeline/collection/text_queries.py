"""Words as queries and as classes, for a collection that an image-and-text model describes."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from pictier.pipeline.model.levels import Levels
from pictier.pipeline.runtime.files import encodable, user_path
from pictier.stages.errors import PictierError
from pictier.stages.protocols import WordDescriptor

_HOW_TO_BUILD = (
    'Words need a collection built with an image-and-text model: pip install ".[deep]", then '
    "pictier build IMAGES COLLECTION --model siglip."
)


def word_level(model: Levels) -> tuple[int, WordDescriptor]:
    """Which of its levels words can be compared with, the object's if both, and its descriptor."""
    for place, level in reversed(list(enumerate(model.levels))):
        if level.describer.traits.knows_words:
            return place, level.describer.descriptor.instance
    raise PictierError(_HOW_TO_BUILD)


def phrases(texts: Iterable[str]) -> list[str]:
    """Once each, without stray spaces or empty ones."""
    found = list(dict.fromkeys(filter(None, (" ".join(encodable(text).split()) for text in texts))))
    if not found:
        raise PictierError("No word was given.")
    return found


def typed_words(queries: Sequence[str | Path]) -> str:
    """The queries that were meant as words: no such file is there, and they have no folder or suffix."""
    missing = [str(query) for query in queries if not os.path.lexists(user_path(query))]
    is_path = any(os.sep in query or Path(query).suffix[1:].isalnum() for query in missing)
    return "" if is_path else " ".join(missing)


def advice_on_words(typed: str, model: Levels) -> str:
    advice = f'To search by words, write --text "{typed}".'
    knows_words = model.category.describer.traits.knows_words or model.object.describer.traits.knows_words
    return advice if knows_words else f"{advice} {_HOW_TO_BUILD}"
