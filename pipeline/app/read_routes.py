"""The routes that only read the collection: JSON for each screen, CSV downloads and pictures."""

import threading
from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi import Path as InPath
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import ValidationError

from pictier.pipeline.app.long_poll import LongPoll
from pictier.pipeline.app.protocol import ServedCollection
from pictier.pipeline.app.screens import Json, Screens
from pictier.pipeline.app.uploads import MOST_MEGABYTES, Uploads
from pictier.pipeline.app.views import View
from pictier.pipeline.collection.audit.duplicate_scan import load_unchanged
from pictier.pipeline.collection.search import Match
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.collection.transactions import Storage
from pictier.pipeline.datasets.images import LostImage, Source
from pictier.pipeline.runtime import filesystem
from pictier.pipeline.runtime.csv_text import csv_text
from pictier.pipeline.runtime.files import encodable
from pictier.stages.arrays import Image
from pictier.stages.errors import PictierError
from pictier.stages.extract import UnreadableImage, inspect_image
from pictier.stages.extract.image_stats import image_sizes
from pictier.stages.extract.thumbnail import thumbnail
from pictier.stages.threads import thread_count

_TILE_SIDE, _LARGEST_SIDE = 200, 4096
_SHOWN_OF_A_SET = 12

Start = Annotated[int, Query(ge=0)]
Count = Annotated[int, Query(ge=1, le=500)]
Side = Annotated[int, Query(ge=16, le=_LARGEST_SIDE)]
FileId = Annotated[int, InPath(ge=0, lt=2**63)]


def _view(request: Request) -> View:
    try:
        return View.model_validate(dict(request.query_params))
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from error


ViewQuery = Annotated[View, Depends(_view)]


def searcher(
    collection: ServedCollection, storage: Storage, uploads: Uploads
) -> Callable[[View, int], list[Match]]:
    searching = threading.Lock()  # a model serves one thread

    def search(view: View, count: int) -> list[Match]:
        upload = None if view.upload is None else uploads[view.upload]
        with searching:
            try:
                return collection.search(upload.path if upload else None, count, text=view.text)
            except PictierError:
                if upload:  # if the file is at fault, this says so by its own name
                    upload.load(storage.read(lambda snapshot: snapshot.loading), _TILE_SIDE)
                raise

    return search


def read_routes(storage: Storage, screens: Screens, uploads: Uploads) -> APIRouter:
    router, long_poll = APIRouter(), LongPoll()
    decoding = threading.Semaphore(2 * thread_count())

    def answer(
        request: Request, work: Callable[[Snapshot], Any], wrap: Callable[[Any], Response] = JSONResponse
    ) -> Response:
        return long_poll.answer(
            (str(request.url), storage.read(screens.version)), lambda: wrap(storage.read(work))
        )

    @router.get("/api/summary")
    def summary(request: Request) -> Response:
        return answer(
            request, lambda snapshot: screens.summary(snapshot) | {"uploadMegabytes": MOST_MEGABYTES}
        )

    @router.get("/api/version")
    def version(at: int = 0) -> Response:
        """Looks at the files too, so it differs from the summary's if anything has changed."""

        def scan(snapshot: Snapshot) -> str:
            screens.queries.unsynced.scan(snapshot)
            return screens.version(snapshot)

        return long_poll.answer(("version", at), lambda: JSONResponse(storage.read(scan)))

    @router.get("/api/images")
    def images(request: Request, view: ViewQuery, start: Start = 0, count: Count = 100) -> Response:
        named = (
            {}
            if view.upload is None
            else {"query": {"upload": view.upload, "path": uploads[view.upload].name}}
        )
        return answer(request, lambda snapshot: screens.images(snapshot, view, start, count) | named)

    @router.get("/api/choices")
    def choices(name: str, start: Start, count: Start) -> Response:
        return JSONResponse(screens.choices(name, start, count))

    @router.get("/api/places")
    def places(
        request: Request, view: ViewQuery, ids: Annotated[str, Query(pattern=r"^\d{1,18}(,\d{1,18})*$")]
    ) -> Response:
        return answer(request, partial(screens.places, view=view, wanted=list(map(int, ids.split(",")))))

    @router.get("/api/images.csv")
    def images_table(request: Request, view: ViewQuery) -> Response:
        return answer(request, lambda snapshot: _csv(screens.table(snapshot, view)), _as_file)

    @router.get("/api/images/{file_id}")
    def image(request: Request, file_id: FileId) -> Response:
        return answer(request, lambda snapshot: screens.image(snapshot, file_id) | _size(snapshot, file_id))

    @router.get("/api/categories")
    def categories(request: Request, tier: int) -> Response:
        return answer(request, partial(screens.categories, tier=tier))

    @router.get("/api/branches")
    def branches(request: Request, key: str) -> Response:
        return answer(request, partial(screens.branches, key=key))

    @router.get("/api/typical")
    def typical(request: Request, key: str) -> Response:
        return answer(request, partial(screens.typical, key=key))

    @router.get("/api/map")
    def positions(request: Request) -> Response:
        return answer(request, screens.map)

    @router.get("/api/copies")
    def copies(request: Request, view: ViewQuery, start: Start = 0, count: Count = 20) -> Response:
        return answer(request, lambda snapshot: screens.copies(snapshot, view, start, count, _SHOWN_OF_A_SET))

    @router.get("/api/copies.csv")
    def copies_table(request: Request, view: ViewQuery) -> Response:
        def table(snapshot: Snapshot) -> str:
            return _csv(
                row._asdict()
                for own in screens.queries.copy_sets(snapshot, view.similar, view.at)
                for _, row in own
            )

        return answer(request, table, _as_file)

    @router.get("/api/findings")
    def findings(request: Request, at: int = 0) -> Response:
        return answer(request, partial(screens.finding_sizes, at=at))

    @router.get("/api/export")
    def export(request: Request, view: ViewQuery) -> Response:
        beside = storage.folder.with_name(f"{storage.folder.name.removesuffix('.pictier')}-export")
        return answer(
            request, lambda snapshot: screens.export(snapshot, view) | {"folder": encodable(str(beside))}
        )

    def drawn(load: Callable[[], Image], side: int, is_fixed: bool) -> Response:
        """Decoded and encoded again, so that any format shows, and no file's own bytes are ever sent."""
        with decoding:
            encoded = thumbnail(load(), side, 85)
        caching = "private, max-age=60" if is_fixed else "no-store"
        return Response(encoded, media_type="image/webp", headers={"Cache-Control": caching})

    @router.get("/pictures/{file_id}")
    def picture(file_id: FileId, side: Side = _TILE_SIDE, digest: str = "") -> Response:
        """With a `digest`, an address never stands for two pictures."""
        entries, loading = storage.read(lambda own: (own.catalogue.entries_among([file_id]), own.loading))
        if not entries or not entries[0][1].digest.startswith(digest):
            raise HTTPException(404, "There is no such image in the collection.")
        try:
            return drawn(
                partial(load_unchanged, loading, entries[0][0], entries[0][1].digest, side),
                side,
                bool(digest),
            )
        except (UnreadableImage, OSError) as error:
            raise HTTPException(404, f"The file can't be shown: {error}.") from error

    @router.get("/uploads/{key}")
    def uploaded_picture(key: str, side: Side = _TILE_SIDE) -> Response:
        return drawn(partial(uploads[key].load, storage.read(lambda own: own.loading), side), side, True)

    return router


def _size(snapshot: Snapshot, file_id: int) -> Json:
    path = snapshot.catalogue.files[file_id].path
    try:
        with Source.of_file(path).open() as (_, content):
            width, height = (
                image_sizes(inspect_image(content, snapshot.loading)[None])[0].astype(int).tolist()
            )
        return {"width": width, "height": height, "bytes": filesystem.size_of(path)}
    except (UnreadableImage, LostImage, OSError):
        return {}


def _csv(rows: Iterable[Json]) -> str:
    first = next(rest := iter(rows), None)
    return csv_text(first or ["path"], (row.values() for row in chain([first] if first else [], rest)))


def _as_file(text: str) -> Response:
    return Response(text.encode("utf-8", "surrogateescape"), media_type="text/csv")
