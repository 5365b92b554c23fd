"""The requests that change a collection. Each is one call of `Collection`, and so one step to undo."""

from typing import Annotated

from fastapi import APIRouter, Body, Request

from pictier.pipeline.app.uploads import Uploads
from pictier.pipeline.collection.api import Collection
from pictier.pipeline.collection.audit.reviews import Decision
from pictier.pipeline.collection.transactions import Storage
from pictier.pipeline.runtime.console import counted
from pictier.stages.errors import PictierError

Ids = Annotated[list[int], Body(embed=True, min_length=1)]
Number = Annotated[int, Body(embed=True)]
Text = Annotated[str, Body(embed=True)]
OptionalText = Annotated[str | None, Body(embed=True)]


def changing_routes(collection: Collection, storage: Storage, uploads: Uploads) -> APIRouter:
    """Each answers with what it did, in words."""
    router = APIRouter(prefix="/api")

    def paths_of(ids: list[int]) -> list[str]:
        entries = storage.read(lambda snapshot: snapshot.catalogue.entries_among(ids))
        if len(entries) < len(ids):
            raise PictierError("Some of these images are no longer in the collection. Nothing was changed.")
        return [file.path for file, _ in entries]

    @router.post("/label")
    def label(
        ids: Ids, labels: Annotated[list[str], Body()], overwrite: Annotated[bool, Body()] = True
    ) -> str:
        """One label for all, or one for each."""
        if len(labels) not in (1, len(ids)):
            raise PictierError("Give one label, or one for each image.")
        each = labels * len(ids) if len(labels) == 1 else labels
        count = collection.label_each(dict(zip(paths_of(ids), each, strict=True)), overwrite=overwrite)
        return f"Labelled {counted(count, 'image')}."

    @router.post("/clear")
    def clear(ids: Ids) -> str:
        return f"Cleared the label of {counted(collection.label(None, paths_of(ids), clear=True), 'image')}."

    @router.post("/review")
    def review(ids: Ids, decision: Annotated[Decision, Body()], finding: OptionalText = None) -> str:
        count = collection.review(decision, paths_of(ids), finding=finding)
        return f"Stored your decision on {counted(count, 'image')}."

    @router.post("/rename")
    def rename(category: Number, name: Text) -> str:
        collection.category.rename(category, name)
        return f"Named category {category}."

    @router.post("/merge")
    def merge(categories: Ids) -> str:
        return f"Merged them into category {collection.category.merge(*categories)}."

    @router.post("/split")
    def split(category: Number, parts: Number = 2) -> str:
        return f"Split it into categories {', '.join(map(str, collection.category.split(category, parts)))}."

    @router.post("/move")
    def move(ids: Ids, category: Text) -> str:
        number = collection.category.move(category, paths_of(ids))
        return f"Moved {counted(len(ids), 'image')} to category {number}."

    @router.post("/undo")
    def undo(revision: Number) -> str:
        return f"Undid {collection.undo(revision=revision)}."

    @router.post("/uploads")
    async def upload(request: Request, name: str = "") -> str:
        return await uploads.receive(request, name)

    return router
