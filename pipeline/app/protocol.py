"""What the app needs from `Collection`. That class starts the app, so the app does not import it."""

from pathlib import Path
from typing import Literal, Protocol

from pictier.pipeline.collection.categories.corrections import Corrections
from pictier.pipeline.collection.export.exporter import Exported
from pictier.pipeline.collection.search import Match
from pictier.pipeline.collection.sync import Synced


class ServedCollection(Protocol):
    path: Path
    category: Corrections

    def search(self, images: Path | None, k: int, *, text: str | None) -> list[Match]: ...

    def sync(self) -> Synced: ...

    def undo(self, *, revision: int) -> str: ...

    def export(self, folder: Path, *, by: Literal["category", "label"], without_copies: bool) -> Exported: ...
