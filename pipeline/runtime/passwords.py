"""Keeps the password in a URI out of messages."""

import re

_AFTER_USER = re.compile(r"(://[^/:\s]*:).*@")
_AS_PARAMETER = re.compile(r"((?:password|passwd|pwd|token)=)[^&;\s]*", re.IGNORECASE)


def without_passwords(text: str) -> str:
    return _AS_PARAMETER.sub(r"\1***", _AFTER_USER.sub(r"\1***@", text))
