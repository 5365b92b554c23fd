"""Finding the images in a folder that nobody cleaned."""

import os
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path

from pictier.pipeline.datasets.folders.hard_links import file_identity
from pictier.pipeline.datasets.folders.libraries import ORIGINALS, is_library
from pictier.pipeline.runtime.files import encodable, user_path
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


@dataclass
class Scan:
    images: list[Path] = field(default_factory=list)  # sorted
    skipped: list[tuple[str, str]] = field(default_factory=list)  # name under the root, and reason
    outputs: list[str] = field(default_factory=list)  # collections and runs folders that were passed over
    libraries: list[str] = field(default_factory=list)  # of photo managers; only their originals were read


def data_folder(root: str | Path | None, contents: str) -> Path:
    """The absolute folder that `root` names. `contents` tells the user what it should hold."""
    advice = f"Pass --images (or set dataset.root) with a folder that holds {contents}."
    if root is None or root == "":
        raise PictierError(f"No folder was given. {advice}")
    folder = user_path(root).absolute()
    if problem := _folder_problem(folder):
        raise PictierError(f"{problem} {advice}")
    return folder


def list_images(root: str | Path) -> list[Path]:
    """The image files under `root`, sorted, without litter, and each real file once."""
    first_names = {file_identity(path): path for path in reversed(scan_folder(root).images)}
    return sorted(first_names.values(), key=lambda path: path.parts)


def scan_folder(root: str | Path) -> Scan:
    """As `list_images`, with what was left out and why. Hard links stay, as their folders may be splits."""
    root = user_path(root)
    if problem := _folder_problem(root):
        raise PictierError(problem)
    return _Walk(root).run()


def _folder_problem(folder: Path) -> str | None:
    try:
        os.scandir(folder).close()
    except FileNotFoundError:
        return f"The folder {encodable(str(folder))} does not exist."
    except NotADirectoryError:
        return f"{encodable(str(folder))} is not a folder."
    except OSError as error:
        return f"The folder {encodable(str(folder))} can't be read: {error.strerror}."
    return None


class _Walk:
    """Follows links last, so that a file with several names keeps the one where it really lies."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.real_root = root.resolve()
        self.scan = Scan()
        self.first_names: dict[Path, Path] = {}  # by real path
        self.links: deque[tuple[Path, Path]] = deque()  # with the real folder that each lies in

    def run(self) -> Scan:
        self._enter(self.root, self.real_root)
        while self.links:
            self._follow(*self.links.popleft())
        self.scan.images.sort(key=lambda path: path.parts)
        self.scan.skipped.sort()
        return self.scan

    def _enter(self, folder: Path, real: Path) -> None:
        if not self._is_new(folder, real):
            return
        try:
            with os.scandir(folder) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError as error:
            self._skip(folder, f"the folder can't be read: {error.strerror}")
            return
        if folder != self.root and any(entry.name in _OUTPUT_MARKERS for entry in entries):
            self.scan.outputs.append(self._name(folder))
            return
        if is_library(real.name):
            self.scan.libraries.append(encodable(real.name))
            entries = [entry for entry in entries if entry.name.lower() in ORIGINALS]
        for entry in entries:
            if entry.name.startswith(".") or entry.name.lower() in _LITTER:
                continue
            path = folder / entry.name
            if entry.is_symlink():
                self.links.append((path, real))
            elif entry.is_dir():
                self._enter(path, real / entry.name)
            else:
                self._add(path, real / entry.name, entry.is_file())

    def _follow(self, link: Path, real_folder: Path) -> None:
        try:
            real = Path(os.path.realpath(link, strict=True))
        except OSError as error:
            self._skip(link, f"the link can't be followed: {error.strerror}")
            return
        if not real.is_dir():
            self._add(link, real, real.is_file())
        # A link back up is a loop, and one above the root would also pull in the root's neighbours.
        elif not real_folder.is_relative_to(real) and not self.real_root.is_relative_to(real):
            self._enter(link, real)

    def _add(self, path: Path, real: Path, regular: bool) -> None:
        if path.suffix.lower() not in IMAGE_SUFFIXES:
            return
        if not regular:
            self._skip(path, "not a regular file")  # opening a pipe would wait for ever
        elif self._is_new(path, real):
            self.scan.images.append(path)

    def _is_new(self, path: Path, real: Path) -> bool:
        first = self.first_names.setdefault(real, path)
        if first is not path:
            self._skip(path, f"another name for {self._name(first)}")
        return first is path

    def _skip(self, path: Path, reason: str) -> None:
        self.scan.skipped.append((self._name(path), reason))

    def _name(self, path: Path) -> str:
        return encodable(path.relative_to(self.root).as_posix())
