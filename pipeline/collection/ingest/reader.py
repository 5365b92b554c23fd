"""Describes files in batches, through the workers and the cache, so that a command that broke off resumes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from pictier.pipeline.collection.descriptions import Descriptions
from pictier.pipeline.collection.ingest.one_pass import Job, Seen, Task, hash_files, read_files
from pictier.pipeline.datasets.images import pixel_ids, pixel_settings_of
from pictier.pipeline.model.levels import Levels
from pictier.pipeline.runtime.console import progress
from pictier.pipeline.runtime.files import fingerprint
from pictier.pipeline.runtime.row_cache import RowCache
from pictier.pipeline.runtime.runner import Runner
from pictier.stages.arrays import Array, Image
from pictier.stages.errors import PictierError
from pictier.stages.explore.previews import PREVIEW
from pictier.stages.extract import Loading, fit_value_range, has_deep_values
from pictier.stages.extract.flatness import colour_layouts
from pictier.stages.extract.steps import run_chain
from pictier.stages.index.featureless import Featureless

_DIGEST_LENGTH = 32


class Stamped(NamedTuple):
    path: str
    stamp: int | None


def hashed(runner: Runner, paths: Sequence[str]) -> list[Seen]:
    return list(chain.from_iterable(runner.gather(None, hash_files, paths)))


class Reader:
    """With `fits_range`, the first deep images to arrive fix the range of all later ones.

    With `hold`, the model has yet to learn. A level that needs to is given no vectors, but pixels, which
    pass through `hold` as they come.
    """

    def __init__(
        self,
        model: Levels,
        loading: Loading,
        runner: Runner,
        fits_range: bool = True,
        hold: Callable[[Image], Image] | None = None,
    ) -> None:
        self.model, self.loading, self.runner = model, loading, runner
        self._fits_range, self._hold = fits_range, hold
        self._row_caches: dict[str, RowCache] = {}
        self._advance: Callable[[int, bool], None] = lambda *_: None
        self.blanks: list[list[str]] = [[] for _ in model.levels]  # the featureless files so far

    @contextmanager
    def showing_progress(self, total: int) -> Iterator[None]:
        """The bar appears once there is work to do."""
        names = " and ".join(
            self.model.levels[t.level].describer.name for t in self._tasks if not t.keeps_pixels
        )
        label, cached = f"Extracting {names}" if names else "Reading", 0
        bars: list[Callable[[int], None]] = []

        def advance(count: int, is_work: bool) -> None:
            nonlocal cached
            if is_work and not bars and self.runner.show_progress:
                bars.append(
                    shown.enter_context(
                        progress(label + f" ({cached:,} cached)" * bool(cached), total - cached)
                    )
                )
            cached += count
            for bar in bars:
                bar(count)

        with ExitStack() as shown:
            self._advance = advance
            yield
        self._advance = lambda *_: None

    def pass_over(self, count: int) -> None:
        self._advance(count, False)

    def read(self, files: Sequence[Stamped]) -> list[Seen]:
        found = self._cached(files)
        awaits_range = self._fits_range and self.loading.value_range is None
        self.pass_over(len(files) - len(waiting := self._incomplete(found)))
        self._work_on(waiting, files, found, awaits_range)
        facts = [seen.facts for seen in found if seen.facts is not None and not seen.reason]
        if awaits_range and facts and has_deep_values(np.stack(facts)).any():
            self.loading = replace(self.loading, value_range=fit_value_range(np.stack(facts)))
            self._fill_vectors(found)
            self._work_on(self._incomplete(found), files, found, False)
        return found

    def having_learned(self, sample: Sequence[Seen]) -> "Reader":
        """A reader for the model as it now is. `sample` holds the vectors that learning made on the way."""
        reader = Reader(self.model, self.loading, self.runner, self._fits_range)
        reader._row_caches = self._row_caches
        for task in self._tasks:
            reader._keep_vectors(task.level, sample if task.keeps_pixels else [])
        return reader

    def _keep_vectors(self, level: int, found: Sequence[Seen]) -> None:
        if self.runner.cache and (found := [seen for seen in found if level in seen.vectors]):
            vectors = (seen.vectors[level].astype("<f4").tobytes() for seen in found)
            self._vector_caches[level].put(dict(zip(self._ids(found), vectors, strict=True)))

    def descriptions(self, paths: Sequence[str], found: Sequence[Seen]) -> Descriptions:
        """Of files that were read."""
        facts, xs, masks = facts_of(found), [], []
        for place, level in enumerate(self.model.levels):
            x = np.stack([seen.vectors[place] for seen in found])
            if len(wrong := np.flatnonzero(~np.isfinite(x).all(axis=1))):
                raise PictierError(
                    f"{level.describer.name} gave non-finite values for {paths[int(wrong[0])]}."
                )
            masks.append(level.describer.finds_nothing(x, facts))
            self.blanks[place] += [paths[row] for row in np.flatnonzero(masks[-1]).tolist()]
            xs.append(level.reduce(x))
        mask = masks[0] | masks[-1]
        return Descriptions((xs[0], xs[-1]), Featureless.where(mask, colour_layouts(facts[mask])))

    def tell_of_blanks(self) -> None:
        for level, paths in zip(self.model.levels, self.blanks, strict=True):
            level.describer.tell_of_blanks(self.runner, paths)

    @cached_property
    def _tasks(self) -> list[Task]:
        tasks = []
        for place, (level, side) in enumerate(zip(self.model.levels, self.model.sides, strict=True)):
            steps = level.describer.steps
            if self._hold and steps.fits:
                tasks.append(Task(place, side, partial(_each, steps.shrink), keeps_pixels=True))
            else:
                tasks.append(Task(place, side, partial(run_chain, steps.chain)))
        return tasks

    @cached_property
    def _file_cache(self) -> RowCache:
        """A file's hash, preview and facts, by its path and stamp."""
        return self._row_cache(["files and previews", pixel_settings_of(self.loading), self.model.sides])

    @cached_property
    def _vector_caches(self) -> dict[int, RowCache]:
        levels, settings = self.model.levels, pixel_settings_of(self.loading)
        return {
            task.level: self._row_cache([levels[task.level].describer.identity(), settings, task.side])
            for task in self._tasks
            if not task.keeps_pixels
        }

    def _row_cache(self, inputs: object) -> RowCache:
        assert self.runner.cache
        return self._row_caches.setdefault(fingerprint(inputs), RowCache(self.runner.cache, inputs))

    def _cached(self, files: Sequence[Stamped]) -> list[Seen]:
        if not self.runner.cache:
            return [Seen() for _ in files]
        found = [
            _unpacked(row) if row else Seen() for row in self._file_cache.get(list(map(_file_id, files)))
        ]
        self._fill_vectors(found)
        return found

    def _fill_vectors(self, found: Sequence[Seen]) -> None:
        if self.runner.cache and (known := [seen for seen in found if seen.facts is not None]):
            ids = self._ids(known)
            for level, cache in self._vector_caches.items():
                for seen, row in zip(known, cache.get(ids), strict=True):
                    seen.vectors |= {level: np.frombuffer(row, "<f4")} if row else {}

    def _incomplete(self, found: Sequence[Seen]) -> list[int]:
        wanted = len(self._tasks)
        return [
            row for row, s in enumerate(found) if not s.reason and len(s.vectors) + len(s.pixels) < wanted
        ]

    def _work_on(
        self, rows: list[int], files: Sequence[Stamped], found: list[Seen], awaits_range: bool
    ) -> None:
        if not rows:
            return
        self._advance(0, True)
        tasks = [task for task in self._tasks if any(task.level not in found[row].vectors for row in rows)]
        describers = [self.model.levels[task.level].describer for task in tasks if not task.keeps_pixels]
        job = Job(self.loading, tasks, awaits_range, any(each.traits.uses_all_cores for each in describers))
        paths = [files[row].path for row in rows]
        for part, shard in self.runner.spread(None, partial(read_files, job), paths, job.uses_all_cores):
            for row, seen in zip(rows[part], shard, strict=True):
                if found[row].digest not in (None, seen.digest) and not seen.reason:
                    raise PictierError(f"{files[row].path} changed while it was being read. Run again.")
                if self._hold:
                    seen.pixels = {level: self._hold(image) for level, image in seen.pixels.items()}
                found[row] = replace(seen, vectors=found[row].vectors | seen.vectors)
            self._keep_shard([files[row] for row in rows[part]], shard)
            self._advance(len(shard), True)

    def _keep_shard(self, files: Sequence[Stamped], shard: Sequence[Seen]) -> None:
        """The cause of a failure may pass, so it is not cached."""
        if not self.runner.cache:
            return
        for level in self._vector_caches:
            self._keep_vectors(level, shard)
        self._file_cache.put(
            {
                _file_id(file): seen.digest.encode() + seen.preview + seen.facts.astype("<f4").tobytes()
                for file, seen in zip(files, shard, strict=True)
                if file.stamp is not None and seen.digest and seen.facts is not None and not seen.reason
            }
        )

    def _ids(self, found: Sequence[Seen]) -> list[str]:
        return pixel_ids((str(seen.digest) for seen in found), facts_of(found), self.loading)


def facts_of(found: Sequence[Seen]) -> Array:
    return np.array([seen.facts for seen in found], np.float32)


def _unpacked(row: bytes) -> Seen:
    end = _DIGEST_LENGTH + PREVIEW.itemsize
    return Seen(
        row[:_DIGEST_LENGTH].decode(), preview=row[_DIGEST_LENGTH:end], facts=np.frombuffer(row[end:], "<f4")
    )


def _file_id(file: Stamped) -> str:
    return f"{file.stamp} {file.path}"


def _each(change: Callable[[Image], Image], images: Sequence[Image]) -> list[Image]:
    return list(map(change, images))
