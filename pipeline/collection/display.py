"""A collection and its results as thumbnails in a notebook: HTML of a bounded size, with no script."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby, islice
from pathlib import PurePath
from typing import Any, NamedTuple

from pictier.pipeline.collection.storage.snapshot import Snapshot
from pictier.pipeline.datasets.images import Source
from pictier.pipeline.report.page import render
from pictier.pipeline.report.thumbnails import thumbnails
from pictier.pipeline.runtime.console import counted, printable
from pictier.pipeline.runtime.files import encodable
from pictier.stages.extract import Loading

# Together these keep an output under about 400 kB, as a notebook stores its outputs.
_SIDE = 112  # pixels
_MOST_ROWS = 60
_MOST_IN_A_CATEGORY, _MOST_CATEGORIES = 7, 10
_LONGEST_TEXT = 160  # characters
_SAMPLED_FROM = 2000  # bounds the files of a category that are read to choose its thumbnails
_MOST_KEPT_QUERIES = 12  # which fill the rows shown at the default k

Thumbnails = Mapping[str, str | None]


class _Card(NamedTuple):
    image: str  # a path, or the name of a query in memory
    heading: str = ""
    note: str = ""
    is_marked: bool = False


class _Strip(NamedTuple):
    title: str
    cards: list[_Card]


class _Layout(NamedTuple):
    """How rows of one type are shown. Neighbouring rows with one title share a strip."""

    noun: str
    card: Callable[[Any], _Card]
    title: Callable[[Any], str] = lambda _: ""


def _category_title(number: int, name: str | None) -> str:
    return f"Category {number}" + (f", {name}" if name else "")


def _chance(confidence: float | None) -> str:
    return "" if confidence is None else f"confidence {confidence:.0%}"


_LAYOUTS = {
    "Match": _Layout(
        "result",
        lambda row: _Card(row.path, f"{row.rank}. distance {row.distance:.3g}", f"category {row.category}"),
        lambda row: row.query,
    ),
    "Prediction": _Layout(
        "prediction", lambda row: _Card(row.query, row.label or "no label", _chance(row.confidence))
    ),
    "Copy": _Layout(
        "file",
        lambda row: _Card(
            row.path,
            f"{row.kind}, keep" if row.keep else row.kind,
            ", ".join(filter(None, [f"{row.width} × {row.height}", row.differs])),
            row.keep,
        ),
        lambda row: f"Set {row.set}",
    ),
    "Finding": _Layout("finding", lambda row: _Card(row.path, f"{row.finding} {row.score:.2f}", row.detail)),
    "Pick": _Layout("image", lambda row: _Card(row.path, note=row.why)),
    "Labelled": _Layout(
        "file",
        lambda row: _Card(row.path, row.label or "no label", _chance(row.confidence) or row.source or ""),
    ),
    "Member": _Layout(
        "file",
        lambda row: _Card(row.path, row.label or ""),
        lambda row: _category_title(row.category, row.name),
    ),
}


def rows_html(rows: Sequence[Any], loading: Loading, kept: Thumbnails) -> str:
    """`kept` holds the thumbnails of queries that are no files. A query in words has an empty one."""
    if not rows:
        return _html("Nothing was found.", [], loading)
    layout, strips = _LAYOUTS[type(rows[0]).__name__], []
    for title, own in groupby(rows[:_MOST_ROWS], layout.title):
        cards = list(map(layout.card, own))
        if layout is _LAYOUTS["Match"] and kept.get(title) != "":
            title, cards = "", [_Card(title, "query", is_marked=True), *cards]
        strips.append(_Strip(title, cards))
    more = f", of which the first {_MOST_ROWS} are shown" if len(rows) > _MOST_ROWS else ""
    return _html(counted(len(rows), layout.noun) + more, strips, loading, kept)


def collection_html(name: str, snapshot: Snapshot) -> str:
    """Its largest categories, each with some of its files."""
    catalogue, sizes, names = snapshot.catalogue, snapshot.category_sizes(), snapshot.names_in(None)
    strips = []
    for number in sorted(sizes, key=lambda number: (-sizes[number], number))[:_MOST_CATEGORIES]:
        step = max(1, min(sizes[number], _SAMPLED_FROM) // _MOST_IN_A_CATEGORY)
        entries = catalogue.entries_in_category(snapshot.state.default_tier, number)
        cards = [_Card(file.path) for file, _ in islice(entries, 0, step * _MOST_IN_A_CATEGORY, step)]
        title = f"{_category_title(number, names.get(number))}: {counted(sizes[number], 'file')}"
        strips.append(_Strip(title, cards))
    categories = counted(len(sizes), "category", "categories")
    summary = f"{name}: {counted(catalogue.files.count(), 'file')} in {categories}"
    if len(sizes) > _MOST_CATEGORIES:
        summary += f", of which the {_MOST_CATEGORIES} largest are shown"
    if skipped := len(catalogue.skipped()):
        summary += f". {counted(skipped, 'other file')} could not be read"
    return _html(summary, strips, snapshot.loading)


def query_thumbnails(queries: Sequence[Source], loading: Loading) -> Thumbnails:
    """Of the first few queries in memory. They are made at once, so that no result holds on to an image."""
    return dict.fromkeys(query.item.name for query in queries) | _thumbnails(
        queries[:_MOST_KEPT_QUERIES], loading
    )


def _thumbnails(sources: Iterable[Source], loading: Loading) -> dict[str, str | None]:
    loaders = {source.item.name: partial(source.load, replace(loading, size=None)) for source in sources}
    return dict(zip(loaders, thumbnails(list(loaders.values()), _SIDE), strict=True))


def _html(summary: str, strips: list[_Strip], loading: Loading, kept: Thumbnails | None = None) -> str:
    kept = kept or {}
    files = (Source.of_file(card.image) for strip in strips for card in strip.cards if card.image not in kept)
    return render(
        "thumbnails.html",
        summary=summary,
        strips=strips,
        pictures={**kept, **_thumbnails(files, loading)},
        side=_SIDE,
        shown=_shown,
        file_name=lambda path: PurePath(path).name,
    )


def _shown(text: str) -> str:
    text, half = printable(encodable(text)), _LONGEST_TEXT // 2
    return text if len(text) <= _LONGEST_TEXT else f"{text[:half]}…{text[-half:]}"
