"""Checks of settings, each with a message that names the setting."""

from collections.abc import Collection
from numbers import Integral

from pictier.stages.errors import PictierError


def require_count(name: str, value: object, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise PictierError(f"{name}={value} must be a whole number, {least} or more")


def require_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise PictierError(f"{name}={value} must be one of: {', '.join(choices)}")
