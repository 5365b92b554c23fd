"""Which column of a table names the images, and which holds their labels."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from pictier.pipeline.datasets.names import normalised_name
from pictier.pipeline.datasets.tables.label_formats import is_marks, mark_counts, why_not_one_hot
from pictier.pipeline.datasets.tables.path_resolution import Locator, has_image_suffix
from pictier.pipeline.datasets.tables.table_reader import Sheet, same_name
from pictier.stages.errors import PictierError

NO_LABELS = "none"
PICK_PATH = "Set dataset.path_column (outside build and run, --path-column)"
PICK_LABEL = "Set dataset.label_column (in add and label, --label-column)"

# Headers, as `_words` spells them.
_FILE = re.compile(r"(.+ )?(image|img|photo|picture|file|f)?(image|img|photo|picture|file|path|name|id)s?")
_LABEL = re.compile(
    r"(labels?|class(es)?|category|categories|target|breed|species|diagnosis|dx|choices?)( ?(name|id|index))?"
)
_BOOKKEEPING = re.compile(
    r"unnamed \d+|index|(k|cv) ?fold|fold( id)?|is (valid(ation)?|val|train|test)"
    r"|annotat(ion id|or)|(created|updated) at|lead time|agreement"  # Label Studio's
    r"|suggest(ed|ion)|confidence|distance|why"  # our own guesses, and the reasons for them
)
_METADATA = re.compile(
    r"(image |img |file )?(width|height|size|url|date|time|licen[cs]e|notes?|comments?|captions?|text|prompt)"
)

_SAMPLE_ROWS = 200
_ALL_DIFFERENT_FROM = 20  # rows; in fewer, every image may well have its own label
_STRAY_SHARE = 0.1  # of rows that may break the one-hot pattern

Name = str | int  # Hydra reads a header such as 2019 as a number


class Columns(NamedTuple):
    """The user's choice, by header. None leaves it to the table; several label columns are one-hot."""

    path: Name | None = None
    label: Name | Sequence[Name] | None = None

    @property
    def labels(self) -> list[str]:
        if self.label is None:
            return []
        return [str(name) for name in ([self.label] if isinstance(self.label, Name) else self.label)]

    def header_score(self, names: list[str]) -> int:
        """How much a line looks like the header, and not like a title or a row."""
        if any(map(has_image_suffix, names)) and not any(same_name(name, "path") for name in names[:1]):
            return -1
        chosen = {normalised_name(str(name)).lower() for name in [self.path or "path", *self.labels]}
        words = [_words(name) for name in names]
        kinds = (_FILE.fullmatch, _LABEL.fullmatch, ("split", "group").__contains__)
        return sum(any(map(kind, words)) for kind in kinds) + (names[0].lower() in chosen)


def is_file_header(name: str) -> bool:
    return bool(_FILE.fullmatch(_words(name)))


def is_label_header(name: str) -> bool:
    return bool(_LABEL.fullmatch(_words(name)))


def named(sheet: Sheet, name: str) -> int | None:
    columns = [column for column, title in enumerate(sheet.header) if same_name(title, name)]
    if len(columns) > 1:
        raise PictierError(f"{sheet.file} has two columns named {name!r}. Rename or remove one.")
    return columns[0] if columns else None


def path_column(sheet: Sheet, choice: Name | None, locator: Locator) -> int:
    """`path`, or else the column whose cells lead to images."""
    if choice is not None:
        return _chosen(sheet, str(choice), PICK_PATH)
    if (column := named(sheet, "path")) is not None and not is_marks(sheet.cells(column)):
        return column
    likely = [column for column, name in enumerate(sheet.header) if is_file_header(name)]
    others = [column for column in range(len(sheet.header)) if column not in likely]
    sample = sheet.rows[:: max(1, len(sheet.rows) // _SAMPLE_ROWS)]
    for columns in (likely, others):
        located = {column: locator.locate([row[column] for row in sample]) for column in columns}
        # By distinct files, so that a column of classes 0 and 1 does not pass for 0.jpg and 1.jpg.
        files = {column: len({m[0] for m in located[column].matches if m}) for column in columns}
        rivals = [column for column in columns if 2 * files[column] > max(files.values())]
        rivals = [c for c in rivals if any(has_image_suffix(row[c]) for row in sample)] or rivals
        rivals = [c for c in rivals if len(located[c].searched) < located[c].found] or rivals
        if any(located[column].matches != located[rivals[0]].matches for column in rivals):
            raise PictierError(
                f"{sheet.file}: the columns {sheet.listed(rivals)} all name images. {PICK_PATH} to one."
            )
        if rivals and (
            columns is likely or not likely or any(has_image_suffix(r[rivals[0]]) for r in sample)
        ):
            return rivals[0]
    if len(likely) == 1 or len(sheet.header) == 1:
        return (likely or others)[0]
    raise PictierError(
        f"{sheet.file}: none of the columns {sheet.listed(sorted(likely + others))} names images in "
        f"{locator.folders[0]}. {PICK_PATH} to the one that should, or dataset.images to their folder."
    )


def label_columns(sheet: Sheet, choices: list[str], taken: list[int], cautious: bool) -> list[int]:
    """One column of labels, several one-hot ones, or none. If `cautious`, only on a plain sign."""
    if choices == [NO_LABELS] and named(sheet, NO_LABELS) is None:
        return []
    if choices:
        return [_chosen(sheet, choice, PICK_LABEL) for choice in choices]
    label = named(sheet, "label")
    if label is not None and not is_marks(sheet.cells(label)):
        return [label]

    words = [_words(name) for name in sheet.header]
    free = [
        column
        for column, name in enumerate(sheet.header)
        if name and column not in taken and not _BOOKKEEPING.fullmatch(words[column])
    ]
    filled = [column for column in free if any(row[column].strip() for row in sheet.rows)]
    marks = [column for column in filled if words[column] != "id" and is_marks(sheet.cells(column))]
    known = [column for column in free if _LABEL.fullmatch(words[column])]
    known = [column for column in known if column in filled] or known
    # Beside `label`, one column that is its opposite is no second class.
    several = len(marks) > (1 if label is None else 2)
    if several and set(known) <= set(marks) and set(mark_counts(sheet, marks)) == {1}:
        return marks
    if label is not None:
        return [label]
    rest = [column for column in filled if words[column] not in ("split", "group")]
    marks = [column for column in marks if column in rest]
    rivals = known or [column for column in rest if column in marks or _may_be_labels(sheet, column)]
    if not known and len(marks) > 1:
        counts = mark_counts(sheet, marks)
        unmarked_is_stray = cautious or rivals != marks
        strays = sum(count > 1 or (count == 0 and unmarked_is_stray) for count in counts)
        if strays <= _STRAY_SHARE * len(counts):
            return marks
    if len(rivals) > 1 and not cautious:
        raise PictierError(
            f"{sheet.file}: the labels could be in any of the columns {sheet.listed(rivals)}. "
            f"{PICK_LABEL} to one, or to {NO_LABELS}.{why_not_one_hot(sheet, rivals)}"
        )
    return rivals if len(rivals) == 1 and (known or not cautious) else []


def _may_be_labels(sheet: Sheet, column: int) -> bool:
    """Not a size or a date, a file, a count of the rows, or anything else that each image has to itself."""
    words, cells = _words(sheet.header[column]), [cell.strip() for cell in sheet.cells(column)]
    if _METADATA.fullmatch(words) or has_image_suffix(cells[0]):
        return False
    is_id = words in ("id", "image id") and all(map(str.isdigit, cells))
    return len(set(cells)) < len(cells) or (len(cells) < _ALL_DIFFERENT_FROM and not is_id)


def _chosen(sheet: Sheet, name: str, advice: str) -> int:
    exact = sheet.header.count(name) == 1
    column = sheet.header.index(name) if exact else named(sheet, name)
    if column is None:
        present = sheet.listed([column for column, title in enumerate(sheet.header) if title])
        raise PictierError(f"{sheet.file} has no column {name!r}. {advice} to one of {present}.")
    return column


def _words(header: str) -> str:
    """ImageId, image_id and "Image ID" are all "image id"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header))).lower()
