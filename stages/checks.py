"""Checks of settings, each with a message that names the setting."""

from collections.abc import Sequence
from numbers import Integral

from pictier.stages.errors import PictierError


def check_count(name: str, value: object, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise PictierError(f"{name}={value} must be a whole number, {least} or more")


def check_choice(name: str, value: object, choices: Sequence[object]) -> None:
    if value not in choices:
        raise PictierError(f"{name}={value} must be one of: {', '.join(map(str, choices))}")
