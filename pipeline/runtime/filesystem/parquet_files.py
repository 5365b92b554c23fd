"""Parquet files in Hugging Face's layout, as archives in which each row's image is a member."""

import io
import json
import os
import sys
from bisect import bisect_right
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import accumulate
from pathlib import Path, PurePosixPath
from typing import Any

import PIL.Image

from pictier.pipeline.runtime.environment import temporary_environment
from pictier.pipeline.runtime.filesystem.contents import (
    LONGEST_VALUE,
    MAX_MEMBER_BYTES,
    Contents,
    ContentsBuilder,
    Member,
    SourceError,
    StoredFile,
    safe_name,
)
from pictier.pipeline.runtime.filesystem.locations import is_url
from pictier.pipeline.runtime.filesystem.stores import REQUESTS_AT_ONCE
from pictier.pipeline.runtime.filesystem.streams import (
    BLOCK_BYTES,
    Blocks,
    open_stored,
    open_unbuffered,
    shared,
)
from pictier.pipeline.runtime.hashing import bytes_digest
from pictier.stages.errors import first_line
from pictier.stages.extract import IMAGE_SUFFIXES

# Arrow's own allocator keeps 80 MB of freed pages that nothing else can use. The first import chooses one.
with temporary_environment(
    {} if "ARROW_DEFAULT_MEMORY_POOL" in os.environ else {"ARROW_DEFAULT_MEMORY_POOL": "system"}
):
    import pyarrow as pa
    import pyarrow.parquet as pq

_MOST_ROWS_AT_ONCE = 64
_NAME_COLUMNS = ("path", "file_name", "filename")  # beside a column of bare bytes

Cell = tuple[bytes | None, str | None]  # an image's bytes, and its path


def list_parquet(file: StoredFile) -> Contents:
    builder = ContentsBuilder(file)
    contents = builder.contents
    with _errors(file):
        table = _open(file)
        features = _features(table.schema_arrow)
        images = _image_columns(file, table.schema_arrow, features)
        _check_sizes(builder, table.metadata)
        plain = [field.name for field in table.schema_arrow if _is_plain(field.type)]
        values = _read_columns(file, table.metadata, plain)
    paths = next((values[name] for name in _NAME_COLUMNS if name in values), None)
    contents.class_columns = [name for name in plain if features.get(name, {}).get("_type") == "ClassLabel"]
    for column in images:
        rows = _add_members(builder, column, paths, tag=f".{column}" if len(images) > 1 else "")
        if len(images) > 1:
            contents.image_columns.append(column)
            contents.column_of |= dict.fromkeys(rows, column)
        for name, cells in values.items():
            classes = features[name].get("names") if name in contents.class_columns else None
            texts = ((member, _text(cells[row], classes)) for member, row in rows.items())
            contents.values.setdefault(name, {}).update(pair for pair in texts if pair[1])
    return contents


def _read_columns(file: StoredFile, metadata: Any, columns: list[str]) -> dict[str, list[Any]]:
    """Small columns lie between the images of each row group, so nothing is read ahead for them."""

    def read(group: int) -> dict[str, list[Any]]:
        table = pq.ParquetFile(open_unbuffered(file), metadata=metadata, pre_buffer=False)
        return table.read_row_group(group, columns, use_threads=False).to_pydict()

    with ThreadPoolExecutor(REQUESTS_AT_ONCE if is_url(file.path) else 1) as pool:
        groups = list(pool.map(read, range(metadata.num_row_groups if columns else 0)))
    return {name: [cell for group in groups for cell in group[name]] for name in columns}


def _add_members(builder: ContentsBuilder, column: str, paths: list[Any] | None, tag: str) -> dict[str, int]:
    """Returns each member's row. It is named by its path, or by the row's number if that will not do."""
    file, contents, rows = builder.file, builder.contents, {}
    for row, cells in enumerate(shared(ImageColumn, file, column)):
        for place, (content, path) in enumerate(cells or [(None, None)]):
            builder.count(f"row {row}", 0 if not content else 1)  # the bytes were counted from the footer
            given = PurePosixPath(safe_name(str(path or (paths and paths[row]) or "")) or "")
            suffix = given.suffix if given.suffix.lower() in IMAGE_SUFFIXES else _suffix_of(content or b"")
            name = str(given).removesuffix(suffix) + tag + suffix
            if not given.name or name in contents.members or any(part[0] == "." for part in given.parts):
                name = f"{Path(file.path).stem}_row_{row}{f'_{place}' if place else ''}{tag}{suffix}"
            if content:
                rows[name] = row
                contents.members[name] = Member(
                    file, "parquet", column, row, place, len(content), bytes_digest(content)
                )
            else:
                contents.skipped.append((name, f"row {row} has no image in the column {column!r}"))
    return rows


class ImageColumn(Blocks[list[list[Cell]]]):
    """Each row's images. It can be entered at each row group, and never holds a large one whole."""

    def __init__(self, file: StoredFile, column: str) -> None:
        super().__init__((file, column))
        self._file = file
        with _errors(file):
            table = _open(file)
        self._metadata = metadata = table.metadata
        self._fields = _fields_of_bytes(table.schema_arrow)[column]
        groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
        self._block_rows = [
            min(_MOST_ROWS_AT_ONCE, max(1, BLOCK_BYTES * group.num_rows // max(1, group.total_byte_size)))
            for group in groups
        ]
        self._first_rows = [0, *accumulate(group.num_rows for group in groups)]
        counts = (-(-group.num_rows // rows) for group, rows in zip(groups, self._block_rows, strict=True))
        self._first_blocks = [0, *accumulate(counts)]

    def __iter__(self) -> Iterator[list[Cell]]:
        for number in range(self._first_blocks[-1]):
            yield from self.block(number) or ()

    def image(self, member: Member) -> bytes:
        group = bisect_right(self._first_rows, member.offset) - 1
        number, row = divmod(member.offset - self._first_rows[group], self._block_rows[group])
        rows = self.block(self._first_blocks[group] + number)
        return (rows and rows[row][member.length][0]) or b""

    def entry_before(self, number: int) -> int:
        return self._first_blocks[bisect_right(self._first_blocks, number) - 1]

    def blocks_from(self, entry: int) -> Iterator[tuple[list[list[Cell]], int]]:
        groups = list(enumerate(self._block_rows))[self._first_blocks.index(entry) :]
        return _blocks_of(self._file, self._metadata, self._fields, groups)


def _blocks_of(
    file: StoredFile, metadata: Any, fields: tuple[str, ...], groups: list[tuple[int, int]]
) -> Iterator[tuple[list[list[Cell]], int]]:
    """`groups` has each row group's number, and the rows in each of its blocks."""
    top, *inner = fields
    with _errors(file):
        table = _open(file, metadata)
        for group, rows in groups:
            for batch in table.iter_batches(rows, [group], [top], use_threads=False):
                yield [_cells(value, inner) for value in batch[0].to_pylist()], batch.nbytes


def _cells(value: Any, fields: list[str]) -> list[Cell]:
    """The images that these fields lead to, through any lists."""
    if isinstance(value, list):
        return [cell for each in value for cell in _cells(each, fields)]
    if not isinstance(value, dict):
        return [(value, None)]
    return _cells(value[fields[0]], fields[1:]) if fields else [(value["bytes"], value.get("path"))]


def _open(file: StoredFile, metadata: Any = None) -> Any:
    return pq.ParquetFile(open_stored(file), metadata=metadata, buffer_size=BLOCK_BYTES, pre_buffer=False)


@contextmanager
def _errors(file: StoredFile) -> Iterator[None]:
    try:
        yield
    except SourceError:
        raise
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise SourceError(
            f"{file.path} is cut short, encrypted or no Parquet file: {first_line(error).rstrip('.')}."
        ) from error


def _features(schema: Any) -> dict[str, dict[str, Any]]:
    """What the `datasets` library says of each column."""
    with suppress(KeyError, TypeError, ValueError, AttributeError):
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return {name: feature for name, feature in features.items() if isinstance(feature, dict)}
    return {}


def _image_columns(file: StoredFile, schema: Any, features: dict[str, dict[str, Any]]) -> list[str]:
    """Those that are declared as images, or else all that hold bytes. Nested ones come second."""
    if not (found := _fields_of_bytes(schema)):
        raise SourceError(f"{file.path} has no column of images' bytes. It has: {', '.join(schema.names)}.")
    declared = [name for name, (top, *_) in found.items() if '"Image"' in json.dumps(features.get(top))]
    outer = {field.name for field in schema if _holds_bytes(field.type)}
    return [name for name in declared or found if name in outer] or declared or list(found)


def _fields_of_bytes(fields: Any, above: tuple[str, ...] = ()) -> dict[str, tuple[str, ...]]:
    """By column, such as `image` or `sample.photo`, the names of the nested fields that lead to it."""
    found = {}
    for field in fields:
        kind, names = field.type, (*above, field.name)
        while pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
            kind = kind.value_type
        if _holds_bytes(kind):
            found[".".join(names)] = names
        elif pa.types.is_struct(kind):
            found |= _fields_of_bytes(kind, names)
    return found


def _holds_bytes(kind: Any) -> bool:
    if pa.types.is_struct(kind) and kind.get_field_index("bytes") >= 0:
        kind = kind.field("bytes").type
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view())


def _is_plain(kind: Any) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return pa.types.is_integer(kind) or kind in (pa.bool_(), pa.string(), pa.large_string(), pa.string_view())


def _check_sizes(builder: ContentsBuilder, metadata: Any) -> None:
    """From the footer. A page is inflated whole, so one large row can't be skipped as a member can."""
    first = 0
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        builder.count(f"row {first}", group.total_byte_size + group.num_rows)
        if group.total_byte_size > MAX_MEMBER_BYTES * max(1, group.num_rows):
            raise SourceError(
                f"From row {first} on, {builder.file.path} has images that are larger than the limit of "
                f"{MAX_MEMBER_BYTES >> 20} MB."
            )
        first += group.num_rows


def _text(cell: Any, classes: list[str] | None) -> str:
    """Empty for no value. A `ClassLabel` of -1 is none."""
    if classes is not None and isinstance(cell, int):
        cell = classes[cell] if 0 <= cell < len(classes) else None
    return "" if cell is None or len(text := str(cell)) > LONGEST_VALUE else sys.intern(text)


def _suffix_of(content: bytes) -> str:
    """For the member's name alone, as the loader goes by the content."""
    with suppress(Exception):  # on damaged data, Pillow raises errors of any class
        suffix = f".{PIL.Image.open(io.BytesIO(content)).format}".lower()
        if suffix in IMAGE_SUFFIXES and suffix not in (".jpeg", ".mpo"):
            return suffix
    return ".jpg"
