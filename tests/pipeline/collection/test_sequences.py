"""Seeded random commands and changes of files, against a plain model of the collection."""

import itertools
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
from stored import GIST, save
from synthetic import draw

from pictier.pipeline import Collection
from pictier.stages.extract import Gist

KINDS = ("a", "b", "c")


class World:
    """A content is the (kind, seed) that it was drawn from."""

    def __init__(self, root, seed, overrides):
        self.root, self.random, self.overrides, self.serial = (
            root,
            random.Random(seed),
            overrides,
            itertools.count(),
        )
        self.disk, self.removed = {}, set()
        for _ in range(12):
            self.create()
        self.collection = Collection.build(root, "saved", overrides)
        self.known = dict(self.disk)  # content by path, as the collection last saw it
        self.work = {}  # by content: its label, and the name of the category that it was moved to
        self.history = []

    def new_path(self):
        return self.root / self.random.choice(KINDS) / f"{next(self.serial)}.png"

    def write(self, path):
        self.disk[path] = (self.random.randrange(3), next(self.serial))
        save(path, *self.disk[path])

    def on_disk(self):
        return self.random.choice(sorted(self.disk.keys() - self.removed))

    def create(self):
        self.write(self.new_path())

    def overwrite(self):
        self.write(self.on_disk())

    def copy(self):
        source = self.on_disk()
        self.disk[Path(shutil.copy(source, self.placed()))] = self.disk[source]

    def move(self):
        source = self.on_disk()
        self.disk[source.rename(self.placed())] = self.disk.pop(source)

    def placed(self):
        (path := self.new_path()).parent.mkdir(exist_ok=True)
        return path

    def swap(self):
        a, b = self.on_disk(), self.on_disk()
        first, second = a.read_bytes(), b.read_bytes()
        a.write_bytes(second), b.write_bytes(first)
        self.disk[a], self.disk[b] = self.disk[b], self.disk[a]

    def delete(self):
        if len(self.disk.keys() - self.removed) > 8:
            self.disk.pop(path := self.on_disk())
            path.unlink()

    def catch_up(self):
        """New content here is always another picture. tests/file_model.py has edits and decisions."""
        self.known = {path: content for path, content in self.disk.items() if path not in self.removed}

    def sync(self):
        self.collection.sync()
        self.catch_up()

    def add(self):
        self.collection.add(self.root)
        self.removed.clear()
        self.catch_up()

    def replace(self):
        self.collection = Collection.build(self.root, "saved", self.overrides, replace=True)
        self.catch_up()

    def regroup(self):
        self.collection.regroup()
        self.history.clear()

    def remove(self):
        self.sync()
        if len(self.known) > 8:
            self.collection.remove(path := self.random.choice(sorted(self.known)))
            self.removed.add(path)
            del self.known[path]

    def known_path(self):
        """A command syncs first if this file has changed."""
        path = self.random.choice(sorted(self.known))
        if self.disk.get(path, self.known[path]) != self.known[path]:
            self.catch_up()
        return path

    def label(self):
        path = self.known_path()
        work = self.work.setdefault(self.known[path], {})
        label = None if work.get("label") and self.random.random() < 0.5 else f"label {next(self.serial)}"
        self.collection.label(label, path, clear=label is None)
        self.history.append((self.known[path], {"label": work["label"]} if "label" in work else {}))
        work["label"] = label

    def set_apart(self):
        path, name = self.known_path(), f"name {next(self.serial)}"
        self.collection.category.rename(self.collection.category.move("new", path), name)
        self.work.setdefault(self.known[path], {})["name"] = name
        self.history.clear()

    def undo(self):
        if self.history:
            content, before = self.history.pop()
            self.collection.undo()
            self.work[content].pop("label")
            self.work[content] |= before

    def check(self):
        shown = {
            path: content for path, content in self.known.items() if self.disk.get(path, content) == content
        }
        table = self.collection.table()
        assert sorted(map(Path, table.path)) == sorted(shown) and len(self.collection) == len(self.known)
        for row in table.itertuples():
            work = self.work.get(shown[Path(row.path)], {})
            assert row.label == work.get("label", Path(row.path).parent.name)
            assert row.name == work.get("name", row.name)
        assert (table.groupby("digest").category.nunique() == 1).all()
        x = Gist().transform([draw(*shown[Path(path)]) for path in table.path])
        assert np.allclose(self.collection.vectors("object"), x, atol=1e-5)
        if self.overrides:
            query = save("query.png", 0, 10**6)
            distances = np.sort(np.linalg.norm(x - Gist().transform([draw(0, 10**6)]), axis=1))
            assert [m.distance for m in self.collection.search(query, 4)] == pytest.approx(
                distances[:4], rel=1e-4
            )


STEPS = [World.create] * 3 + [
    World.overwrite,
    World.copy,
    World.move,
    World.swap,
    World.delete,
    World.sync,
    World.label,
] * 2
STEPS += [World.add, World.replace, World.regroup, World.remove, World.set_apart, World.undo, World.undo]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.slow
def test_any_sequence_leaves_what_the_model_expects(tmp_path, seed):
    world = World(tmp_path / "photos", seed, GIST if seed % 2 else [])
    for step in world.random.choices(STEPS, k=80):
        print(step.__name__)
        step(world)
        world.check()
    world.sync()
    world.check()
