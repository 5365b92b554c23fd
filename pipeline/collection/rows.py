"""What a collection's methods return: lists of named tuples, which a notebook shows as thumbnails."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, SupportsIndex, TypeVar, overload

if TYPE_CHECKING:
    import pandas as pd

    from pictier.stages.extract import Loading

Row = TypeVar("Row")


class Rows(list[Row]):
    """A list of named tuples that converts to a DataFrame, and that a notebook shows as thumbnails.

    A notebook shows only the first rows. To see others, take a slice, such as `rows[60:]`.

    Attributes
    ----------
    columns : tuple of str
        The names of each row's attributes.

    Examples
    --------
    >>> matches = collection.search("query.jpg", k=3)
    >>> len(matches), matches[0].rank
    (3, 1)
    >>> matches.columns
    ('query', 'rank', 'path', 'distance', 'category')
    """

    def __init__(
        self,
        rows: Iterable[Row],
        columns: Sequence[str],
        loading: Loading,
        thumbnails: Mapping[str, str | None] | None = None,
    ) -> None:
        super().__init__(rows)
        self.columns = tuple(columns)
        self._loading = loading
        self._thumbnails = thumbnails or {}  # of queries that are no files, by name

    @overload
    def __getitem__(self, index: SupportsIndex) -> Row: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: SupportsIndex | slice) -> Any:
        if isinstance(index, slice):
            return type(self)(super().__getitem__(index), self.columns, self._loading, self._thumbnails)
        return super().__getitem__(index)

    def to_frame(self) -> pd.DataFrame:
        """Convert the rows to a DataFrame.

        Returns
        -------
        pandas.DataFrame of shape (len(self), len(self.columns))
            A row for each tuple, and a column for each of its attributes.

        Examples
        --------
        >>> collection.search("query.jpg", k=3).to_frame()["rank"].tolist()
        [1, 2, 3]
        """
        import pandas as pd

        values = [[getattr(row, column) for column in self.columns] for row in self]
        # Text stays as objects, as pandas' strings can't hold a file name that is not UTF-8.
        frame = pd.DataFrame(values, columns=list(self.columns), dtype=object)
        numeric = (name for name in frame if any(isinstance(value, int | float) for value in frame[name]))
        return frame.assign(**{name: pd.to_numeric(frame[name].infer_objects()) for name in numeric})

    def _repr_html_(self) -> str:
        from pictier.pipeline.collection.display import rows_html

        return rows_html(self, self._loading, self._thumbnails)
