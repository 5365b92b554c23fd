"""Writes an export as Parquet files in Hugging Face's layout, which `datasets.load_dataset` reads."""

import json
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from pictier.pipeline.datasets.images import ReadingPlan, Source, read_ahead
from pictier.pipeline.datasets.item import label_codes
from pictier.pipeline.runtime.files import encodable
from pictier.stages.arrays import batched

# As the `datasets` library writes images. A row group is read whole, so large photos make it shorter.
_FILE_BYTES, _GROUP_ROWS, _GROUP_BYTES = 500_000_000, 100, 2**25


class Row(NamedTuple):
    image: Source  # its item has the path to store, the label, the split and the group
    size: int
    category: int
    category_name: str | None


def write_parquet(folder: Path, rows: Sequence[Row]) -> dict[Path, int]:
    """Writes files such as train-00000-of-00002.parquet, and returns the number of rows in each.

    Equal rows give equal bytes.
    """
    plan = ReadingPlan.of(row.image for row in rows)
    rows = [row._replace(image=image) for row, image in zip(plan.in_order(rows), plan.sources, strict=True)]
    classes, _ = label_codes([row.image.item.label for row in rows])
    counts = {}
    for split, own in groupby(sorted(rows, key=_split), _split):
        parts = list(_parts(list(own), _FILE_BYTES))
        for number, part in enumerate(parts):
            _write_file(path := folder / f"{split}-{number:05d}-of-{len(parts):05d}.parquet", part, classes)
            counts[path] = len(part)
    return counts


def _split(row: Row) -> str:
    return row.image.item.split or "train"


def _parts(rows: Sequence[Row], most_bytes: int) -> Iterator[list[Row]]:
    part, size = list[Row](), 0
    for row in rows:
        if part and size + row.size > most_bytes:
            yield part
            part, size = [], 0
        part.append(row)
        size += row.size
    yield part


def _write_file(path: Path, rows: list[Row], classes: list[str]) -> None:
    codes = {label: code for code, label in enumerate(classes)}
    images = read_ahead(row.image for row in rows)
    text, number = ({"dtype": dtype, "_type": "Value"} for dtype in ("string", "int64"))
    # Each column's type, what `datasets` calls it, and its cell.
    columns: dict[str, tuple[Any, dict[str, Any], Callable[[Row], Any]]] = {
        "image": (
            pa.struct({"bytes": pa.binary(), "path": pa.string()}),
            {"_type": "Image"},
            lambda row: {"bytes": next(images).read(), "path": encodable(row.image.item.name)},
        ),
        "label": (
            pa.int64(),
            {"names": classes, "_type": "ClassLabel"},
            lambda row: codes.get(row.image.item.label or "", -1),
        ),
        "category": (pa.int64(), number, lambda row: row.category),
        "category_name": (pa.string(), text, lambda row: row.category_name),
        "group": (pa.string(), text, lambda row: row.image.item.group),
    }
    features = {name: feature for name, (_, feature, _) in columns.items()}
    schema = pa.schema(
        {name: kind for name, (kind, _, _) in columns.items()},
        {"huggingface": json.dumps({"info": {"features": features}})},
    )
    with pq.ParquetWriter(path, schema, use_dictionary=list(columns)[1:]) as writer:
        for group in (group for part in _parts(rows, _GROUP_BYTES) for group in batched(part, _GROUP_ROWS)):
            cells = {name: list(map(cell, group)) for name, (_, _, cell) in columns.items()}
            writer.write_table(pa.table(cells, schema))
