"""The requests that change nothing."""

import threading
from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi import Path as InPath
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import ValidationError

from pictier.pipeline.app.patience import Patience
from pictier.pipeline.app.uploads import MOST_MEGABYTES, Uploads
from pictier.pipeline.collection.api import Collection
from pictier.pipeline.collection.audit.duplicate_scan import load_unchanged
from pictier.pipeline.collection.browsing.rankings import NEAREST
from pictier.pipeline.collection.browsing.screens import Json, Screens
from pictier.pipeline.collection.browsing.views import View
from pictier.pipeline.collection.search import Match
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.collection.transactions import Storage
from pictier.pipeline.report.thumbnails import thumbnail
from pictier.pipeline.runtime.csv_text import csv_text
from pictier.stages.extract import UnreadableImage, inspect_image
from pictier.stages.extract.facts import image_sizes
from pictier.stages.threads import thread_count

_LARGEST_SIDE = 4096
_SHOWN_OF_A_SET = 12

Start = Annotated[int, Query(ge=0)]
Count = Annotated[int, Query(ge=1, le=500)]
FileId = Annotated[int, InPath(ge=0, lt=2**63)]


def _view(request: Request) -> View:
    try:
        return View.model_validate(dict(request.query_params))
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from error


Asked = Annotated[View, Depends(_view)]


def looking_routes(collection: Collection, storage: Storage, uploads: Uploads) -> APIRouter:
    router, patience = APIRouter(), Patience()
    decoding, searching = threading.Semaphore(2 * thread_count()), threading.Lock()

    def search(view: View) -> list[Match]:
        with searching:  # a model serves one thread
            images = None if view.upload is None else uploads.path_of(view.upload)
            return collection.search(images, NEAREST, text=view.text)

    screens = Screens(search)
    storage.read(screens.summary)  # so that the first screen need not wait for it

    def answer(
        request: Request, work: Callable[[Snapshot], Any], wrap: Callable[[Any], Response] = JSONResponse
    ) -> Response:
        revision = storage.read(lambda snapshot: snapshot.state.revision)
        return patience.answer((str(request.url), revision), lambda: wrap(storage.read(work)))

    @router.get("/api/summary")
    def summary(request: Request) -> Response:
        return answer(
            request, lambda snapshot: screens.summary(snapshot) | {"uploadMegabytes": MOST_MEGABYTES}
        )

    @router.get("/api/revision")
    def revision() -> int:
        return storage.read(lambda snapshot: snapshot.state.revision)

    @router.get("/api/images")
    def images(request: Request, view: Asked, start: Start = 0, count: Count = 100) -> Response:
        return answer(request, partial(screens.images, view=view, start=start, count=count))

    @router.get("/api/choices")
    def choices(request: Request, view: Asked, start: Start, count: Start) -> Response:
        return answer(request, partial(screens.choices, view=view, start=start, count=count))

    @router.get("/api/images.csv")
    def images_table(request: Request, view: Asked) -> Response:
        return answer(request, lambda snapshot: _csv(screens.table(snapshot, view)), _as_file)

    @router.get("/api/images/{file_id}")
    def image(request: Request, file_id: FileId) -> Response:
        return answer(request, lambda snapshot: screens.image(snapshot, file_id) | _size(snapshot, file_id))

    @router.get("/api/map")
    def positions(request: Request) -> Response:
        return answer(request, screens.map)

    @router.get("/api/copies")
    def copies(request: Request, view: Asked, start: Start = 0, count: Count = 20) -> Response:
        return answer(request, lambda snapshot: screens.copies(snapshot, view, start, count, _SHOWN_OF_A_SET))

    @router.get("/api/copies.csv")
    def copies_table(request: Request, view: Asked) -> Response:
        def table(snapshot: Snapshot) -> str:
            return _csv(
                row._asdict()
                for own in screens.rankings.copy_sets(snapshot, view.similar, view.at)
                for _, row in own
            )

        return answer(request, table, _as_file)

    @router.get("/api/findings")
    def findings(request: Request, at: int = 0) -> Response:
        return answer(request, partial(screens.finding_sizes, at=at))

    @router.get("/pictures/{file_id}")
    def picture(
        file_id: FileId, side: Annotated[int, Query(ge=16, le=_LARGEST_SIDE)] = 200, digest: str = ""
    ) -> Response:
        """Decoded and encoded again, so that any format shows, and no file's own bytes are ever sent."""
        entries, loading = storage.read(lambda own: (own.catalogue.entries_among([file_id]), own.loading))
        if not entries or not entries[0][1].digest.startswith(digest):
            raise HTTPException(404, "There is no such image in the collection.")
        try:
            with decoding:
                encoded = thumbnail(
                    load_unchanged(loading, entries[0][0], entries[0][1].digest, side), side, 85
                )
        except (UnreadableImage, OSError) as error:
            raise HTTPException(404, f"The file can't be shown: {error}.") from error
        return Response(encoded, media_type="image/webp", headers={"Cache-Control": "private, max-age=60"})

    return router


def _size(snapshot: Snapshot, file_id: int) -> Json:
    path = snapshot.catalogue.files[file_id].path
    try:
        width, height = image_sizes(inspect_image(Path(path), snapshot.loading)[None])[0].astype(int).tolist()
        return {"width": width, "height": height, "bytes": Path(path).stat().st_size}
    except (UnreadableImage, OSError):
        return {}


def _csv(rows: Iterable[Json]) -> str:
    first = next(rest := iter(rows), None)
    return csv_text(first or ["path"], (row.values() for row in chain([first] if first else [], rest)))


def _as_file(text: str) -> Response:
    return Response(text.encode("utf-8", "surrogateescape"), media_type="text/csv")
