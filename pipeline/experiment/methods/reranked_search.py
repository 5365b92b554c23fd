"""A trial's search with its re-ranker."""

from collections.abc import Callable
from functools import partial

import numpy as np

from pictier.pipeline.datasets.images import LostImage
from pictier.pipeline.experiment.trial import Trial
from pictier.pipeline.runtime.runner import Progress
from pictier.stages.arrays import Ids
from pictier.stages.index import SearchResult
from pictier.stages.index.embeddings import Embeddings
from pictier.stages.index.rerank import Lookups, reranked
from pictier.stages.protocols import Keypoints

Search = Callable[[Embeddings, int], SearchResult]


def reranked_search(
    trial: Trial,
    search: Search,
    stored: tuple[Embeddings, Ids],
    asked: tuple[Embeddings, Ids],
    progress: Progress,
) -> tuple[Embeddings, SearchResult]:
    """As `reranked`. The indexed images and the queries come with their rows among the trial's images."""
    (images, image_rows), (queries, query_rows), reranking = stored, asked, trial.reranking
    if not reranking:
        return queries, search(queries, trial.depth)

    def keypoints(rows: Ids, places: Ids) -> list[Keypoints | None]:
        some = trial.images.take(rows[places])
        found = reranking.keypoints(trial.runner, some.loading, some.sources)
        for name, own in zip(some.names, found, strict=True):
            if own is None:
                raise LostImage(f"{name} can no longer be read. Run again.")
        return found

    if trial.left_out is not None:
        search = partial(_without_own_group, search, trial.left_out[query_rows], trial.left_out[image_rows])
    lookups = Lookups(
        images.take, partial(keypoints, image_rows), partial(keypoints, query_rows), progress.advance
    )
    return reranked(reranking.part.instance, queries, trial.depth, search, lookups)


def _without_own_group(
    search: Search, of_queries: Ids, of_images: Ids, queries: Embeddings, k: int
) -> SearchResult:
    """With leave-one-out, no image that is left out may expand a query, or take a candidate's place."""
    found = search(queries, k + int(np.bincount(of_images)[of_queries].max()))
    is_out = (found.ids < 0) | (of_images[found.ids] == of_queries[:, None])
    order = np.argsort(is_out, axis=1, kind="stable")[:, :k]
    distances, ids = (
        np.take_along_axis(np.where(is_out, padding, each), order, axis=1)
        for each, padding in ((found.distances, np.inf), (found.ids, -1))
    )
    return found._replace(distances=distances, ids=ids)
