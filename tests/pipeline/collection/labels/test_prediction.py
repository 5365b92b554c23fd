"""Which images serve as examples of their label, and which get a suggested one."""

import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from synthetic import draw, write_folder

from pictier.pipeline import Collection
from pictier.pipeline.collection.labels.prediction import LabelPredictor
from pictier.pipeline.collection.transactions import Storage
from pictier.stages.index import Discriminant


@pytest.fixture
def unlabelled(of_photos):
    return of_photos(["dataset.label_depth=0"])


def suggestions(collection):
    return {Path(row.path): row.label for row in collection.labels() if row.source == "suggested"}


def test_a_discarded_image_neither_teaches_nor_is_offered_a_label(unlabelled, photos, pictier):
    junk, unwanted = sorted(photos.glob("waves/*"))[:3], photos / "dots/005.png"
    unlabelled.label("dots", photos / "dots/000.png")
    unlabelled.label("junk", junk)
    assert suggestions(unlabelled)[photos / "waves/005.png"] == "junk"

    unlabelled.review("discard", [*junk, unwanted])
    offered = suggestions(unlabelled)
    assert set(offered.values()) == {"dots"} and len(offered) == 36 - 5
    assert unlabelled.classify(junk[0])[0].label == "dots"
    pictier("label", "saved", "--suggested", 0)
    rows = {Path(row.path): row[1:] for row in unlabelled.labels()}
    assert (rows[unwanted], rows[junk[0]]) == ((None, None, None), ("junk", "user", None))


def test_a_picture_teaches_while_any_of_its_files_is_kept(unlabelled, photos):
    original = photos / "waves/000.png"
    unlabelled.add(twin := shutil.copy(original, photos / "twin.png"))
    unlabelled.label("waves", original)
    unlabelled.review("discard", original)
    assert set(suggestions(unlabelled).values()) == {"waves"}
    unlabelled.review("discard", twin)
    assert not suggestions(unlabelled)


def test_identical_files_change_no_confidence(unlabelled, photos):
    given = [folder / f"00{number}.png" for folder in photos.iterdir() for number in range(2)]
    unlabelled.label_each({str(path): path.parent.name for path in given})
    before = {row.path: row.confidence for row in unlabelled.labels() if row.confidence is not None}
    unlabelled.add(
        [shutil.copy(path, path.with_stem(f"{path.stem}-{n}")) for path in given for n in range(4)]
    )
    assert {row.path: row.confidence for row in unlabelled.labels() if row.confidence is not None} == before


@pytest.mark.parametrize(
    ("candidates", "expected"),
    [
        (["bricks", "dots"], "dots"),
        (["bricks"], "bricks"),
        (["dots", "misfiled"], "dots"),
        (["bricks", "misfiled"], None),
        (["misfiled"], None),
    ],
)
def test_it_chooses_among_candidates_without_the_pictures_own_label(default, photos, candidates, expected):
    default.label("misfiled", photos / "dots/000.png")

    def choose(snapshot):
        picture = snapshot.catalogue.pictures.find("label", "misfiled")
        predictor = LabelPredictor(snapshot, without=[picture.id])
        return predictor.classes, predictor.choose(
            snapshot.vectors.embeddings(np.array([picture.slot]))[1], [candidates]
        )

    assert Storage(default.path).read(choose) == (["bricks", "dots", "waves"], [expected])


def test_a_fully_labelled_collection_doubts_a_kind_that_it_lacks(tmp_path):
    write_folder(tmp_path / "two", ["bricks", "dots"], per_class=20)
    for kind, seed in product(range(4), range(100, 105)):
        Image.fromarray(draw(kind, seed)).save(tmp_path / f"{kind} {seed}.png")
    found = Collection.build("two", "saved").classify(sorted(tmp_path.glob("*.png")))
    confidences = np.reshape([row.confidence for row in found], (2, -1))
    assert confidences[1].max() < 0.7 and np.median(confidences[0]) > 0.9


def test_a_collection_keeps_its_fitted_classifier_until_a_label_changes(unlabelled, photos, monkeypatch):
    fits, fit = [], Discriminant.fit
    monkeypatch.setattr(Discriminant, "fit", lambda self, examples: fits.append(1) or fit(self, examples))
    for kind in ("dots", "waves"):
        unlabelled.label(kind, sorted(photos.glob(f"{kind}/*"))[:6])
    first = unlabelled.classify(photos)
    unlabelled.category.rename(0, "named")
    assert Collection("saved").classify(photos) == first and suggestions(unlabelled) and len(fits) == 1

    kept = Path("saved/classifier.fit")
    kept.write_bytes(kept.read_bytes()[:-40] + bytes(40))
    assert unlabelled.classify(photos) == first and len(fits) == 2
    unlabelled.label("bricks", photos / "bricks/000.png")
    assert unlabelled.classify(photos / "bricks/001.png")[0].label == "bricks" and len(fits) == 3
