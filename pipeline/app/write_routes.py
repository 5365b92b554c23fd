"""The routes that change the collection or export it. Each change is one step to undo."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Literal

from fastapi import APIRouter, Body, Request, Response
from fastapi.responses import JSONResponse

from pictier.pipeline.app.long_poll import LongPoll
from pictier.pipeline.app.protocol import ServedCollection
from pictier.pipeline.app.screens import Screens
from pictier.pipeline.app.uploads import Uploads
from pictier.pipeline.app.views import picture_key
from pictier.pipeline.collection.audit.reviews import Decision, decide
from pictier.pipeline.collection.categories.corrections import Corrections
from pictier.pipeline.collection.labels.editing import set_labels
from pictier.pipeline.collection.storage.catalogue import Catalogue
from pictier.pipeline.collection.storage.schema import FileRow, PictureRow, label_of
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.collection.transactions import Storage
from pictier.pipeline.datasets.names import normalised_name
from pictier.pipeline.runtime.console import counted
from pictier.pipeline.runtime.files import absolute, encodable, user_path
from pictier.stages.errors import PictierError

Ids = Annotated[list[int], Body(embed=True, min_length=1)]
# Each file's id, and the digest of the picture that the page showed for it.
Images = Annotated[list[tuple[int, str]], Body(embed=True, min_length=1)]
Number = Annotated[int, Body(embed=True)]
Text = Annotated[str, Body(embed=True)]
OptionalText = Annotated[str | None, Body(embed=True)]


class StaleImages(PictierError):
    """These files no longer hold the pictures that the page showed."""

    def __init__(self, ids: list[int]) -> None:
        super().__init__(
            f"{counted(len(ids), 'image')} changed or left the collection after being shown. "
            "Nothing was changed."
        )
        self.ids = ids


def write_routes(
    collection: ServedCollection, storage: Storage, screens: Screens, uploads: Uploads
) -> APIRouter:
    """Each answers with what it did, in words."""
    router, long_poll = APIRouter(prefix="/api"), LongPoll()

    def as_shown(snapshot: Snapshot, images: Images) -> list[tuple[FileRow, PictureRow]]:
        """A command would sync a changed file and go on. Here the person meant the picture on the screen."""
        entries = snapshot.catalogue.entries_among([file_id for file_id, _ in images])
        current = {
            (file.id, picture_key(file, picture)["digest"])
            for file, picture in entries
            if not snapshot.has_changed(file, picture.digest)
        }
        if stale := [file_id for file_id, digest in images if (file_id, digest) not in current]:
            screens.queries.unsynced.scan(snapshot)  # so that the page offers to sync
            raise StaleImages(stale)
        return entries

    def files_as_shown(snapshot: Snapshot, images: Images) -> list[FileRow]:
        return [file for file, _ in as_shown(snapshot, images)]

    @contextmanager
    def labelling(images: Images) -> Iterator[tuple[Catalogue, list[tuple[FileRow, PictureRow]]]]:
        """For a change of nothing but these images' labels."""
        with storage.changing() as snapshot:
            before, entries = snapshot.state.dumps(), as_shown(snapshot, images)
            yield snapshot.catalogue, entries
        screens.queries.note_labels(before, snapshot.state, [picture.id for _, picture in entries])

    @router.post("/label")
    def label(
        images: Images, labels: Annotated[list[str], Body()], overwrite: Annotated[bool, Body()] = True
    ) -> str:
        """One label for all, or one for each."""
        texts = [normalised_name(encodable(label)) for label in labels]
        if len(texts) not in (1, len(images)) or not all(texts):
            raise PictierError("Give one label, or one for each image. None may be empty.")
        each = texts * len(images) if len(texts) == 1 else texts
        with labelling(images) as (catalogue, entries):
            given = [
                (file, text)
                for (file, picture), text in zip(entries, each, strict=True)
                if overwrite or label_of(file, picture)[0] is None
            ]
            set_labels(catalogue, given, "user")
        return f"Labelled {counted(len(given), 'image')}."

    @router.post("/clear")
    def clear(images: Images) -> str:
        with labelling(images) as (catalogue, entries):
            set_labels(catalogue, [(file, None) for file, _ in entries], "user")
        return f"Cleared the label of {counted(len(images), 'image')}."

    @router.post("/review")
    def review(images: Images, decision: Annotated[Decision, Body()], finding: OptionalText = None) -> str:
        with storage.changing() as snapshot:
            decide(
                snapshot.catalogue,
                files_as_shown(snapshot, images),
                decision,
                finding,
                snapshot.state.revision + 1,
            )
        return f"Stored your decision on {counted(len(images), 'image')}."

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
    def move(images: Images, category: Text) -> str:
        number = Corrections(storage, lambda snapshot, _: files_as_shown(snapshot, images)).move(category, [])
        return f"Moved {counted(len(images), 'image')} to category {number}."

    @router.post("/undo")
    def undo(revision: Number) -> str:
        return f"Undid {collection.undo(revision=revision)}."

    @router.post("/sync")
    def sync(at: Number = 0) -> Response:
        """`at` is when the page asked, which tells one sync from the next."""

        def work() -> Response:
            done = collection.sync()
            storage.read(screens.queries.unsynced.scan)
            counts = (f"{getattr(done, kind):,} {kind}" for kind in ("new", "changed", "moved", "deleted"))
            said = f"Synced: {', '.join(counts)}."
            if done.skipped:
                said += f" Skipped {counted(len(done.skipped), 'file')}; the Check screen gives the reasons."
            for folder, count in done.away.items():
                said += f" Kept {counted(count, 'image')} whose folder {folder} is unavailable."
            return JSONResponse(encodable(said))

        return long_poll.answer(("sync", at), work)

    @router.post("/export")
    def export(
        folder: Text,
        by: Annotated[Literal["label", "category"], Body()],
        without_copies: Annotated[bool, Body()],
        version: Text,
        at: Number = 0,
    ) -> Response:
        """Only while the collection and its files are at the `version` that the page has shown."""
        if not folder.strip() or "\0" in folder or folder.strip().lower().endswith(".csv"):
            raise PictierError("Give the name of a folder to export to.")
        target = absolute(collection.path.parent / user_path(folder.strip()))

        def work() -> Response:
            storage.read(screens.queries.unsynced.scan)
            if storage.read(screens.version) != version:
                raise PictierError(
                    "The collection has changed meanwhile. Check the updated preview, and export again."
                )
            done = collection.export(target, by=by, without_copies=without_copies)
            said = f"Exported {counted(done.written + done.already_there, 'image')} to {target}."
            if done.already_there:
                said += f" {done.already_there:,} of them were there already."
            if done.removed:
                said += f" Removed {counted(done.removed, 'file')} of the earlier export."
            if done.missing:
                said += (
                    f" Left out {counted(len(done.missing), 'file')} that had changed or could not be found."
                )
            return JSONResponse(encodable(said))

        return long_poll.answer(("export", target, by, without_copies, version, at), work)

    @router.post("/uploads")
    async def upload(request: Request, name: str = "") -> str:
        return await uploads.receive(request, name)

    return router
