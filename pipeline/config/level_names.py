"""The names of the two levels. They are apart from the schema, which needs pydantic."""

from typing import Literal

LevelName = Literal["category", "object"]
LEVELS: tuple[LevelName, ...] = ("category", "object")
