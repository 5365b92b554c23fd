"""Which columns of a Parquet file or of a WebDataset shard hold its images and their labels."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from pictier.pipeline.datasets.item import Item
from pictier.pipeline.datasets.names import named_splits, normalised_name
from pictier.pipeline.datasets.tables.columns import (
    NO_LABELS,
    PICK_LABEL,
    PICK_PATH,
    Columns,
    is_label_header,
)
from pictier.pipeline.runtime import filesystem
from pictier.pipeline.runtime.filesystem.contents import Contents
from pictier.pipeline.runtime.filesystem.locations import ARCHIVE_SUFFIX
from pictier.stages.errors import PictierError

# Captions and YOLO's boxes have more words than a class's name, and hardly any occurs twice.
_WORDS_OF_A_CLASS, _DISTINCT_CAPTIONS = 3, 0.9


class UnclearColumns(PictierError):
    """The user has to choose an archive's column of images or of labels."""

    def __init__(self, message: str, archive: str) -> None:
        super().__init__(f"{archive}: {message}")
        self.archive, self.reason = archive, message


class ArchiveColumns:
    """Applies the user's choice of columns, or else each archive's own, to the members of archives."""

    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self._label_columns: dict[str, str | None] = {}

    def chosen(self, paths: Sequence[Path]) -> list[Path]:
        """Without the images of other columns, such as masks."""
        return [path for path in paths if not (found := _row_of(path)) or self._is_chosen(*found)]

    def applied_to(self, items: list[Item], has_labels: bool) -> list[Item]:
        """One folder's items, with their rows' labels, splits and groups, which overrule the folder's."""
        is_packed = ARCHIVE_SUFFIX.search(str(items[0].source))
        return [self._with_row(item, has_labels) for item in items] if is_packed else items

    def _with_row(self, item: Item, has_labels: bool) -> Item:
        if not isinstance(item.source, Path) or not (found := _row_of(item.source)):
            return item
        archive, contents, name = found

        def cell(column: str) -> str | None:
            return normalised_name(contents.values.get(column, {}).get(name, "")) or None

        if has_labels and archive not in self._label_columns:
            self._label_columns[archive] = self._label_column(archive, contents)
        if has_labels and (column := self._label_columns[archive]) and cell(column) != item.label:
            item = replace(item, label=(label := cell(column)), label_path=(label,) if label else ())
        splits = [meaning.split for meaning in named_splits(filter(None, [cell("split")])).values()]
        return replace(item, split=next(iter(splits), item.split), group=cell("group") or item.group)

    def _is_chosen(self, archive: str, contents: Contents, name: str) -> bool:
        if not contents.image_columns:
            return True
        if (choice := str(self._columns.path)) not in contents.image_columns:
            rivals = _listed(contents.image_columns)
            raise UnclearColumns(f"the images could be in any of {rivals}. {PICK_PATH} to one.", archive)
        return contents.column_of.get(name) == choice

    def _label_column(self, archive: str, contents: Contents) -> str | None:
        values, choices = contents.values, self._columns.labels
        if not values or (choices == [NO_LABELS] and NO_LABELS not in values):
            return None
        if choices:
            if len(choices) > 1 or choices[0] not in values:
                problem = f"there is no column {_listed(choices)}. {PICK_LABEL} to one of {_listed(values)}."
                raise UnclearColumns(problem, archive)
            return choices[0]
        rivals = (
            contents.class_columns
            or [column for column in values if column == "label"]
            or [column for column in values if is_label_header(column)]
            or [column for column in values if column in ("txt", "json") and _are_classes(values[column])]
        )
        if len(rivals) > 1:
            problem = (
                f"the labels could be in any of {_listed(rivals)}. {PICK_LABEL} to one, or to {NO_LABELS}."
            )
            raise UnclearColumns(problem, archive)
        return rivals[0] if rivals else None


def _row_of(path: Path) -> tuple[str, Contents, str] | None:
    """The archive, its contents and the member's name, if it lies in one that has columns."""
    if ARCHIVE_SUFFIX.search(text := str(path)) and (found := filesystem.contents_at(path)):
        contents, name = found
        if contents.values or contents.image_columns:
            return text[: -len(name) - 1], contents, name
    return None


def _are_classes(cells: dict[str, str]) -> bool:
    texts = list(cells.values())
    is_short = sum(len(text.split()) for text in texts) <= _WORDS_OF_A_CLASS * len(texts)
    return is_short or len(set(texts)) <= _DISTINCT_CAPTIONS * len(texts)


def _listed(columns: Iterable[str]) -> str:
    return ", ".join(map(repr, columns))
