"""A hard link is another name for one file, and not a copy of it."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from pathlib import Path

from pictier.pipeline.datasets.item import Item


def file_identity(path: Path) -> Hashable:
    """Equal for the names of one file."""
    try:
        status = path.stat()
    except OSError:
        return path
    # Some network and FUSE file systems give every file the inode 0, or numbers that repeat.
    if status.st_nlink < 2 or not status.st_ino:
        return path
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def without_hard_links(items: Sequence[Item], skipped: list[tuple[str, str]], notes: list[str]) -> list[Item]:
    """A file keeps its first labelled name. A given split is kept whole, so it keeps one in each split."""
    names: dict[Hashable, list[Item]] = defaultdict(list)
    for item in items:
        names[file_identity(item.source) if isinstance(item.source, Path) else item.name].append(item)
    dropped, disputed = {}, []
    for same in (same for same in names.values() if len(same) > 1):
        kept: dict[str | None, Item] = {}
        for item in sorted(same, key=lambda item: (item.split is None, item.label is None)):
            first = (
                next(iter(kept.values()))
                if kept and item.split is None
                else kept.setdefault(item.split, item)
            )
            if first is not item:
                dropped[item.name] = f"another name for {first.name}"
                if item.label not in (None, first.label):
                    disputed.append(f"{first.name} is also {item.name}")
    skipped.extend(dropped.items())
    if disputed:
        notes.append(f"Hard links into a second class are left out: {len(disputed):,}. {disputed[0]}.")
    return [item for item in items if item.name not in dropped]
