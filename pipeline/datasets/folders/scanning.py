"""Finding the images in a folder that nobody cleaned: without litter, previews or second names of a file."""

import os
from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from pictier.pipeline.datasets.folders.export_marker import EXPORT_MARKER
from pictier.pipeline.datasets.item import Item
from pictier.pipeline.runtime import filesystem
from pictier.pipeline.runtime.files import encodable
from pictier.pipeline.runtime.filesystem.contents import Contents, SourceError
from pictier.pipeline.runtime.filesystem.locations import Glob, base_of, is_archive_name, location
from pictier.stages.arrays import batched
from pictier.stages.errors import PictierError
from pictier.stages.extract import IMAGE_SUFFIXES

# Thumbnails, snapshots and bins of macOS, Windows, Linux and NAS boxes, in lower case.
_LITTER = frozenset(
    {
        "#recycle",
        "#snapshot",
        "$recycle.bin",
        "@eadir",
        "@recently-snapshot",
        "@recycle",
        "__macosx",
        "__pycache__",
        "ipod photo cache",
        "lost+found",
        "network trash folder",
        "recycler",
        "system volume information",
        "temporary items",
    }
)
# A folder with one of these is a collection or a runs folder: its pictures are our own output.
_OUTPUT_MARKERS = frozenset({"collection.json", "mlflow.db"})
_ENTRIES_AT_ONCE = 50_000

_LIBRARY_ENDINGS = (
    ".photoslibrary",  # Photos
    ".photolibrary",  # iPhoto
    ".migratedphotolibrary",
    "iphoto library",
    ".aplibrary",  # Aperture
    ".migratedaplibrary",
    ".cocatalog",  # Capture One
    ".lrdata",  # Lightroom's previews, with no originals
    ".lrcat-data",
)
ORIGINALS = frozenset({"originals", "masters"})


@dataclass
class Scan:
    images: list[Path] = field(default_factory=list)  # sorted
    skipped: list[tuple[str, str]] = field(default_factory=list)  # name under the root, and reason
    outputs: list[str] = field(default_factory=list)  # collections and runs folders that were passed over
    libraries: list[str] = field(default_factory=list)  # of photo managers; only their originals were read
    unopened: list[str] = field(default_factory=list)  # archives that lie among images, or inside an archive
    failure: SourceError | None = None  # of the first archive that can't be read; all are also in `skipped`

    @property
    def notes(self) -> list[str]:
        return [
            *(f"{name}/ holds a collection or runs, so it was not searched." for name in self.outputs),
            *(f"{name} is a photo library, so only originals are read." for name in self.libraries),
            *(
                f"Archives among images, such as {name}, are not opened. Give them by name or by a glob."
                for name in self.unopened[:1]
            ),
        ]

    def no_images(self, root: Path) -> PictierError:
        cause = " ({}: {})".format(*self.skipped[0]) if self.skipped else ""
        if self.libraries:
            cause = f" ({self.libraries[0]} is a photo library without originals)"
        if self.unopened:
            cause = f" ({self.unopened[0]} is an archive inside an archive, which is not opened)"
        return PictierError(f"The folder {encodable(str(root))} holds no images{cause}.")


def data_folder(root: str | Path | None, contents: str) -> Path:
    """The absolute folder, archive or glob that `root` names. `contents` says what it should hold."""
    advice = f"Pass --images (or set dataset.root) with a folder that holds {contents}."
    if root is None or root == "":
        raise PictierError(f"No folder was given. {advice}")
    folder = location(root).absolute()
    if problem := _folder_problem(base_of(folder)):
        raise PictierError(f"{problem} {advice}")
    return folder


def list_images(root: str | Path) -> list[Path]:
    """List the image files in a folder and its subfolders.

    Hidden files and the files that operating systems leave behind are passed over. A file with several names
    is listed once.

    Parameters
    ----------
    root : str or Path
        The folder.

    Returns
    -------
    list of Path
        The files, sorted by their paths.

    Examples
    --------
    >>> from pathlib import Path
    >>> from sklearn.datasets import load_sample_images
    >>> from pictier.pipeline.datasets import list_images
    >>> folder = Path(load_sample_images().filenames[0]).parent
    >>> [path.name for path in list_images(folder)]
    ['china.jpg', 'flower.jpg']
    """
    first_names = {file_identity(path): path for path in reversed(scan_folder(root).images)}
    return sorted(first_names.values(), key=lambda path: path.parts)


def scan_folder(root: str | Path) -> Scan:
    """As `list_images`, with what was left out and why. Hard links stay, as their folders may be splits."""
    scan = Scan()
    scan.images = sorted(chain.from_iterable(walk_folder(root, scan)), key=lambda path: path.parts)
    if scan.failure:
        raise scan.failure
    scan.skipped.sort()
    return scan


def walk_folder(root: str | Path, scan: Scan) -> Iterator[list[Path]]:
    """The images, a bounded number of one folder at a time. `scan` gets what is left out.

    If the root is a glob, or holds no image outside archives, they are those in its archives.
    """
    root = location(root)
    if problem := _folder_problem(base_of(root)):
        raise PictierError(problem)
    return _Walk(root, scan).run()


def image_folders(root: Path) -> set[Path]:
    """Those in which `walk_folder` finds images. This is far quicker, as it stops at the first of each."""
    return {images[0].parent for images in _Walk(root, Scan(), one_each=True).run()}


def is_litter(name: str) -> bool:
    return name.startswith(".") or name.lower() in _LITTER


def _folder_problem(folder: Path) -> str | None:
    try:
        next(filesystem.entries(folder), None)
    except FileNotFoundError:
        kind = "archive" if is_archive_name(folder.name) else "folder"
        return f"The {kind} {encodable(str(folder))} does not exist."
    except NotADirectoryError:
        return f"{encodable(str(folder))} is not a folder."
    except SourceError:
        raise
    except OSError as error:
        return f"The folder {encodable(str(folder))} can't be read: {error.strerror}."
    return None


class _Walk:
    """Follows links last, so that a file with several names keeps the one where it really lies.

    The archives that it comes across wait until it is known whether there are images outside them.
    """

    def __init__(self, root: Path, scan: Scan, one_each: bool = False) -> None:
        self.glob = Glob.of(root)
        self.root = self.glob.base if self.glob else root
        self.one_each = one_each
        self.real_root = self.root.resolve()
        self.archives: list[Path] = []
        self.scan = scan
        self.first_names: dict[Path, Path] = {}  # of folders and of linked files, by real path
        self.listed: set[Path] = set()  # real folders whose images were taken
        self.has_linked_files = False
        self.links: deque[tuple[Path, Path]] = deque()  # with the real folder that each lies in

    def run(self) -> Iterator[list[Path]]:
        is_in_archive, has_images = filesystem.in_archive(self.root) is not None, False
        for images in self._files(self.root, self.real_root):
            has_images = True
            yield images
        found = sorted(self.archives, key=lambda path: path.parts)
        if has_images or is_in_archive:
            self.scan.unopened += map(self._name, found)
            return
        found = list(filter(self._is_wanted, found))
        filesystem.list_archives(found)
        for archive in found:
            try:
                yield from self._files(archive, archive)
            except SourceError as error:
                self.scan.failure = self.scan.failure or error
                self._skip(archive, str(error))

    def _is_wanted(self, archive: Path) -> bool:
        """An export among the shards holds only copies of their images."""
        if self.glob and not self.glob.covers(str(archive)):
            return False
        return archive.parent == self.root or not filesystem.exists(archive.parent / EXPORT_MARKER)

    def _files(self, top: Path, real: Path) -> Iterator[list[Path]]:
        self._note_skipped(top)
        yield from self._enter(top, real)
        while self.links:
            yield from self._follow(*self.links.popleft())

    def _note_skipped(self, top: Path) -> None:
        """The images that the listing of an archive or a store has left out."""
        contents, folder = filesystem.contents_at(top) or (Contents(), "")
        start = folder and f"{folder}/"
        for name, reason in contents.skipped:
            if name.startswith(start) and name[name.rfind(".") :].lower() in IMAGE_SUFFIXES:
                self._skip(top / name.removeprefix(start), reason)

    def _enter(self, folder: Path, real: Path) -> Iterator[list[Path]]:
        if self._is_too_deep(folder) or not self._is_new(folder, real):
            return
        batches = self._entries(folder)
        first = next(batches, [])
        if folder != self.root and _is_output(folder, first):
            self.scan.outputs.append(self._name(folder))
            return
        if library := is_library(real.name):
            self.scan.libraries.append(encodable(real.name))
        else:
            self.listed.add(real)
        subfolders = []
        for entries in chain([first], batches):
            images: list[Path] = []
            for entry in entries:
                if images and self.one_each and not entry.is_dir():
                    continue
                if is_litter(entry.name) or (library and entry.name.lower() not in ORIGINALS):
                    continue
                path = folder / entry.name
                if entry.is_symlink():
                    self.links.append((path, real))
                elif entry.is_dir():
                    subfolders.append(entry.name)
                elif self._is_image(path, entry.is_file()) and not self._was_linked(path, real):
                    images.append(path)
            if images:
                yield images
        for name in sorted(subfolders):
            yield from self._enter(folder / name, real / name)

    def _is_too_deep(self, folder: Path) -> bool:
        """To hold a match of the glob."""
        depth = len(folder.parts) - len(self.root.parts)
        return bool(
            self.glob and self.glob.depth and depth >= self.glob.depth and not filesystem.in_archive(folder)
        )

    def _entries(self, folder: Path) -> Iterator[list[os.DirEntry[str] | filesystem.Entry]]:
        try:
            for entries in batched(filesystem.entries(folder), _ENTRIES_AT_ONCE):
                yield sorted(entries, key=lambda entry: entry.name)
        except SourceError:
            raise
        except OSError as error:
            self._skip(folder, f"the folder can't be read: {error.strerror}")

    def _follow(self, link: Path, real_folder: Path) -> Iterator[list[Path]]:
        try:
            real = Path(os.path.realpath(link, strict=True))
        except OSError as error:
            self._skip(link, f"the link can't be followed: {error.strerror}")
            return
        if real.is_dir():
            # A link back up is a loop, and one above the root would also pull in the root's neighbours.
            if not real_folder.is_relative_to(real) and not self.real_root.is_relative_to(real):
                yield from self._enter(link, real)
        elif self._is_image(link, real.is_file()):
            if (
                real.parent in self.listed
                and real.suffix.lower() in IMAGE_SUFFIXES
                and not is_litter(real.name)
            ):
                self.first_names.setdefault(real, self.first_names[real.parent] / real.name)
            self.has_linked_files = True
            if self._is_new(link, real):
                yield [link]

    def _is_image(self, path: Path, regular: bool) -> bool:
        """It notes an archive for later."""
        if path.suffix.lower() not in IMAGE_SUFFIXES:
            self.archives += [path] if regular and is_archive_name(path.name) else []
            return False
        if self.glob and not filesystem.in_archive(path):
            return False
        if not regular:
            self._skip(path, "not a regular file")  # opening a pipe would wait for ever
        return regular

    def _was_linked(self, path: Path, real_folder: Path) -> bool:
        return self.has_linked_files and not self._is_new(path, real_folder / path.name)

    def _is_new(self, path: Path, real: Path) -> bool:
        first = self.first_names.setdefault(real, path)
        if first is not path:
            self._skip(path, f"another name for {self._name(first)}")
        return first is path

    def _skip(self, path: Path, reason: str) -> None:
        self.scan.skipped.append((self._name(path), reason))

    def _name(self, path: Path) -> str:
        return encodable(path.relative_to(self.root).as_posix())


def _is_output(folder: Path, entries: Sequence[os.DirEntry[str] | filesystem.Entry]) -> bool:
    """`entries` are its first batch, which spares asking for the markers unless there are more."""
    if len(entries) < _ENTRIES_AT_ONCE:
        return not _OUTPUT_MARKERS.isdisjoint(entry.name for entry in entries)
    return any(filesystem.exists(folder / marker) for marker in _OUTPUT_MARKERS)


def is_library(folder_name: str) -> bool:
    return folder_name.lower().endswith(_LIBRARY_ENDINGS)


def file_identity(path: Path) -> Hashable:
    """Equal for the names of one file."""
    try:
        status = path.stat()
    except OSError:
        return path
    # Some network and FUSE file systems give every file the inode 0, or numbers that repeat.
    if status.st_nlink < 2 or not status.st_ino:
        return path
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def without_hard_links(items: Sequence[Item], skipped: list[tuple[str, str]], notes: list[str]) -> list[Item]:
    """A file keeps its first labelled name. A given split is kept whole, so it keeps one in each split."""
    names: dict[Hashable, list[Item]] = defaultdict(list)
    for item in items:
        names[file_identity(item.source) if isinstance(item.source, Path) else item.name].append(item)
    dropped, disputed = {}, []
    for same in (same for same in names.values() if len(same) > 1):
        kept: dict[str | None, Item] = {}
        for item in sorted(same, key=lambda item: (item.split is None, item.label is None)):
            first = (
                next(iter(kept.values()))
                if kept and item.split is None
                else kept.setdefault(item.split, item)
            )
            if first is not item:
                dropped[item.name] = f"another name for {first.name}"
                if item.label not in (None, first.label):
                    disputed.append(f"{first.name} is also {item.name}")
    skipped.extend(dropped.items())
    if disputed:
        notes.append(f"Hard links into a second class are left out: {len(disputed):,}. {disputed[0]}.")
    return [item for item in items if item.name not in dropped]
