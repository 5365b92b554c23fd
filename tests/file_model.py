"""Seeded sequences of file operations and commands, against a plain model of what a person expects.

    python tests/file_model.py [SEQUENCES [FIRST_SEED]]

The model knows which file is which, as it does the moving. The collection sees only the disk at each sync.
Where that can't tell what happened, as when two identical files are both renamed, the model accepts any
outcome that takes nothing from another picture and leaves the picture in. It counts those cases.
"""

import contextlib
import io
import itertools
import os
import random
import shutil
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageOps
from PIL.PngImagePlugin import PngInfo

from pictier.pipeline import Collection
from pictier.pipeline.collection.storage.schema import label_of, review_of
from pictier.pipeline.collection.transactions import Storage

FOLDERS = ("a", "b", "disk")  # the last is a link to another disk
IN, DISCARDED, REMOVED = "in", "discarded", "removed"
EDITS = {
    "retag": lambda image: image,
    "turn": lambda image: image.transpose(Image.Transpose.ROTATE_90),
    "mirror": ImageOps.mirror,
    "darken": lambda image: ImageEnhance.Brightness(image).enhance(0.85),
    "resize": lambda image: image.resize((image.width + 8, image.height + 8)),
    "crop": lambda image: image.crop((4, 2, image.width - 2, image.height - 4)).resize(image.size),
}


@dataclass(eq=False)
class Content:
    """Some bytes. Edits of one photo share its `photo`."""

    photo: int
    data: bytes
    label: str | None = None


@dataclass(eq=False)
class File:
    content: Content
    path: Path | None  # None while it is outside the folders
    is_discarded: bool = False
    is_removed: bool = False
    seen: Content | None = None  # what it held at the last sync, if it was there
    home: Path | None = None  # where a sync last saw it
    changes: list[str] = field(default_factory=list)  # since the last sync

    @property
    def state(self):
        return REMOVED if self.is_removed else DISCARDED if self.is_discarded else IN


def drawn(*seed):
    """An unrelated picture for each seed."""
    cells = np.random.default_rng(seed).integers(0, 256, (7, 7, 3), np.uint8)
    return Image.fromarray(cells).resize((64, 64), Image.Resampling.BICUBIC)


def write_start(folder):
    """A collection whose files are never touched, so that no folder is ever empty."""
    for path in (folder / "photos/a", folder / "photos/b", folder / "disk"):
        path.mkdir(parents=True)
    (folder / "photos/disk").symlink_to("../disk")
    for number, name in enumerate(2 * FOLDERS):
        drawn(number, 0, 1).save(folder / "photos" / name / f"{number} fixed.png")
    Collection.build(folder / "photos", folder / "saved")
    return folder


class World:
    def __init__(self, start, folder, seed, counts):
        self.folder, self.root, self.counts = folder, folder / "photos", counts
        self.random, self.serial, self.seed = random.Random(seed), itertools.count(), seed
        self.files, self.links, self.history = [], {}, []
        self.snapshot = []  # that the collection has seen
        self.doubtful = set()  # photos whose files the collection may have mixed up
        self.removed_unclearly = set()
        self.marked = set()  # photos of which a file was ever discarded or removed
        self.is_mounted = True
        shutil.copytree(start, folder, symlinks=True, dirs_exist_ok=True)
        self.collection = Collection(folder / "saved")
        for _ in range(4):
            self.create()
        self.sync()

    def encoded(self, image):
        (tags := PngInfo()).add_text("serial", str(next(self.serial)))
        image.save(data := io.BytesIO(), "PNG", pnginfo=tags, compress_level=0)
        return data.getvalue()

    def new_content(self):
        return Content(photo := next(self.serial), self.encoded(drawn(self.seed, photo)))

    def in_reach(self, path):
        return path is not None and (self.is_mounted or path.parent.name != "disk")

    def new_path(self, name=None):
        """Half the time with this name, if it is free."""
        folder = self.root / self.random.choice(FOLDERS[: 2 + self.is_mounted])
        keeps_name = name and self.random.random() < 0.5 and not os.path.lexists(folder / name)
        return folder / (name if keeps_name else f"{next(self.serial)}.png")

    def some_file(self):
        """Most often one that has work or a twin. Any link to it goes first."""
        files = [file for file in self.files if self.in_reach(file.path)] or [self.create()]
        weights = [
            1 + 3 * (own.state != IN) + bool(own.content.label) + (len(self.kin(own)) > 1) for own in files
        ]
        (file,) = self.random.choices(files, weights)
        self.unlink(file)
        return file

    def unlink(self, file):
        if link := self.links.pop(file, None):
            link.unlink()
            file.changes.append("unlink")

    def kin(self, file):
        return [other for other in self.files if other.content.photo == file.content.photo]

    def put(self, file, path, change):
        path.write_bytes(file.content.data)
        file.path = path
        file.changes.append(change)
        return file

    # What people do to their files.

    def create(self, path=None):
        self.files.append(file := File(self.new_content(), None))
        return self.put(file, path or self.new_path(), "create")

    def copy(self):
        source = self.some_file()
        self.files.append(file := File(source.content, None))
        self.put(file, self.new_path(source.path.name), "copy")

    def move(self, file=None):
        file = file or self.some_file()
        file.path = file.path.rename(self.new_path(file.path.name))
        file.changes.append("move")

    def swap(self):
        if (a := self.some_file()) is not (b := self.some_file()):
            for file, path in ((a, b.path), (b, a.path)):
                self.put(file, path, "swap")

    def edit(self, file=None, kind=None):
        file, kind = file or self.some_file(), kind or self.random.choice(list(EDITS))
        edited = EDITS[kind](Image.open(io.BytesIO(file.content.data)))
        file.content = Content(file.content.photo, self.encoded(edited))
        self.put(file, file.path, kind)

    def move_and_retag(self):
        self.edit(file := self.some_file(), "retag")
        self.move(file)

    def delete(self, file=None):
        """It goes to an archive, and may come back."""
        file = file or self.some_file()
        path, file.path = file.path, None
        path.unlink()
        file.changes.append("delete")
        return path

    def reuse_name(self):
        self.create(self.delete())

    def come_back(self):
        if away := [file for file in self.files if file.path is None]:
            home = (file := self.random.choice(away)).home
            is_free = self.in_reach(home) and not os.path.lexists(home)
            self.put(file, home if is_free and self.random.random() < 0.7 else self.new_path(), "return")

    def link(self):
        """It takes the place of an identical file, if there is one."""
        kin = self.kin(target := self.some_file())
        twins = [own for own in kin if own.content is target.content and own is not target and own.path]
        if any(own.is_removed or (own.path and own.path.parent.name == "disk") for own in kin):
            return
        for twin in twins[:1]:
            self.unlink(twin)
        path = self.delete(twins[0]) if twins else self.root / "a" / f"{next(self.serial)}.png"
        if self.random.random() < 0.5:
            path.symlink_to(target.path)
        else:
            path.hardlink_to(target.path)
        self.links[target] = path
        target.changes.append("link")

    def unmount(self):
        """Or mount."""
        self.sync()
        disks = self.folder / "disk", self.folder / "unplugged"
        Path.rename(*(disks if self.is_mounted else disks[::-1]))
        self.is_mounted = not self.is_mounted

    # Commands.

    def sync(self):
        self.collection.sync()
        self.catch_up()

    def add(self):
        """It brings back what was removed."""
        if self.is_mounted:
            if any(file.is_removed for file in self.files):
                self.sync()
            self.collection.add(self.root)
            for file in self.files:
                file.is_removed = False
            self.catch_up()

    def replace(self):
        if self.is_mounted:
            self.collection = Collection.build(self.root, self.folder / "saved", replace=True)
            self.catch_up()

    def target(self):
        """A file that is in the collection. Other photos' changes may still be unseen."""
        file = self.some_file()
        if any(own.changes and (own.path or own.seen) for own in self.kin(file)):
            self.sync()
        return None if file.is_removed else file

    def label(self):
        if file := self.target():
            self.collection.label(label := f"label {next(self.serial)}", file.path)
            self.history.append({file.content: file.content.label})
            file.content.label = label

    def discard(self):
        """Or take that back."""
        if file := self.target():
            self.collection.review("clear" if file.is_discarded else "discard", file.path)
            self.history.append({file: file.is_discarded})
            self.marked.add(file.content.photo)
            file.is_discarded = not file.is_discarded

    def remove(self):
        if file := self.target():
            self.collection.remove(file.path)
            self.marked.add(file.content.photo)
            file.is_removed = True

    def undo(self):
        if self.history:
            self.collection.undo()
            for owner, before in self.history.pop().items():
                if isinstance(owner, Content):
                    owner.label = before
                elif owner.content.photo not in self.doubtful:
                    owner.is_discarded = before
                else:
                    rows = self.rows()
                    for file in (file for file in self.kin(owner) if file.seen and file.home in rows):
                        file.is_discarded = rows[file.home][1]
                    self.removed_unclearly.update(file for file in self.kin(owner) if file.is_removed)

    def export(self):
        self.sync()
        if self.is_mounted:
            self.collection.export(out := self.folder / "out", by="label")
            self.collection.export(fresh := self.folder / f"fresh {next(self.serial)}", by="label")
            assert tree_of(out) == tree_of(fresh)
            paths, shown = [path for path in out.glob("*/*") if "fixed" not in path.name], self.shown()
            wanted = [(shown[file][0][0], file.content.data) for file in shown if file.state == IN]
            assert Counter((path.parent.name, path.read_bytes()) for path in paths) == Counter(wanted)

    # What is to come of it.

    def rows(self):
        """By path: the label with its source, and whether the file is discarded."""
        entries = Storage(self.collection.path).read(lambda snapshot: list(snapshot.catalogue.entries()))
        return {
            Path(file.path): (label_of(file, picture), review_of(file).is_discarded)
            for file, picture in entries
            if not file.path.endswith(" fixed.png")
        }

    def shown(self):
        """The label with its source, and the state, that the collection has for each file in the folders."""
        rows, shown = self.rows(), {}
        for file in (file for file in self.files if file.path):
            names = [path for path in (file.path, self.links.get(file)) if path in rows]
            assert len(names) <= 1 and not any(map(Path.is_symlink, names)), "a link counts as a file"
            label, is_discarded = rows.pop(names[0]) if names else (None, False)
            assert not label or label[1] == "user" or label[0] == names[0].parent.name, (
                "another folder's label"
            )
            shown[file] = label, REMOVED if not names else DISCARDED if is_discarded else IN
        assert not rows, "the collection has files that are gone"
        return shown

    def catch_up(self):
        shown = self.shown()
        unclear = {file for file in self.files if not self.is_clear(file)}
        self.check_labels(shown, unclear)
        for photo in {file.content.photo for file in self.files}:
            self.check_decisions([file for file in self.files if file.content.photo == photo], shown, unclear)
        for file in self.files:
            file.seen, file.home = file.path and file.content, file.path or file.home
            # Edits of a file that is away are still to be seen.
            file.changes = [] if file.path else [change for change in file.changes if change in EDITS]

    def is_clear(self, file):
        """Whether the disk tells what became of it."""
        kin, edits = self.kin(file), [change for change in file.changes if change in EDITS]
        changes = [change for own in kin for change in own.changes]
        if len(kin) == 1:
            is_traced = not edits or (set(edits) == {"retag"} and file.home) or (file.changes == edits[:1])
            return is_traced and not (changes and file.content.photo in self.doubtful)
        if not file.changes and (file.state == IN or not changes):
            return True
        is_plain = changes in (["move"], ["copy"], ["delete"], *([kind] for kind in EDITS))
        is_back = changes == ["return"] and (not file.changes or file.path == file.home)
        return (is_plain or is_back) and file.content.photo not in self.doubtful

    def check_labels(self, shown, unclear):
        for file in sorted(shown, key=unclear.__contains__):
            content, (label, state) = file.content, shown[file]
            label = label[0] if label and label[1] == "user" else None
            is_new = content not in self.snapshot
            if is_new and file.seen in self.snapshot and file not in unclear:
                self.hand_on(file.seen, content)
            elif state == REMOVED:
                continue
            elif is_new or (file.changes and label and not content.label):
                # It may be taken for an edit of any version of its photo, so no undo can be foreseen.
                earlier = [own.label for own in self.snapshot if own.photo == content.photo]
                assert label is None or label in earlier, "another picture's label"
                self.counts["unclear labels"] += any(earlier)
                content.label, self.history = label, [] if earlier else self.history
            self.snapshot += [content] * is_new
            if state != REMOVED:
                assert label == content.label, "a label is lost or has jumped"
                self.counts["labels"] += label is not None

    def hand_on(self, earlier, later):
        later.label = earlier.label
        for change in self.history:
            change.update({later: change[earlier]} if earlier in change else {})

    def check_decisions(self, kin, shown, unclear):
        present, photo = [file for file in kin if file.path], kin[0].content.photo
        was_in = any(file.state == IN and file.seen for file in present)
        if len(kin) > 1 and any(file.changes and file in unclear for file in kin):
            self.doubtful.add(photo)
        for file in present:
            state = shown[file][1]
            if file in unclear or (file in self.removed_unclearly and file.state != REMOVED):
                # Whether a removed file is also discarded shows only when it is added again.
                (self.removed_unclearly.add if state == REMOVED else self.removed_unclearly.discard)(file)
                assert state == IN or photo in self.marked, "another picture's decision"
                self.counts["unclear decisions"] += any(own.state != IN for own in kin)
                self.doubtful.add(photo)
                file.is_removed = state == REMOVED
                file.is_discarded = file.is_discarded if file.is_removed else state == DISCARDED
            else:
                assert state == file.state, "a decision is lost or has jumped"
                self.counts["decisions"] += state != IN
        assert not was_in or any(shown[file][1] == IN for file in present), "a picture has left unasked"


def tree_of(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


STEPS = {
    World.create: 1,
    World.copy: 2,
    World.move: 3,
    World.swap: 1,
    World.edit: 3,
    World.move_and_retag: 1,
    World.delete: 2,
    World.reuse_name: 2,
    World.come_back: 3,
    World.link: 1,
    World.unmount: 1,
    World.sync: 7,
    World.add: 1,
    World.replace: 0.3,
    World.label: 4,
    World.discard: 4,
    World.remove: 1.5,
    World.undo: 2,
    World.export: 1,
}


def check_sequence(start, folder, seed, counts, steps=30):
    world, log = World(start, folder, seed, counts), [f"Seed {seed}, with each file's photo, path and state:"]
    for step in [*world.random.choices(list(STEPS), list(STEPS.values()), k=steps), World.export]:
        try:
            step(world)
        except Exception as error:
            error.add_note("\n".join([*log, step.__name__]))
            raise
        notable = (
            f"{file.content.photo} {file.path and file.path.parts[-2:]} {file.state} {file.changes}"
            for file in world.files
            if file.changes or file.state != IN
        )
        log.append(f"{step.__name__}: {', '.join(notable)}")


def check_sequences(count=2000, first=0):
    counts = Counter()
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stderr(io.StringIO()):
        start, folder = write_start(Path(scratch).resolve() / "start"), Path(scratch).resolve() / "now"
        os.environ["PICTIER_CACHE_DIR"] = str(folder / "cache")
        for seed in range(first, first + count):
            check_sequence(start, folder, seed, counts)
            shutil.rmtree(folder)
    print(f"{count} sequences passed. Checked: {dict(counts)}.")


if __name__ == "__main__":
    check_sequences(*map(int, sys.argv[1:]))
