"""`check`: finds leaks, conflicting and wrong labels, bad images and outliers, and ranks them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import cycle, groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from pictier.pipeline.collection.audit.duplicate_scan import DuplicateScan
from pictier.pipeline.collection.audit.duplicate_sets import Version, leak_groups, splits_of, versions
from pictier.pipeline.collection.labels.prediction import LabelPredictor
from pictier.pipeline.collection.storage.schema import FileRow, label_of, review_of
from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.datasets.item import label_codes
from pictier.pipeline.runtime.cached_arrays import cached_arrays
from pictier.stages.arrays import Array, Ids, blocks
from pictier.stages.explore import outliers
from pictier.stages.explore.label_errors import LABEL_ERRORS_VERSION, LabelErrors, find_label_errors
from pictier.stages.explore.quality import quality_scores
from pictier.stages.index import ExactIndex
from pictier.stages.protocols import Examples

_MOST_COMPARED = 50_000  # bounds the pictures among which outliers' neighbours are sought
_LABELS_AT_ONCE = 12_000  # bounds the examples of one cross-validation, and so its memory
_FEWEST_IN_A_BATCH = 10  # of a class that is spread over several
_DETAILS = {
    "blank": "one flat colour",
    "tiny": "{0[size][0]} x {0[size][1]} pixels",
    "dark": "nearly all of it is under level {0[highlights]:.0f} of 255",
    "bright": "nearly all of it is over level {0[shadows]:.0f} of 255, and {burnt:.0%} is overexposed",
    "blurred": "its sharpest edges are {blur:.1f} times as wide as usual",
}


class Finding(NamedTuple):
    """One problem that `Collection.check` found.

    Attributes
    ----------
    path : str
        The file's absolute path or URL.
    finding : str
        The kind of problem: `leak`, `conflicting_labels`, `wrong_label`, `blank`, `dark`, `bright`,
        `blurred`, `tiny` or `outlier`.
    score : float
        How clear the problem is, from 0.5 for a borderline case to 1.
    detail : str
        The evidence, in words.

    Examples
    --------
    >>> collection.check()[0]
    Finding(path='...blank.jpg', finding='blank', score=..., detail='one flat colour')
    """

    path: str
    finding: str
    score: float
    detail: str


class Fault(NamedTuple):
    """A `Finding` with the catalogue's rows that it is about."""

    file: FileRow
    kind: str
    score: float
    detail: str
    suggestion: str | None = None  # a label
    other: FileRow | None = None  # the copy that the detail ends with

    def shown(self) -> Finding:
        return Finding(
            self.file.path, self.kind, self.score, self.detail + (self.other.path if self.other else "")
        )


def faults(snapshot: Snapshot, scan: DuplicateScan) -> list[Fault]:
    """All findings that no person has dismissed, the worst first."""
    if not scan.pictures:
        return []
    sets, bad = versions(scan), list(_bad_images(scan))
    bad_files = {fault.file.id for fault in bad}
    sound = [copies for copies in sets if copies[0].file.id not in bad_files]
    found = [
        *_leaks(scan, sets),
        *_conflicts(snapshot, scan, sets),
        *bad,
        *_wrong_labels(snapshot, scan, sound),
        *_outliers(snapshot, scan, sound),
    ]
    found = [fault._replace(score=round(float(fault.score), 4)) for fault in found]
    return sorted(
        (fault for fault in found if not review_of(fault.file).settles(fault.kind)),
        key=lambda fault: (-fault.score, fault.file.path, fault.kind),
    )


def _bad_images(scan: DuplicateScan) -> Iterator[Fault]:
    qualities = scan.qualities[numbers := list(scan.pictures)]
    blurs = qualities["edge_width"] / np.median(qualities["edge_width"])
    for kind, scores in quality_scores(qualities).items():
        for row in np.flatnonzero(scores):
            detail = _DETAILS[kind].format(
                qualities[row], burnt=1 - qualities[row]["unburnt"], blur=blurs[row]
            )
            yield from (Fault(file, kind, scores[row], detail) for file in scan.pictures[numbers[row]].files)


def _leaks(scan: DuplicateScan, sets: list[list[Version]]) -> Iterator[Fault]:
    """At most one for each file: for a copy in another split, or else a variant, or else its group."""
    copies = [[version.file for version in group] for group in sets]
    files, groups, found = [file for group in copies for file in group], defaultdict(list), set()
    if not (splits := splits_of(files)):
        return
    for file in files:
        groups[file.group_name].append(file)
    # A person who says that a file is no copy has settled its leak.
    alike = ([file for file in group if not review_of(file).is_separate] for group in leak_groups(scan))
    for what, group in [
        *(("a copy", group) for group in copies),
        *(("a variant", group) for group in alike),
        *((f"another image of the group {name}", group) for name, group in groups.items() if name),
    ]:
        placed = [
            (file, splits[file.id])
            for file in group
            if file.id in splits and not review_of(file).is_discarded
        ]
        for file, split, other, other_split in _disagreements(placed):
            if file.id not in found:
                found.add(file.id)
                score = 0.99 if split == "train" else 1
                yield Fault(file, "leak", score, f"in {split}, with {what} in {other_split}: ", other=other)


def _conflicts(snapshot: Snapshot, scan: DuplicateScan, sets: list[list[Version]]) -> Iterator[Fault]:
    """Copies with different labels. A classifier that is fitted without them suggests one of those."""
    labelled = (
        [(v, label) for v in copies if (label := _label(scan, v)) and not review_of(v.file).is_discarded]
        for copies in sets
        if len(copies) > 1
    )
    if not (disputed := [copies for copies in labelled if len({label for _, label in copies}) > 1]):
        return
    predictor = LabelPredictor(
        snapshot, without=(version.file.picture for copies in disputed for version, _ in copies)
    )
    described = snapshot.vectors.embeddings(_slots(scan, [copies[0][0] for copies in disputed]))[1]
    for copies, chosen in zip(
        disputed,
        predictor.choose(described, [{label for _, label in copies} for copies in disputed]),
        strict=True,
    ):
        for file, label, other, other_label in _disagreements([(v.file, label) for v, label in copies]):
            detail = f"labelled {label}, with a copy labelled {other_label}: "
            yield Fault(file, "conflicting_labels", 0.98, detail, None if label == chosen else chosen, other)


def _disagreements(files: Sequence[tuple[FileRow, str]]) -> Iterator[tuple[FileRow, str, FileRow, str]]:
    """Each file and its value, with the first file that has another value, and that value."""
    firsts = {value: file for file, value in reversed(files)}
    for file, value in files if len(firsts) > 1 else ():
        other = min(firsts.keys() - {value})
        yield file, value, firsts[other], other


def _label(scan: DuplicateScan, version: Version) -> str | None:
    return label_of(version.file, scan.pictures[version.picture].picture)[0]


def _slots(scan: DuplicateScan, members: Sequence[Version]) -> Ids:
    return np.array([scan.pictures[member.picture].picture.slot for member in members], np.int64)


def _wrong_labels(snapshot: Snapshot, scan: DuplicateScan, sets: list[list[Version]]) -> Iterator[Fault]:
    """A set of copies counts once for each of its labels, or a copy would confirm its original."""
    alike: dict[tuple[int, str], list[Version]] = {}
    for number, version in ((number, version) for number, copies in enumerate(sets) for version in copies):
        if (label := _label(scan, version)) and not review_of(version.file).is_discarded:
            alike.setdefault((number, label), []).append(version)
    keys = sorted(alike, key=lambda key: (key[1], scan.pictures[alike[key][0].picture].picture.digest))
    for some in _in_batches(keys):
        members, (classes, labels) = (
            [alike[key][0] for key in some],
            label_codes([label for _, label in some]),
        )
        categories = np.array([snapshot.category_of(scan.pictures[m.picture].picture) for m in members])
        examples = Examples(*snapshot.vectors.embeddings(_slots(scan, members))[1].pair, categories, labels)
        inputs = ["label errors", LABEL_ERRORS_VERSION, examples]
        found = LabelErrors(*cached_arrays(inputs, partial(find_label_errors, examples)))
        for row in np.flatnonzero(found.chances > 0.5).tolist():
            given, likelier = classes[labels[row]], classes[found.suggestions[row]]
            detail = f"labelled {given}, but looks like {likelier}"
            for version in alike[some[row]]:
                yield Fault(version.file, "wrong_label", found.chances[row], detail, likelier)


def _in_batches(keys: list[tuple[int, str]]) -> list[list[tuple[int, str]]]:
    """Spreads a large class over the batches, and keeps a small one whole. `keys` are sorted by label."""
    batches: list[list[tuple[int, str]]] = [[] for _ in range(-(-len(keys) // _LABELS_AT_ONCE))]
    turns = cycle(batches)
    for members in (list(members) for _, members in groupby(keys, itemgetter(1))):
        for part in range(parts := min(len(batches), max(1, len(members) // _FEWEST_IN_A_BATCH))):
            next(turns).extend(members[part::parts])
    return list(filter(None, batches))


def _outliers(snapshot: Snapshot, scan: DuplicateScan, sets: list[list[Version]]) -> Iterator[Fault]:
    """By the category level. A set of copies counts once, or they would be each other's neighbours."""
    if len(slots := _slots(scan, [copies[0] for copies in sets])) <= outliers.NEIGHBOURS:
        return
    compared = np.zeros(len(slots), bool)
    compared[np.random.default_rng(0).permutation(len(slots))[:_MOST_COMPARED]] = True
    x = snapshot.segments.read(0, slots[compared])[1]
    index, k = cache(lambda: ExactIndex().adopt(x)), outliers.NEIGHBOURS + 1

    def to_nearest(part: slice) -> Array:
        queries = snapshot.segments.read(0, slots[part])[1]
        return cached_arrays(["nearest", x, queries, k], lambda: index().search(queries, k)[:1])[0]

    distances = np.vstack(list(map(to_nearest, blocks(len(slots), _MOST_COMPARED))))
    distances = np.where(compared[:, None], distances[:, 1:], distances[:, :-1])
    scores, usual = outliers.outlier_scores(distances), np.median(distances.mean(axis=1)) or 1
    for row in np.flatnonzero(scores).tolist():
        detail = f"{distances[row].mean() / usual:.1f} times as far from its neighbours as usual"
        yield from (Fault(version.file, "outlier", scores[row], detail) for version in sets[row])
