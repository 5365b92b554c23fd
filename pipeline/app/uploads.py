"""Pictures that were dropped in to search by. They stay in a private temporary folder while the app runs."""

import secrets
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from fastapi import HTTPException, Request

from pictier.pipeline.runtime.files import TABLE_SUFFIXES
from pictier.stages.arrays import Image
from pictier.stages.errors import PictierError
from pictier.stages.extract import Loading, UnreadableImage, load_image

MOST_MEGABYTES = 50
_KEPT = 20


class Upload(NamedTuple):
    path: Path
    name: str  # as its owner knows it

    def load(self, loading: Loading, side: int) -> Image:
        try:
            return load_image(self.path, replace(loading, size=None), min_side=side)
        except UnreadableImage as error:
            reason = str(error).replace(str(self.path), self.name)
            raise PictierError(f"{self.name} can't be read as a picture: {reason}.") from error


class Uploads:
    def __init__(self, folder: Path) -> None:
        self._folder, self._kept = folder, dict[str, Upload]()

    async def receive(self, request: Request, name: str) -> str:
        """Returns its key. Its file takes only the suffix of its name, which tells a raw file from a TIFF."""
        suffix = name.rpartition(".")[2].lower()
        if f".{suffix}" in TABLE_SUFFIXES:  # a search would open the files that a table lists
            raise PictierError(f"{name} is a table. Give a picture to search by.")
        too_large = HTTPException(413, f"The query image is too large. The limit is {MOST_MEGABYTES} MB.")
        if int(request.headers.get("content-length", 0)) > MOST_MEGABYTES * 10**6:
            raise too_large
        content = bytearray()
        async for chunk in request.stream():
            content += chunk
            if len(content) > MOST_MEGABYTES * 10**6:
                raise too_large
        key, is_plain = secrets.token_hex(8), suffix.isascii() and suffix.isalnum() and len(suffix) <= 4
        path = self._folder / f"{key}.{suffix if is_plain else 'png'}"
        path.write_bytes(content)
        self._kept[key] = Upload(path, name or "Your file")
        for old in list(self._kept)[:-_KEPT]:
            self._kept.pop(old).path.unlink()
        return key

    def __getitem__(self, key: str) -> Upload:
        if key not in self._kept:
            raise PictierError("The uploaded query image is no longer stored. Upload it again.")
        return self._kept[key]
