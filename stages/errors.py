"""Errors that the user can act on. The command line prints them as one line, with no traceback."""


class PictierError(ValueError):
    """Bad input or a bad setting. The message names the cause."""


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
