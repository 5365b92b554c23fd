"""Pretrained models: their vectors against each library's recipe, the fast path, and search by words."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image

from benchmarks.categories_sets import DOMAINS
from benchmarks.defaults import PHOTOS, built, label_of, shuffled
from benchmarks.harness import DATA, Row, best_seconds
from pictier.pipeline.config.overrides import Command
from pictier.pipeline.datasets import Item, list_images, make_split
from pictier.pipeline.datasets.item import Listing
from pictier.pipeline.model.level import Level
from pictier.pipeline.model.training import read_images, vectors_of
from pictier.pipeline.runtime.runner import Runner
from pictier.stages.arrays import Vectors, blocks
from pictier.stages.evaluate import classification_scores, clustering_scores, vote
from pictier.stages.extract import Loading
from pictier.stages.extract.pretrained.safe_loading import import_transformers
from pictier.stages.index import ExactIndex, GraphRule

DINOV2, SIGLIP = "facebook/dinov2-small", "google/siglip2-base-patch16-224"
_BATCH = 16
_SEEDS = range(5)


def _ours(descriptor: str, *overrides: str) -> Callable[[Sequence[Path]], Vectors]:
    """From files to vectors, as every command does it: with their hashing and checks, and with no cache."""
    level = Level.from_settings(Command([f"descriptor@object={descriptor}", *overrides]).settings(), "object")

    def describe(paths: Sequence[Path]) -> Vectors:
        runner = Runner(show_progress=False)
        images = read_images(Listing([Item(str(path), path) for path in paths], [], []), Loading(), runner)
        return vectors_of(level.describer, runner, images).vectors

    return describe


def _plain_loop(model: str, **preprocessing: Any) -> Callable[[Sequence[Path]], Vectors]:
    """As the model's own page does it. ViT's file has no pooler, so its page takes the class token."""
    transformers = import_transformers()
    import torch

    if model.startswith("timm/"):
        import timm

        network = timm.create_model(model.removeprefix("timm/"), pretrained=True, num_classes=0).eval()
        transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    else:
        network = transformers.AutoModel.from_pretrained(model)
        processor = transformers.AutoImageProcessor.from_pretrained(model, **preprocessing)

    def run(pictures: list[PIL.Image.Image]) -> Any:
        if model.startswith("timm/"):
            return network(torch.stack(list(map(transform, pictures))))
        inputs = processor(pictures, return_tensors="pt")
        if "/vit-" in model:
            return network(**inputs).last_hidden_state[:, 0]
        return (network.get_image_features if model == SIGLIP else network)(**inputs).pooler_output.flatten(1)

    @torch.inference_mode()
    def describe(paths: Sequence[Path]) -> Vectors:
        batches = (
            [PIL.Image.open(path).convert("RGB") for path in paths[part]]
            for part in blocks(len(paths), _BATCH)
        )
        return torch.nn.functional.normalize(torch.cat(list(map(run, batches)))).numpy()

    return describe


def recipes() -> Iterator[Row]:
    paths = [*shuffled(PHOTOS, 0)[:24], *list_images(DATA / "leaves")[:8]]
    for model in ("microsoft/resnet-50", "timm/resnet18.a1_in1k", "google/vit-base-patch16-224", SIGLIP):
        least = (
            (_ours("pretrained", f"object.model={model}")(paths) * _plain_loop(model)(paths))
            .sum(axis=1)
            .min()
        )
        yield Row(
            f"{model}, {len(paths)} photos",
            "Its library's recipe",
            f"least cosine {least:.5f}",
            "0.999",
            least >= 0.999,
        )


def model_speed() -> Iterator[Row]:
    """Each side's first turn loads its model, and so is never its best."""
    whole_image = {"size": {"height": 224, "width": 224}, "do_center_crop": False}
    for name, plain, count in [
        ("dinov2", _plain_loop(DINOV2, **whole_image), 96),
        ("siglip", _plain_loop(SIGLIP), 32),
    ]:
        paths = shuffled(PHOTOS, 0)[:count]
        calls = [partial(_ours(name, f"precision={precision}"), paths) for precision in ("float32", "int8")]
        theirs, *ours = best_seconds(partial(plain, paths), *calls, repeats=2)
        for precision, seconds in zip(("float32", "int8"), ours, strict=True):
            has_target = (name, precision) == ("dinov2", "int8")
            yield Row(
                f"{name} in {precision}, from {count} files",
                f"A plain transformers loop: {1000 * theirs / count:.0f} ms an image",
                f"{theirs / seconds:.1f}x: {1000 * seconds / count:.0f} ms",
                *(("4x", theirs / seconds >= 4) if has_target else ()),
            )


def _f_and_ari(x: Vectors, labels: Sequence[str]) -> list[float]:
    truth, scores = np.unique(labels, return_inverse=True)[1], []
    for seed in _SEEDS:
        train, _, test = make_split([Item(str(row), x[:0], label) for row, label in enumerate(labels)], seed)
        answers = vote(ExactIndex().add(x[train]).search(x[test])[1], truth[train])
        found = GraphRule(seed=seed).fit_predict(x[train])
        scores.append(
            [
                classification_scores(truth[test], answers)["classification_f"],
                clustering_scores(truth[train], found)["ari"],
            ]
        )
    return list(np.mean(scores, axis=0))


def int8_quality() -> Iterator[Row]:
    sets = {
        "birds": (PHOTOS / "birds", 1, None),
        "dogs": (PHOTOS / "dogs", 1, None),
        "five_domains": (PHOTOS, 0, 600),
    }
    for name, chosen in [("dinov2", sets), ("siglip", {"birds": (PHOTOS / "birds", 1, 600)})]:
        for title, (folder, depth, count) in chosen.items():
            paths = shuffled(folder, 0)[:count]
            exact, fast = (_ours(name, f"precision={precision}")(paths) for precision in ("float32", "int8"))
            (f, ari), (fast_f, fast_ari) = (
                _f_and_ari(x, [label_of(str(path), depth) for path in paths]) for x in (exact, fast)
            )
            yield Row(
                f"{name} in int8, {len(paths):,} of {title}",
                f"float32: F {f:.3f}, ARI {ari:.3f}",
                f"F {fast_f:.3f}, ARI {fast_ari:.3f}; mean cosine {(exact * fast).sum(axis=1).mean():.3f}",
                "at most 0.01 and 0.02 lower",
                f - fast_f <= 0.01 and ari - fast_ari <= 0.02,
            )


def words() -> Iterator[Row]:
    paths = shuffled(PHOTOS, 0)[:300]
    collection = built(paths, ["descriptor@category=siglip", "descriptor@object=siglip"])
    accuracy = np.mean(
        [each.label == label_of(each.query, 0) for each in collection.classify(paths, words=DOMAINS)]
    )
    precision = np.mean(
        [each.query == label_of(each.path, 0) for each in collection.search(k=10, text=DOMAINS)]
    )
    yield Row(
        "classify --words, by the domains' names, 300 photos",
        "",
        f"accuracy {accuracy:.3f}",
        "0.95",
        accuracy >= 0.95,
    )
    yield Row(
        "search --text, by those names", "", f"precision at 10: {precision:.3f}", "0.95", precision >= 0.95
    )


PARTS = {part.__name__: part for part in (recipes, model_speed, int8_quality, words)}
