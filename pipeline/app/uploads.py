"""Pictures that were dropped in to search by. They stay in a private temporary folder while the app runs."""

import secrets
from pathlib import Path

from fastapi import HTTPException, Request

from pictier.stages.errors import PictierError

MOST_MEGABYTES = 50
_KEPT = 20


class Uploads:
    def __init__(self, folder: Path) -> None:
        self._folder, self._paths = folder, dict[str, Path]()

    async def receive(self, request: Request, name: str) -> str:
        """Returns its key. Of its name only the suffix is kept, which tells a raw file from a TIFF."""
        too_large = HTTPException(413, f"A picture to search by may have {MOST_MEGABYTES} MB at most.")
        if int(request.headers.get("content-length", 0)) > MOST_MEGABYTES * 10**6:
            raise too_large
        content = bytearray()
        async for chunk in request.stream():
            content += chunk
            if len(content) > MOST_MEGABYTES * 10**6:
                raise too_large
        key, suffix = secrets.token_hex(8), name.rpartition(".")[2].lower()
        is_plain = suffix.isascii() and suffix.isalnum() and len(suffix) <= 4 and suffix not in ("csv", "tsv")
        self._paths[key] = path = self._folder / f"{key}.{suffix if is_plain else 'png'}"
        path.write_bytes(content)
        for old in list(self._paths)[:-_KEPT]:
            self._paths.pop(old).unlink()
        return key

    def path_of(self, key: str) -> Path:
        if key not in self._paths:
            raise PictierError("That picture is no longer kept. Drop it in again.")
        return self._paths[key]
