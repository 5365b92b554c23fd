"""Which folders of a data set are splits, which are classes, and which only hold the others.

A name alone does not tell, as train/ may hold pictures of trains. So each folder is judged by those beside
it, and the answer depends on nothing but the set of folders that hold images.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from functools import cache, lru_cache
from itertools import dropwhile, takewhile
from pathlib import Path
from typing import NamedTuple

from pictier.pipeline.datasets.folders.archive_names import as_unpacked, top_folder
from pictier.pipeline.datasets.folders.export_marker import EXPORT_MARKER, exported_labels
from pictier.pipeline.datasets.folders.scanning import is_library
from pictier.pipeline.datasets.names import named_splits, normalised_name, split_name, words_of
from pictier.pipeline.runtime import filesystem
from pictier.pipeline.runtime.files import encodable

Parts = tuple[str, ...]  # a folder, as the names that lead to it from the root

# These match a name's words, in lower case.
_IMAGES = re.compile(r"((all|raw|jpe?g|png|original) ?)?(images?|imgs?|data|datasets?)( \d+)?")
_IMAGES_IF_ALONE = re.compile(r"photos|pictures|pics|files|jpe?g|png")
_MASKS = re.compile(r"(.+ )?(masks?|labels?|ann|annotations?|segmentations?|ground ?truth|gt)( .+)?")
_NO_CLASS = re.compile(r"unlabell?ed( ?(\d+|images|data))?")
_EXTRAS = re.compile(r"(.+ )?(pred|predict|predictions?|inference|extra|samples?)")
_FOLD = re.compile(r"(cv |k ?)?(fold|split|shard|cv) (\d+( of \d+)?|[a-z])")


class Place(NamedTuple):
    """What a folder says of the images in it."""

    classes: Parts = ()  # from the outermost
    split: str | None = None
    above_split: Parts = ()  # the folders above its split that could be classes, if classes lie in it too


def read_layout(root: Path, folders: Iterable[Parts]) -> dict[Parts, Place]:
    """The place of each of `folders`, which are all those under `root` that hold images."""
    is_export = cache(lambda folder: filesystem.is_file(root.joinpath(*folder, EXPORT_MARKER)))
    labels_in, top = cache(exported_labels), top_folder(root)

    def visible(folder: Parts) -> Parts:
        return _visible_names(as_unpacked(top, folder[top != root :]))

    names = {folder: visible(folder) for folder in folders}
    exported = {folder for folder in names if folder and is_export(folder[:-1])}

    # An export that was written among the images changes nothing about them, but may itself lie in a split.
    tree = _Tree({names[folder] for folder in names.keys() - exported})
    places = {folder: tree.places[names[folder]] for folder in names.keys() - exported}
    if exported:
        tree = _Tree(tree.folders | {visible(folder[:-1]) for folder in exported})
    for folder in exported:
        label = None if _is(_NO_CLASS, folder[-1]) else _visible_name(folder[-1])
        label = labels_in(root.joinpath(*folder[:-1])).get(folder[-1], label)
        places[folder] = Place((label,) if label else (), tree.places[visible(folder[:-1])].split)
    return places


class _Tree:
    def __init__(self, folders: set[Parts]) -> None:
        self.folders = folders
        self._children: dict[Parts, set[str]] = defaultdict(set)
        self._sizes: Counter[Parts] = Counter()  # how many of the folders each one holds
        for folder in folders:
            for depth, name in enumerate(folder):
                self._children[folder[:depth]].add(name)
                self._sizes[folder[: depth + 1]] += 1
        parents = list(self._children)
        self._splits: dict[Parts, dict[str, Place]] = {}
        for parent in parents:  # each comes after those above it
            if found := self._splits_in(parent):
                self._splits[parent] = found
        self._above_splits = {parent[:depth] for parent in self._splits for depth in range(len(parent) + 1)}
        self._wrappers = {parent: wrapper for parent in parents if (wrapper := self._wrapper_in(parent))}
        # A name that stands beside a class somewhere is a class where it stands alone, too.
        self._known_classes = {
            name
            for parent in set(parents) - self._splits.keys() - self._wrappers.keys()
            if len(names := _possible_classes(self._children[parent])) > 1
            for name in names
        }

        places = self._read(lone_splits=True)
        # With no second split anywhere, vehicles/train/ beside animals/cat/ holds trains.
        if len({place.split for place in places} - {None}) == 1 and any(
            place.classes and not place.split for place in places
        ):
            places = self._read(lone_splits=False)
        places = _without_wrappers(_without_subsets(_without_wrappers(places)))
        self.places = dict(zip(folders, places, strict=True))

    def _splits_in(self, parent: Parts) -> dict[str, Place]:
        """The subfolders that divide it. train_cats/ beside train_dogs/ and test_cats/ is a class, too."""
        names = self._children[parent]
        found, folds = named_splits(names), {name for name in names if _is(_FOLD, name)}
        if len(folds) > len(_possible_classes(names - folds - found.keys())):
            return dict.fromkeys(folds, Place()) | {name: Place((), m.split) for name, m in found.items()}
        if not found:
            return {}
        inner = {inner for name in found for inner in self._children.get((*parent, name), ())}
        holds_classes = len(inner - named_splits(inner).keys()) > 1
        others = [name for name in _possible_classes(names - found.keys()) if not _is(_EXTRAS, name)]
        if holds_classes or len(found) > 1:
            others = [name for name in others if not _is(_IMAGES, name)]
        # Beside a train/ of classes and nothing else, test_no_label/ is a split however its name goes on.
        by_first_word = {
            name: split for name in others if (split := split_name(_spelled_out(name).split(" ")[0]))
        }
        if holds_classes and len(by_first_word) == len(others):
            found |= {
                name: split for name, split in by_first_word.items() if split.split in ("validation", "test")
            }
            others = [name for name in others if name not in found]

        splits = {meaning.split for meaning in found.values()}
        if not others:
            divides = len(splits) > 1 or (splits == {"train"} and len(names) > 1)
        else:
            # Among many other names, train/ and test/ are classes too, unless they hold classes.
            above = (self._splits.get(parent[:n], {}).get(name) for n, name in enumerate(parent))
            in_a_split = any(place and place.split for place in above)
            divides = "train" in splits and len(splits) > 1 and not in_a_split
            divides = divides and (holds_classes or len(others) <= len(found))
        if not divides:
            return {}
        found = {name: meaning for name, meaning in found.items() if not _is(_MASKS, meaning.subject)}
        are_classes = len({meaning.subject.lower() for meaning in found.values()} - {""}) > 1
        return {name: Place((m.subject,) if are_classes else (), m.split) for name, m in found.items()}

    def _wrapper_in(self, parent: Parts) -> str | None:
        """The one subfolder that holds the data set, as images/ does beside masks/ or docs/."""
        names = self._children[parent]
        if parent in self._splits or len(names) == 1:
            return None
        divided = [name for name in _possible_classes(names) if (*parent, name) in self._above_splits]
        nested = [name for name in _possible_classes(names) if self._children.get((*parent, name))]
        if len(generic := [name for name in names if _is(_IMAGES, name)]) == 1:
            has_classes = nested == generic and len(self._children[(*parent, *generic)]) > 1
            if _possible_classes(names) == generic or divided == generic or has_classes:
                return generic[0]
        if len(divided) == 1:
            folder = (*parent, *divided)
            has_classes = self._sizes[folder] > len(self._children[folder])
            if has_classes and 2 * self._sizes[folder] > sum(self._sizes[(*parent, name)] for name in names):
                return divided[0]
        return None

    def _read(self, lone_splits: bool) -> list[Place]:
        places: dict[Parts, Place] = {}
        waiting: list[tuple[Parts, Place, bool]] = [((), Place(), True)]
        while waiting:
            parent, place, has_classes = waiting.pop()
            places[parent] = place
            names = self._children.get(parent, set())
            is_alone = len(names) == 1 or len(_possible_classes(names)) == 1
            for name in names:
                inner, goes_on = self._enter(parent, name, place, is_alone, lone_splits)
                if not has_classes:
                    inner = inner._replace(classes=place.classes)
                if not place.split:
                    inner = inner._replace(above_split=place.classes)
                waiting.append(((*parent, name), inner, has_classes and goes_on))
        return [
            place if place.split and len(place.classes) > len(place.above_split) else Place(*place[:2])
            for place in map(places.__getitem__, self.folders)
        ]

    def _enter(
        self, parent: Parts, name: str, place: Place, is_alone: bool, lone_splits: bool
    ) -> tuple[Place, bool]:
        """The place of a subfolder, and whether the folders in it may be classes."""
        splits, wrapper = self._splits.get(parent, {}), self._wrappers.get(parent)
        if name in splits:
            # train/val/ is held out of train/, but nothing in test/ is for training.
            split = splits[name].split if place.split in (None, "train") else place.split
            return Place(place.classes + splits[name].classes, split or place.split, place.above_split), True
        if name == wrapper:
            return place, True
        if splits or wrapper:
            return place._replace(classes=()) if _is(_MASKS, name) else place, False
        if _is(_NO_CLASS, name):
            return place, False
        may_be_class = name in self._known_classes
        # As in seg_train/seg_train/, where an archive was unpacked into a folder of its own name.
        repeats_split = is_alone and (meaning := split_name(name)) and meaning.split == place.split
        if repeats_split and (not may_be_class or len(self._children.get((*parent, name), ())) > 1):
            return place, True
        if is_alone and not may_be_class:
            if _is(_IMAGES, name) or _is(_IMAGES_IF_ALONE, name):
                return place, True
            is_outermost = not place.split and (*parent, name) not in self._above_splits
            if lone_splits and is_outermost and (lone := named_splits([name])):
                return place._replace(split=lone[name].split), True
        return place._replace(classes=(*place.classes, name)), True


def _without_wrappers(places: list[Place]) -> list[Place]:
    """Drops the folders that all classes lie in before they part. A single class keeps its name."""
    depth, paths = 0, {place.classes for place in places}
    while len(names := {path[depth] for path in paths if len(path) > depth}) == 1:
        depth += 1
    if not (depth and names):
        return places
    return [Place(classes[depth:], split, above[depth:]) for classes, split, above in places]


def _without_subsets(places: list[Place]) -> list[Place]:
    """Drops the folders above the splits if they are subsets of one data set, such as its sites or its runs.

    They are if they teach the same classes. They are also if most hold one split alone, and not the same one,
    as a class would be in every split.
    """
    inside: dict[Parts, dict[str | None, set[str]]] = defaultdict(lambda: defaultdict(set))
    for classes, split, above in places:
        if above:
            inside[above][split].add(classes[len(above)])
    taught = [own.get("train") or set[str]().union(*own.values()) for own in inside.values()]
    counts = Counter(name for names in taught for name in names)
    repeating = sum(len(names) > 1 and 2 * sum(counts[n] > 1 for n in names) > len(names) for names in taught)
    lone_splits = [split for own in inside.values() if len(own) == 1 for split in own]
    if 2 * max(repeating, len(lone_splits) if len(set(lone_splits)) > 1 else 0) <= len(inside):
        return places

    def inner_classes(place: Place) -> Parts:
        if place.above_split:
            return place.classes[len(place.above_split) :]
        return tuple(dropwhile(lambda name: name not in counts, place.classes))

    return [place._replace(classes=inner_classes(place)) for place in places]


def _possible_classes(names: Collection[str]) -> list[str]:
    """Masks are a class of things, unless they lie beside a folder that is just called images."""
    has_masks = any(_is(_IMAGES, name) for name in names)
    return [name for name in names if not _is(_NO_CLASS, name) and not (has_masks and _is(_MASKS, name))]


def _is(pattern: re.Pattern[str], name: str) -> bool:
    return pattern.fullmatch(_spelled_out(name)) is not None


@lru_cache(maxsize=1 << 16)
def _spelled_out(name: str) -> str:
    return " ".join(words_of(name)).lower()


def _visible_names(folder: Parts) -> Parts:
    """Those inside a photo library are its program's, and mean nothing."""
    return tuple(map(_visible_name, takewhile(lambda name: not is_library(name), folder)))


def _visible_name(name: str) -> str:
    return normalised_name(encodable(name)) or name
