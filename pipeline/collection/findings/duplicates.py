"""A survey's sets of pictures as sets of files, each with one to keep."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from pictier.pipeline.collection.findings.surveying import Survey
from pictier.pipeline.collection.storage.rows import FileRow, label_of, review_of
from pictier.stages.explore.copies.comparing import Likeness
from pictier.stages.explore.copies.leaks import split_groups
from pictier.stages.explore.copies.sets import CopySet, in_words


class Copy(NamedTuple):
    set: int
    path: str
    kind: Literal["identical", "copy", "similar"]  # to the one to keep
    keep: bool
    width: int
    height: int
    bytes: int
    differs: str  # from the set's most complete picture


class Version(NamedTuple):
    """One file of a set."""

    file: FileRow
    picture: int  # in the survey
    differs: str = ""
    is_similar: bool = False


class Kept(NamedTuple):
    """A file that an export without copies takes."""

    file: FileRow
    label: str | None  # its own, or else that of the files that it replaces
    replaces: list[FileRow]  # the copies that are left out for it; none of them is discarded


def versions(survey: Survey) -> list[list[Version]]:
    """Every file, once, with its copies. The one to keep comes first."""
    in_sets = {number for best, others in survey.copy_sets for number in (best, *others)}
    alone = [CopySet(number, {}) for number in survey.pictures if number not in in_sets]
    found = []
    for copy_set in survey.copy_sets + alone:
        members = list(_members(survey, copy_set))
        found += [[member] for member in members if review_of(member.file).is_separate]
        members = [member for member in members if not review_of(member.file).is_separate]
        found += [sorted(members, key=_preference)] if members else []
    return found


def kept_files(survey: Survey) -> list[Kept]:
    """One file for each label in each set of copies, in the order of their ids. None is discarded."""
    kept = (each for members in versions(survey) for each in _kept_of(survey, members))
    return sorted(kept, key=lambda each: each.file.id)


def leak_groups(survey: Survey) -> list[list[FileRow]]:
    """Every file, once, with those that must share its split. No decision of a person parts them."""
    files, labels, rows = list[FileRow](), list[str | None](), dict[int, int]()
    identical = []
    for number, (picture, own, _) in survey.pictures.items():
        for file in own:
            identical.append((rows.setdefault(number, len(files)), len(files)))
            files.append(file)
            labels.append(label_of(file, picture)[0])
    copies, variants = (
        [(rows[a], rows[b]) for a, b in survey.pairs(kind)] for kind in (Likeness.COPY, Likeness.VARIANT)
    )
    groups = defaultdict(list)
    numbers = split_groups(labels, np.array(identical + copies), np.array(variants))
    for number, file in zip(numbers.tolist(), files, strict=True):
        groups[number].append(file)
    return list(groups.values())


def _kept_of(survey: Survey, members: list[Version]) -> list[Kept]:
    """Not even `keep` drops a file for one with another label: that takes a `discard`, or a new label."""
    by_label: dict[str | None, list[Version]] = defaultdict(list)
    members = [member for member in members if not review_of(member.file).is_discarded]
    for member in members:
        by_label[label_of(member.file, survey.pictures[member.picture].picture)[0]].append(member)
    if None in by_label and len(by_label) > 1:
        unlabelled, best = by_label.pop(None), members[0]
        first = next(iter(by_label.values()))
        is_chosen, was_cleared = review_of(best.file).chosen, survey.pictures[best.picture].picture.source
        if best is not unlabelled[0] or (not is_chosen and (was_cleared or len(by_label) > 1)):
            first += unlabelled
        elif len(by_label) == 1:
            first[:0] = unlabelled
        else:  # a person chose it, and its copies disagree on its label
            by_label[None] = unlabelled
    return [Kept(own[0].file, label, [v.file for v in own[1:]]) for label, own in by_label.items()]


def copy_rows(survey: Survey, similar: bool) -> list[tuple[FileRow, Copy]]:
    """The largest set first."""
    sets = _with_similar(survey, versions(survey)) if similar else versions(survey)
    sets = sorted(
        (own for own in sets if len(own) > 1), key=lambda own: (-len(own), min(v.file.path for v in own))
    )
    rows, kept = [], {each.file.id for each in kept_files(survey)}
    for number, members in enumerate(sets):
        twins = sum(member.picture == members[0].picture for member in members)
        for place, (file, picture, differs, is_similar) in enumerate(members):
            is_identical = picture == members[0].picture and twins > 1
            keep = file.id in kept and not is_similar
            is_similar |= not place and members[1].is_similar
            kind = "identical" if is_identical else "similar" if is_similar else "copy"
            sizes = *survey.qualities[picture]["size"].tolist(), survey.pictures[picture].bytes
            rows.append((file, Copy(number, file.path, kind, keep, *sizes, differs)))  # type: ignore[arg-type, call-arg]
    return rows


def _members(survey: Survey, copy_set: CopySet) -> Iterator[Version]:
    """The best first."""
    sizes = {n: tuple(survey.qualities[n]["size"].tolist()) for n in (copy_set.best, *copy_set.others)}
    words = {n: in_words(found, sizes[copy_set.best], sizes[n]) for n, found in copy_set.others.items()}
    for number in sizes:
        # Of equal files, "photo.jpg" is likelier the original than "photo (copy).jpg".
        for file in sorted(survey.pictures[number].files, key=lambda file: (len(file.path), file.path)):
            yield Version(file, number, words.get(number, ""))


def _preference(version: Version) -> tuple[bool, int]:
    review = review_of(version.file)
    return review.is_discarded, -review.chosen


def _with_similar(survey: Survey, sets: list[list[Version]]) -> list[list[Version]]:
    """A set takes in those that are like it, and not theirs in turn. The sharpest frame goes first."""
    places = {v.picture: n for n, own in enumerate(sets) for v in own if not review_of(v.file).is_separate}
    alike = defaultdict(set)
    for a, b in survey.pairs(Likeness.SIMILAR) + survey.pairs(Likeness.COPY):
        if a in places and b in places and places[a] != places[b]:
            alike[places[a]].add(places[b])
            alike[places[b]].add(places[a])

    def merit(place: int) -> tuple[object, ...]:
        quality = survey.qualities[sets[place][0].picture]
        return *_preference(sets[place][0]), -int(quality["size"].prod()), quality["edge_width"], place

    waiting, joined = set(range(len(sets))), []
    for place in sorted(waiting, key=lambda place: (-len(alike[place]), place)):
        if place in waiting:
            first, *others = sorted({place} | alike[place] & waiting, key=merit)
            waiting -= {first, *others}
            joined.append(
                sets[first] + [v._replace(differs="", is_similar=True) for n in others for v in sets[n]]
            )
    return joined
