"""Hashes of files' content, and fingerprints of settings and arrays for the keys of caches and results."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import xxhash


def fingerprint(*parts: Any) -> str:
    """A hash of JSON-like values, which may hold arrays."""
    text = json.dumps(parts, sort_keys=True, default=_array_identity)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return content_digest(file)


def bytes_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def content_digest(file: Any) -> str:
    return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def _array_identity(value: Any) -> Any:
    if not isinstance(value, np.ndarray | np.generic):
        raise TypeError(f"Can't fingerprint a {type(value).__name__}")
    return [str(value.dtype), value.shape, xxhash.xxh3_128_hexdigest(np.ascontiguousarray(value).data)]
