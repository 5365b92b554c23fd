"""Errors that the user can act on, and the checks of settings that raise them.

The command line prints them as one line, with no traceback.
"""

from collections.abc import Sequence
from numbers import Integral


class PictierError(ValueError):
    """An input or a setting is wrong. The message names the cause, and often what to do about it.

    Examples
    --------
    >>> from pictier.stages.errors import PictierError
    >>> from pictier.stages.index import RadiusRule
    >>> try:
    ...     RadiusRule(radius=-1).fit([[0], [1]])
    ... except PictierError as error:
    ...     print(error)
    radius must be a number, 0 or more, not -1.
    """


class SettingTooLarge(PictierError):
    """The data can't support `setting=value`; `largest` would work."""

    def __init__(self, setting: str, value: int, largest: int, reason: str) -> None:
        super().__init__(setting, value, largest, reason)
        self.setting, self.value, self.largest, self.reason = setting, value, largest, reason

    def __str__(self) -> str:
        return (
            f"{self.setting}={self.value} is too large: {self.reason}. "
            f"The largest value that works is {self.largest}."
        )


def first_line(error: Exception) -> str:
    """Of a library's message, to end one of ours."""
    return str(error).strip().partition("\n")[0]


def check_count(name: str, value: object, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise PictierError(f"{name}={value} must be a whole number, {least} or more")


def check_choice(name: str, value: object, choices: Sequence[object]) -> None:
    if value not in choices:
        raise PictierError(f"{name}={value} must be one of: {', '.join(map(str, choices))}")


def causes_of(error: Exception) -> list[Exception]:
    """The error, then what led to it, as a traceback would show them. A wrapped Ctrl-C is raised again."""
    chain: list[Exception] = []
    cause: BaseException | None = error
    while isinstance(cause, Exception) and cause not in chain:
        chain.append(cause)
        cause = cause.__cause__ if cause.__suppress_context__ else cause.__context__
    if isinstance(cause, KeyboardInterrupt):
        raise KeyboardInterrupt from error
    return chain
