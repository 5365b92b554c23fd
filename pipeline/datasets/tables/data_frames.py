"""A DataFrame as a table of images. It is written as a CSV file, so that one reader serves both."""

import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pictier.pipeline.datasets.item import Item
from pictier.pipeline.runtime.csv_text import csv_text
from pictier.pipeline.runtime.files import write_atomically
from pictier.pipeline.runtime.hashing import bytes_digest
from pictier.stages.errors import PictierError

if TYPE_CHECKING:
    import pandas as pd

FILE_NAME = "DataFrame.csv"  # messages show it


def is_frame(given: object) -> bool:
    """Without importing pandas, which whoever has a DataFrame has done already."""
    return "pandas" in sys.modules and isinstance(given, sys.modules["pandas"].DataFrame)


def save_frame(frame: "pd.DataFrame", folder: Path) -> Path:
    """Writes it below `folder`, at a path that depends only on its content. A named index is a column too."""
    if named := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(named)
    if frame.empty:
        raise PictierError("The DataFrame is empty. It needs a row for each image, and a column of paths.")
    cells = frame.astype(object).where(frame.notna(), None)
    rows = (map(_cell, frame.columns, row) for row in cells.itertuples(index=False, name=None))
    content = csv_text(frame.columns, rows).encode("utf-8", "surrogateescape")
    file = folder / bytes_digest(content)[:12] / FILE_NAME
    file.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(file, content)
    return file


def title_of(items: Iterable[Item]) -> str:
    """A DataFrame has no name, so it takes that of the deepest folder that holds all its images."""
    folders = [item.source.parent for item in items if isinstance(item.source, Path)]
    try:
        return Path(os.path.commonpath(folders)).name or FILE_NAME
    except ValueError:  # they lie on several drives or stores
        return FILE_NAME


@contextmanager
def as_file(table: Any) -> Iterator[Any]:
    """A DataFrame as a file that lasts for the block. Anything else is passed through."""
    if not is_frame(table):
        yield table
        return
    with tempfile.TemporaryDirectory(prefix="pictier-") as scratch:
        yield save_frame(table, Path(scratch))


def _cell(column: object, value: Any) -> Any:
    if isinstance(value, bytes | dict) or hasattr(value, "getpixel") or getattr(value, "ndim", 0) > 1:
        raise PictierError(
            f"The column {column!r} holds {type(value).__name__} objects, but a table gives its images by "
            "their paths. Save the images as files, or leave the column out."
        )
    return os.fspath(value) if isinstance(value, os.PathLike) else value
