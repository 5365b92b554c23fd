"""Turns a scan's sets of pictures into sets of files: which to keep, and which must share a split.

A file is redundant only if it is a copy with no label of its own to lose: see `kept_files`. Two files may
leak across a split already if they are variants: see `leak_groups`.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, takewhile
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from pictier.pipeline.collection.audit.duplicate_scan import DuplicateScan
from pictier.pipeline.collection.storage.schema import FileRow, label_of, review_of
from pictier.pipeline.datasets.folders.layout import read_layout
from pictier.pipeline.runtime.filesystem.locations import as_path
from pictier.stages.arrays import component_labels
from pictier.stages.explore.copies.copy_sets import CopySet, in_words
from pictier.stages.explore.copies.overlays import SOUND
from pictier.stages.explore.copies.pair_comparison import Comparison, Likeness
from pictier.stages.explore.copies.split_groups import split_groups

Kind = Literal["identical", "copy", "variant", "similar"]
Link = tuple[int, int, Comparison]  # two pictures, and the comparison from the first to the second

_DIM = 0.5  # a variant whose highlights are below this share of another's has lost over a stop of its tones


class Copy(NamedTuple):
    """One file of a set of copies, as `Collection.copies` lists them.

    Attributes
    ----------
    set : int
        The number of its set. Set 0 is the largest.
    path : str
        The file's absolute path or URL.
    kind : {"identical", "copy", "variant", "similar"}
        Whether it has the same bytes as another file, shows the same picture, shows it with something
        changed, or is another view of the scene.
    keep : bool
        Whether an export without copies includes it.
    width : int
        Its width in pixels.
    height : int
        Its height in pixels.
    bytes : int
        Its size on disk.
    differs : str
        How it differs from the best version of the picture, such as `smaller, mirrored`.

    Examples
    --------
    >>> [row.keep for row in collection.copies() if row.kind == "identical"]
    [True, False]
    """

    set: int
    path: str
    kind: Kind
    keep: bool
    width: int
    height: int
    bytes: int
    differs: str


class Version(NamedTuple):
    """One file of a set."""

    file: FileRow
    picture: int  # its number in the scan
    link: Link | None = None  # to it, from the picture that it is described against


Scene = list[list[Version]]  # sets of copies that are variants of each other


class Kept(NamedTuple):
    """A file that an export without copies takes."""

    file: FileRow
    label: str | None  # its own, or else that of the files that it replaces
    replaces: list[FileRow]  # the copies that are left out for it; none of them is discarded


def versions(scan: DuplicateScan) -> list[list[Version]]:
    """The files, grouped into sets of copies. Each set begins with the one to keep."""
    in_sets = {number for best, others in scan.copy_sets for number in (best, *others)}
    alone = [CopySet(number, {}) for number in scan.pictures if number not in in_sets]
    found = []
    for copy_set in scan.copy_sets + alone:
        members = list(_members(scan, copy_set))
        found += [[member] for member in members if review_of(member.file).is_separate]
        members = [member for member in members if not review_of(member.file).is_separate]
        found += [sorted(members, key=_preference)] if members else []
    return found


def kept_files(scan: DuplicateScan) -> list[Kept]:
    """One file for each label in each set of copies, in the order of their ids. None is discarded."""
    kept = (each for members in versions(scan) for each in _kept_of(scan, members))
    return sorted(kept, key=lambda each: each.file.id)


def leak_groups(scan: DuplicateScan) -> list[list[FileRow]]:
    """The files, in groups that must share a split, whatever a person has decided about them."""
    files, labels, rows = list[FileRow](), list[str | None](), dict[int, int]()
    identical = []
    for number, (picture, picture_files, _) in scan.pictures.items():
        for file in picture_files:
            identical.append((rows.setdefault(number, len(files)), len(files)))
            files.append(file)
            labels.append(label_of(file, picture)[0])
    copies, variants = (
        [(rows[a], rows[b]) for a, b in scan.pairs(kind)] for kind in (Likeness.COPY, Likeness.VARIANT)
    )
    groups = defaultdict(list)
    numbers = split_groups(labels, np.array(identical + copies), np.array(variants))
    for number, file in zip(numbers.tolist(), files, strict=True):
        groups[number].append(file)
    return list(groups.values())


def _kept_of(scan: DuplicateScan, members: list[Version]) -> list[Kept]:
    """Not even `keep` drops a file for one with another label: that takes a `discard`, or a new label."""
    by_label: dict[str | None, list[Version]] = defaultdict(list)
    members = [member for member in members if not review_of(member.file).is_discarded]
    for member in members:
        by_label[label_of(member.file, scan.pictures[member.picture].picture)[0]].append(member)
    if None in by_label and len(by_label) > 1:
        unlabelled, best = by_label.pop(None), members[0]
        first = next(iter(by_label.values()))
        is_chosen, was_cleared = review_of(best.file).chosen, scan.pictures[best.picture].picture.source
        if best is not unlabelled[0] or (not is_chosen and (was_cleared or len(by_label) > 1)):
            first += unlabelled
        elif len(by_label) == 1:
            first[:0] = unlabelled
        else:  # a person chose it, and its copies disagree on its label
            by_label[None] = unlabelled
    return [
        Kept(labelled[0].file, label, [v.file for v in labelled[1:]]) for label, labelled in by_label.items()
    ]


def copy_rows(scan: DuplicateScan, similar: bool) -> list[tuple[FileRow, Copy]]:
    """The largest set first. In a set, each version of the scene is followed by its copies."""
    copy_sets = versions(scan)
    kept = {each.file.id for members in copy_sets for each in _kept_of(scan, members)}
    scenes = _scenes(scan, copy_sets)
    sets = [list(_with_kinds(group)) for group in (_with_similar(scan, scenes) if similar else zip(scenes))]
    sets = sorted(
        (members for members in sets if len(members) > 1),
        key=lambda members: (-len(members), min(v.file.path for v, _ in members)),
    )
    rows = []
    for number, members in enumerate(sets):
        for place, ((file, picture, link), kind) in enumerate(members):
            keep = file.id in kept and (kind != "similar" or not place)
            width, height = scan.qualities[picture]["size"].tolist()
            size, differs = scan.pictures[picture].bytes, _difference(scan, *link) if link else ""
            rows.append((file, Copy(number, file.path, kind, keep, width, height, size, differs)))
    return rows


def _with_kinds(scenes: Sequence[Scene]) -> Iterator[tuple[Version, Kind]]:
    """Each file with its kind. The first file takes the kind of its closest duplicate."""
    for place, (best, *copies) in enumerate(scenes[0]):
        kinds: list[Kind] = ["identical" if copy.picture == best.picture else "copy" for copy in copies]
        if place or not copies:
            yield best, "variant" if len(scenes[0]) > 1 else "similar"
        else:
            yield best, "identical" if "identical" in kinds else "copy"
        yield from zip(copies, kinds, strict=True)
    yield from (
        (v._replace(link=None), "similar") for scene in scenes[1:] for variant in scene for v in variant
    )


def _members(scan: DuplicateScan, copy_set: CopySet) -> Iterator[Version]:
    """The set's files, the best first."""
    links = {n: (copy_set.best, n, found) for n, found in copy_set.others.items()}
    for number in (copy_set.best, *copy_set.others):
        # Of equal files, "photo.jpg" is likelier the original than "photo (copy).jpg".
        for file in sorted(scan.pictures[number].files, key=lambda file: (len(file.path), file.path)):
            yield Version(file, number, links.get(number))


def _difference(scan: DuplicateScan, a: int, b: int, comparison: Comparison) -> str:
    """How picture b differs from picture a."""
    return in_words(comparison, *(tuple(scan.qualities[n]["size"].tolist()) for n in (a, b)))


def _preference(version: Version) -> tuple[bool, int]:
    review = review_of(version.file)
    return review.is_discarded, -review.chosen


def _places(members: Iterable[Iterable[Version]]) -> dict[int, int]:
    """The index of each picture's group. A file that a person has marked as separate is in none."""
    return {
        v.picture: n for n, group in enumerate(members) for v in group if not review_of(v.file).is_separate
    }


def _scenes(scan: DuplicateScan, sets: list[list[Version]]) -> list[Scene]:
    """The sets that variants link. The least edited comes first, and the others say how they differ."""
    places = _places(sets)
    links: dict[int, dict[int, Link]] = defaultdict(dict)
    flaws = [SOUND] * len(sets)
    # Where it can be, a variant is described against the best of the other set, and not against a small copy.
    lesser = {version.picture for copies in sets for version in copies} - {
        copies[0].picture for copies in sets
    }
    for a, b in sorted(scan.pairs(Likeness.VARIANT), key=lambda pair: len(lesser.intersection(pair))):
        if a in places and b in places and places[a] != places[b]:
            found = scan.compared[a, b]
            for link in ((a, b, found), (b, a, found.reversed())):
                links[places[link[1]]].setdefault(places[link[0]], link)
                flaws[places[link[1]]] |= link[2].flaws[1]

    def highlights(picture: int) -> float:
        return float(scan.qualities[picture]["highlights"])

    def rank_key(place: int) -> tuple[object, ...]:
        file, picture, _ = best = sets[place][0]
        pixels = int(scan.qualities[picture]["size"].prod(dtype=np.int64))
        is_dim = any(highlights(b) < _DIM * highlights(a) for a, b, _ in links[place].values())
        return *_preference(best), flaws[place], is_dim, -pixels, len(file.path), file.path

    numbers = component_labels(len(sets), np.array([(a, b) for a in links for b in links[a]])).tolist()
    scenes: dict[int, Scene] = defaultdict(list)
    ranks = {place: rank for rank, place in enumerate(sorted(links, key=rank_key))}
    for place in sorted(range(len(sets)), key=lambda place: ranks.get(place, 0)):
        best, *copies = sets[place]
        if scene := scenes[numbers[place]]:
            best = best._replace(link=links[place][min(links[place], key=ranks.__getitem__)])
        scene.append([best, *copies])
    return list(scenes.values())


def _with_similar(scan: DuplicateScan, scenes: list[Scene]) -> list[list[Scene]]:
    """Groups each scene with those directly similar to it. The sharpest frame goes first."""
    places = _places(chain.from_iterable(scene) for scene in scenes)
    alike = defaultdict(set)
    for (a, b), found in scan.compared.items():
        if found.likeness and a in places and b in places and places[a] != places[b]:
            alike[places[a]].add(places[b])
            alike[places[b]].add(places[a])

    def rank_key(place: int) -> tuple[object, ...]:
        quality = scan.qualities[(best := scenes[place][0][0]).picture]
        return *_preference(best), -int(quality["size"].prod()), quality["edge_width"], place

    waiting, joined = set(range(len(scenes))), []
    for place in sorted(waiting, key=lambda place: (-len(alike[place]), place)):
        if place in waiting:
            members = sorted({place} | alike[place] & waiting, key=rank_key)
            waiting -= set(members)
            joined.append([scenes[member] for member in members])
    return joined


def splits_of(files: Sequence[FileRow]) -> dict[int, str]:
    """Each file's split by its id, from its table or its folders. Empty unless there are two splits.

    Only the folders below those that all files share count.
    """
    parts = {folder: Path(folder).parts for folder in {os.path.split(file.path)[0] for file in files}}
    levels = zip(*parts.values(), strict=False)
    root = [names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels)]
    places = read_layout(as_path(Path(*root)), (path[len(root) :] for path in parts.values()))
    by_folder = {folder: places[path[len(root) :]].split for folder, path in parts.items()}
    splits = {
        file.id: split for file in files if (split := file.split or by_folder[os.path.split(file.path)[0]])
    }
    return splits if len(set(splits.values())) > 1 else {}
