"""Vectors that are joined to images by path.

They are in an `.npz` with `paths` and `vectors`, or in a Parquet file with the columns `path` and `vector`.
"""

import os
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pictier.pipeline.datasets import Item
from pictier.pipeline.runtime import files
from pictier.pipeline.runtime.console import counted
from pictier.pipeline.runtime.hashing import file_digest
from pictier.stages.arrays import Array, Vectors
from pictier.stages.errors import PictierError, first_line

_AMBIGUOUS = -2
_ABSENT = -1


class Precomputed:
    version = 1

    def __init__(self, path: str | None = None) -> None:
        self.path = path

    @property
    def _file(self) -> Path:
        return files.absolute(self.path or "")

    def check(self) -> None:
        if not self._file.is_file():
            raise PictierError(f"path={self.path} is not a file. Give an .npz with `paths` and `vectors`.")

    def identity(self) -> dict[str, Any]:
        return {"content": file_digest(self._file)}

    def look_up(self, items: Sequence[Item]) -> Vectors:
        """A path is an image's name in the data set, or leads to its file from the .npz's folder."""
        (paths, vectors), names = self._read(), [item.name for item in items]
        by_name = _rows_by([os.path.normpath(path) for path in paths])
        rows = np.array([by_name.get(os.path.normpath(item.name), _ABSENT) for item in items])
        if (rows == _ABSENT).any():
            folder = self._file.parent
            by_file = _rows_by([os.path.realpath(folder / path) for path in paths])
            for position in np.flatnonzero(rows == _ABSENT).tolist():
                if isinstance(source := items[position].source, Path):
                    rows[position] = by_file.get(os.path.realpath(source), _ABSENT)
        refuse_images(names, rows == _ABSENT, f"{self.path} has no vector for")
        refuse_images(names, rows == _AMBIGUOUS, f"{self.path} has more than one vector for")
        with np.errstate(over="ignore"):
            found = vectors[rows].astype(np.float32)
        refuse_images(names, ~np.isfinite(found).all(axis=1), f"{self.path} has non-finite values for")
        return found

    def _read(self) -> tuple[list[str], Array]:
        paths, vectors = self._read_parquet() if self._file.suffix == ".parquet" else self._read_npz()
        if paths.ndim != 1 or paths.dtype.kind not in "US":
            raise PictierError(
                f"{self.path}: `paths` must be a list of text, not {paths.dtype} {paths.shape}."
            )
        if (
            vectors.ndim != 2
            or vectors.dtype.kind not in "biuf"
            or len(vectors) != len(paths)
            or not vectors.size
        ):
            raise PictierError(
                f"{self.path}: `vectors` must be a row of numbers for each of the {len(paths)} paths, "
                f"not {vectors.dtype} {vectors.shape}."
            )
        return [os.fsdecode(path).replace("\\", "/") for path in paths.tolist()], vectors

    def _read_parquet(self) -> tuple[Array, Array]:
        import pyarrow.parquet as pq

        try:
            table = pq.read_table(self._file)
            return np.array(table["path"].to_pylist()), np.stack(table["vector"].to_numpy())
        except (KeyError, ValueError, TypeError) as error:
            raise PictierError(
                f"{self.path} must be Parquet with the columns `path` and `vector`: {first_line(error)}"
            ) from error

    def _read_npz(self) -> tuple[Array, Array]:
        try:
            with self._file.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                paths, vectors = archive["paths"], archive["vectors"]
        except (KeyError, ValueError, zipfile.BadZipFile) as error:
            raise PictierError(
                f"{self.path} must be an .npz with text in `paths` and numbers in `vectors`: {error}"
            ) from error
        return paths, vectors


def save_vectors(path: Path, names: Sequence[str], vectors: Vectors) -> None:
    if path.suffix != ".parquet":
        files.write_atomically(path, files.pack_arrays({"paths": np.array(names), "vectors": vectors}))
        return
    import pyarrow as pa
    import pyarrow.parquet as pq

    column = pa.FixedSizeListArray.from_arrays(np.ravel(vectors), vectors.shape[1])
    pq.write_table(pa.table({"path": names, "vector": column}), written := pa.BufferOutputStream())
    files.write_atomically(path, memoryview(written.getvalue()))


def refuse_images(names: Sequence[str], wrong: ArrayLike, complaint: str) -> None:
    rows = np.flatnonzero(wrong)
    if len(rows):
        listed = ", ".join(names[row] for row in rows[:5]) + (", ..." if len(rows) > 5 else "")
        raise PictierError(f"{complaint} {counted(len(rows), 'image')}: {listed}")


def _rows_by(keys: Sequence[str]) -> dict[str, int]:
    rows: dict[str, int] = {}
    for row, key in enumerate(keys):
        rows[key] = _AMBIGUOUS if key in rows else row
    return rows
