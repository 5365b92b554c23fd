"""What chose the defaults of patch_vlad and of the re-rankers: Recall@1 on five small sets."""

from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np

from benchmarks import place_sets
from benchmarks.harness import DATA, SCRATCH, Row
from pictier.stages.arrays import Array, Vectors, blocks, unit_length
from pictier.stages.codebook import KMeans, Projection, vlad
from pictier.stages.extract.pretrained.preprocessing import squeezed
from pictier.stages.extract.pretrained.safe_loading import import_transformers
from pictier.stages.index import LocalMatching, QueryExpansion
from pictier.stages.protocols import Keypoints

SETS = {
    "corridor": place_sets.corridor,
    "scenes": place_sets.scenes,
    "views": partial(place_sets.views, DATA / "background", 150),
    "cars": partial(place_sets.views, DATA / "five_domains" / "cars", 100),
    "birds": partial(place_sets.classes, DATA / "five_domains" / "birds", 210),
}
LAYERS = (6, 8, 10, 12)
_SEEDS = range(3)
_SAMPLED_TOKENS = 12_000
_GRID = (np.stack(np.meshgrid(np.arange(16), np.arange(16)), axis=-1).reshape(-1, 2) + 0.5) / 16


@cache
def _relevant(name: str) -> Array:
    return SETS[name]().relevant


def _tokens(name: str, layer: int) -> Array:
    """(queries + database, 257, 384) unit vectors. One pass through DINOv2-small gives all the layers."""
    if not (path := SCRATCH / f"tokens-{name}.npy").exists():
        import torch

        network = import_transformers().AutoModel.from_pretrained("facebook/dinov2-small")
        images, parts = (made := SETS[name]()).queries + made.database, []
        for part in blocks(len(images), 4):
            pixels = np.concatenate([squeezed(224, image)["pixel_values"] for image in images[part]])
            with torch.inference_mode():
                output = network(torch.from_numpy(pixels), output_hidden_states=True)
            states = [*output.hidden_states[:-1], output.last_hidden_state]
            parts.append(torch.stack([states[each] for each in LAYERS]).half().numpy())
        SCRATCH.mkdir(parents=True, exist_ok=True)
        np.save(path, np.concatenate(parts, axis=1))
    return unit_length(np.load(path, mmap_mode="r")[LAYERS.index(layer)].astype(np.float32))


@cache
def _vectors(name: str, seed: int, layer: int = 12, words: int = 32, pca: int | None = 512) -> Vectors:
    tokens, queries = _tokens(name, layer)[:, 1:], len(_relevant(name))
    sample = np.random.default_rng(seed).permutation(np.concatenate(tokens[queries:]))[:_SAMPLED_TOKENS]
    codebook = KMeans(words, seed).fit(sample)
    x = np.stack([vlad(own, codebook, word_l2=True) for own in tokens])
    return Projection(pca, seed=seed).fit(x[queries:]).transform(x) if pca else x


def _ranking(name: str, x: Vectors, expansion: QueryExpansion | None = None) -> Array:
    asked, stored = np.split(x, [len(_relevant(name))])
    if expansion:
        firsts = _ranking(name, x)[:, : expansion.candidates]
        asked = np.array([expansion.expand(*pair) for pair in zip(asked, stored[firsts], strict=True)])
    return np.argsort(-asked @ stored.T)


def _hits(name: str, ranking: Array) -> Array:
    hits = np.take_along_axis(_relevant(name), ranking, axis=1)
    return hits[hits.any(axis=1)]


def _recall(name: str, ranking: Array) -> float:
    return _hits(name, ranking)[:, 0].mean()


def _mean_average_precision(name: str, ranking: Array) -> float:
    hits = _hits(name, ranking)
    return np.mean(
        (hits * hits.cumsum(axis=1) / np.arange(1, hits.shape[1] + 1)).sum(axis=1) / hits.sum(axis=1)
    )


@cache
def _match_scores(name: str, layer: int) -> Array:
    """Of each query's first 20 results."""
    features = [Keypoints(_GRID, own) for own in _tokens(name, layer)[:, 1:]]
    firsts, score = _ranking(name, _vectors(name, 0))[:, :20] + len(_relevant(name)), LocalMatching().score
    return np.array([[score(features[query], features[n]) for n in own] for query, own in enumerate(firsts)])


def _matched(name: str, layer: int, candidates: int) -> float:
    ranking, order = (
        _ranking(name, _vectors(name, 0)),
        np.argsort(-_match_scores(name, layer)[:, :candidates]),
    )
    ranking[:, :candidates] = np.take_along_axis(ranking, order, axis=1)
    return _recall(name, ranking)


def _row(work: str, score: Callable[[str], float]) -> Row:
    scores = list(map(score, SETS))
    return Row(
        work, ", ".join(SETS), f"{', '.join(f'{each:.2f}' for each in scores)}; mean {np.mean(scores):.3f}"
    )


def patch_defaults() -> Iterator[Row]:
    def of_vlad(name: str, **settings: int | None) -> float:
        return float(np.mean([_recall(name, _ranking(name, _vectors(name, n, **settings))) for n in _SEEDS]))

    def expanded(name: str, expansion: QueryExpansion | None) -> float:
        return _mean_average_precision(name, _ranking(name, _vectors(name, 0), expansion))

    yield _row("The class token", lambda name: _recall(name, _ranking(name, _tokens(name, 12)[:, 0])))
    yield _row("patch_vlad", of_vlad)
    for setting, values in {"layer": LAYERS[:-1], "words": (16, 64), "pca": (None,)}.items():
        yield from (_row(f"{setting}={value}", partial(of_vlad, **{setting: value})) for value in values)
    yield _row("No re-ranking, codebook 0", lambda name: _recall(name, _ranking(name, _vectors(name, 0))))
    for layer, count in [(8, 5), (8, 10), (8, 20), (6, 10), (10, 10), (12, 10)]:
        yield _row(
            f"match, layer={layer} candidates={count}", partial(_matched, layer=layer, candidates=count)
        )
    yield _row("mAP, no re-ranking", partial(expanded, expansion=None))
    for count, alpha in [(1, 3), (3, 3), (10, 3), (3, 0), (3, 1)]:
        work = f"mAP, expand, candidates={count} alpha={alpha}"
        yield _row(work, partial(expanded, expansion=QueryExpansion(count, alpha)))


PARTS = {"patch_defaults": patch_defaults}
