"""The API as a notebook's user meets it: images in memory, DataFrames, dictionaries, thumbnails and plots."""

import base64
import io
import json
import pickle
import re
import shutil
from pathlib import Path

import imagecodecs
import numpy as np
import pandas as pd
import pytest
import yaml
from matplotlib.figure import Figure
from PIL import Image, ImageCms, ImageOps
from synthetic import draw

from pictier import Collection, PictierError, conf, run_experiment
from pictier.pipeline.config.overrides import Command
from pictier.pipeline.config.python_overrides import LIST_SETTINGS, override_list
from pictier.pipeline.datasets.images import Source
from pictier.pipeline.datasets.in_memory import paths_and_items
from pictier.stages.extract import Loading, load_image

GIST = {"descriptor@category": "gist", "descriptor@object": "gist"}
PIXELS = draw(1, 99, (48, 60))
ALPHA = np.tile(np.linspace(0, 255, 60).astype(np.uint8), (48, 1))


def turned():
    (exif := Image.Exif())[274] = 6
    return {"exif": exif}


def swapped_profile():
    """sRGB with its red and blue primaries exchanged."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return {"icc_profile": re.sub(b"[rb]XYZ", lambda tag: b"bXYZ" if tag[0] == b"rXYZ" else b"rXYZ", profile)}


# A file's name, its samples, and its metadata.
FILES = {
    "plain.jpg": (PIXELS, dict),
    "turned.jpg": (PIXELS, turned),
    "profile.png": (PIXELS, swapped_profile),
    "grey.png": (PIXELS[..., 0], dict),
    "alpha.png": (np.dstack([PIXELS, ALPHA]), dict),
    "grey-alpha.png": (np.dstack([PIXELS[..., 0], ALPHA]), dict),
    "deep.png": (PIXELS[..., 0].astype(np.uint16) * 16, dict),
    "deep-turned.png": (PIXELS[..., 0].astype(np.uint16) * 16, turned),
    "bilevel.png": (PIXELS[..., 0] > 128, dict),
    "lossless.webp": (PIXELS, lambda: {"lossless": True}),
}


def loaded(image, loading=Loading(), min_side=None):  # noqa: B008
    (item,) = paths_and_items(image, loading)
    return Source(item).load(loading, min_side)


def answers(rows):
    return [row[1:] for row in rows]


@pytest.fixture
def collection(of_photos):
    return of_photos()


@pytest.mark.parametrize("name", FILES)
def test_every_form_of_a_file_gives_its_answer(name, collection):
    samples, metadata = FILES[name]
    Image.fromarray(samples).save(name, **metadata())
    content = Path(name).read_bytes()
    (decoded := Image.open(name)).load()
    forms = [content, io.BytesIO(content), Image.open(io.BytesIO(content)), decoded, decoded.copy()]
    if name != "profile.png":  # an array has no metadata
        forms.append(np.asarray(ImageOps.exif_transpose(decoded)))
    found, predicted = collection.search(forms, 4), collection.classify(forms)
    expected = collection.search(name, 4)
    assert [row.path for row in found] == [row.path for row in expected] * len(forms)
    distances = [row.distance for row in expected] * len(forms)
    assert [row.distance for row in found] == pytest.approx(distances, rel=1e-4)
    assert answers(predicted) == answers(collection.classify(name)) * len(forms)
    assert [row.query for row in predicted] == [f"image {place}" for place in range(len(forms))]
    for form in forms[2:]:
        assert np.array_equal(loaded(form), load_image(Path(name)))


def test_a_pil_image_keeps_what_only_its_file_holds_until_it_is_edited():
    Image.fromarray(PIXELS).resize((1200, 960)).save("large.jpg")
    picture, reduced = Image.open("large.jpg"), load_image(Path("large.jpg"), min_side=64)
    assert len(reduced) < 960 and np.array_equal(loaded(picture, min_side=64), reduced)
    picture.paste((255, 0, 0), (0, 0, 9, 9))
    assert np.array_equal(loaded(picture, min_side=64), np.asarray(picture))

    deep, loading = PIXELS.astype(np.uint16) * 16, Loading(value_range=(0, 4080))
    Path("deep.png").write_bytes(imagecodecs.png_encode(deep))  # of which Pillow keeps only the high bytes
    for form in (Image.open("deep.png"), deep, deep.astype(np.float32)):
        assert np.array_equal(loaded(form, loading), PIXELS)
    Image.fromarray(PIXELS).save("other.tga")  # which only Pillow reads
    bands = np.dstack([ALPHA, ALPHA, PIXELS])
    for form, loading in [
        (Image.open("other.tga"), Loading()),
        (PIXELS / 255, Loading()),
        (bands, Loading(bands=(2, 3, 4))),
    ]:
        assert np.array_equal(loaded(form, loading), PIXELS)


def test_the_array_of_a_stored_jpeg_is_that_file(collection):
    Image.fromarray(PIXELS).resize((1500, 1200)).save("large.jpg")
    collection.add("large.jpg")
    pixels = np.array(Image.open("large.jpg"))
    for rerank in (None, "match"):
        expected = answers(collection.search("large.jpg", rerank=rerank))
        assert answers(collection.search(pixels, rerank=rerank)) == expected
    pixels[:40, :40] = 0
    assert collection.search(pixels)[0].distance > expected[0][2] == 0


def test_paths_and_images_mix_in_their_order_and_a_stack_is_a_list(collection):
    found = collection.classify(iter([draw(2, 50), "photos/dots/000.png", Image.fromarray(draw(0, 50))]))
    assert [(Path(row.query).name, row.label) for row in found] == [
        ("image 0", "waves"),
        ("000.png", "dots"),
        ("image 2", "bricks"),
    ]
    assert [row.label for row in collection.classify(np.stack([draw(2, 50), draw(1, 50)]))] == [
        "waves",
        "dots",
    ]


def test_what_is_no_image_is_told_what_is_expected(collection):
    Image.fromarray(PIXELS).save("closed.png")
    (closed := Image.open("closed.png").copy()).close()
    for wrong, complaint in [
        (PIXELS.transpose(2, 0, 1), r"\(H, W, 3\).*channels last, not \(3, 48, 60\)"),
        (np.dstack([PIXELS, PIXELS]), r"not \(48, 60, 6\)"),
        (PIXELS.ravel(), r"shape \(H, W\)"),
        (PIXELS[:0], r"shape \(H, W\)"),
        (PIXELS.astype(float), "floats from 0 to 1, not float64 from"),
        (PIXELS.astype(np.int64), "must be uint8"),
        ([PIXELS, 3], "image 1 .* a PIL image or a NumPy array, not int"),
        (PIXELS.tolist(), "not list"),
        (b"words", "not an image"),
        (closed, "closed"),
        ([], "No image was given"),
        (pd.DataFrame({"path": ["closed.png"]}), "one column of the DataFrame"),
    ]:
        with pytest.raises(PictierError, match=complaint):
            collection.search(wrong)
    with pytest.raises(PictierError, match="A path is needed here, not Image"):
        collection.add(Image.fromarray(PIXELS))


def test_a_dictionary_means_what_the_command_line_does():
    settings = {"index": {"k": np.array([1, 5]), "radii": (1.5, 2)}, "descriptor@object": ["gist", "bag"]}
    settings |= {"runs_dir": Path("a,b (1)"), "dataset.size": None, "dataset.edited_copies": True}
    line = "index.k=1,5 index.radii=[1.5,2] descriptor@object=gist,bag"
    line += " dataset.size=null dataset.edited_copies=true"
    given = [override_list(settings, can_sweep=True), [*override_list(line), "runs_dir='a,b (1)'"]]
    ours, theirs = (Command(overrides, multirun=True).job_overrides() for overrides in given)
    assert len(ours) == len(theirs) == 4
    last, expected = (
        Command(jobs[-1][:-1]).settings().model_dump(exclude={"user_set"}) for jobs in (ours, theirs)
    )
    assert last == expected and (last["index"]["k"], last["runs_dir"]) == (5, "a,b (1)")
    assert override_list({"index.radii": [[1], [2, 3]], "seed": "0,1"}, True) == [
        "index.radii=[1],[2,3]",
        "seed=0,1",
    ]
    with pytest.raises(PictierError, match="not Figure"):
        override_list({"classifier": Figure()})


def test_no_setting_that_holds_a_list_is_taken_for_a_sweep():
    def lists(section):
        for name, value in section.items():
            if isinstance(value, dict) and name != "tune":
                yield from lists(value)
            elif isinstance(value, list):
                yield name

    files = Path(conf.__file__).parent.rglob("*.yaml")
    found = {name for file in files for name in lists(yaml.safe_load(file.read_bytes()) or {})}
    assert {"methods"} <= found - {"defaults", "user_set"} <= set(LIST_SETTINGS)


@pytest.fixture
def frame(photos):
    paths = sorted(path.relative_to(Path.cwd()) for path in photos.rglob("*.png"))
    return pd.DataFrame({"path": paths, "label": [f"={path.parent.name}, 1" for path in paths]})


def test_a_collection_is_built_and_labelled_from_dataframes(frame):
    some = frame[::2].assign(label=lambda own: own.label.mask(own.index == 0)).set_index("path")
    table = Collection.build(some, "saved", GIST).table()
    assert table.path.tolist() == [str(path.absolute()) for path in some.index]
    assert table.label.tolist() == [None, *some.label[1:]]
    assert len(Collection.build(some, "saved", GIST)) == 18  # the same table, so it is not refused
    assert (
        Collection.build("photos", "other", GIST, labels=frame).table().label.tolist() == frame.label.tolist()
    )
    for wrong, complaint in [(frame[:0], "is empty"), (frame.assign(path=b"bytes"), "by their paths")]:
        with pytest.raises(PictierError, match=complaint):
            Collection.build(wrong, "third")


def test_an_experiment_on_a_dataframe_is_that_on_its_file_and_plots(
    frame, runs, pictier, monkeypatch, caplog
):
    monkeypatch.setattr("pictier.pipeline.report.sweep_report._report", lambda *_: None)
    monkeypatch.setattr("pictier.pipeline.runtime.console._is_command", False)  # as in a user's program
    settings = {"index.k": [1, 9], "index.radii": [0.3, 3], "evaluate.methods": ["two_level"]}
    results = run_experiment(settings, images=frame)
    assert results.dataset[0].startswith("photos-")
    assert [record.levelname for record in caplog.records if "partly chance" in record.message] == ["WARNING"]
    frame.to_csv("table.csv", index=False)
    assert run_experiment(settings, images="table.csv").key.tolist() == results.key.tolist()
    pictier("rerun", results.key[0])

    results = results.assign(
        classification_f=results.k / 10 + results.radius / 100, validation_f=-results.radius
    )
    by_radius, by_k = results.plot(score="classification_f", ax=Figure().subplots(1, 2))
    assert {line.get_label(): line.get_xydata().round(3).tolist() for line in by_radius.lines} == {
        "index.k=1": [[0.3, 0.103], [3, 0.13]],
        "index.k=9": [[0.3, 0.903], [3, 0.93]],
    }
    assert by_k.lines[0].get_ydata().round(3).tolist() == [
        0.103,
        0.903,
    ]  # at the radius that validation chose
    assert [label.get_text() for label in by_k.get_xticklabels()] == ["1", "9"]
    assert len(results[results.k == 1].plot(ax=Figure().subplots()).lines) == 1
    assert len(results.plot.scatter("k", "ari", ax=Figure().subplots()).collections) == 1
    with pytest.raises(PictierError, match="must be one of"):
        results.plot(score="f")


def pictures_in(shown):
    uris = re.findall(r'src="data:image/webp;base64,([^"]+)"', shown._repr_html_())
    return [np.asarray(Image.open(io.BytesIO(base64.b64decode(uri))).convert("RGB"), int) for uri in uris]


def test_results_are_lists_that_show_their_own_images(collection):
    matches = collection.search(query := PIXELS.copy(), k=3)
    query[:] = 0
    expected = [PIXELS, *(load_image(Path(match.path)) for match in matches)]
    for shown, pixels in zip(pictures_in(matches), expected, strict=True):
        assert np.abs(shown - pixels).mean() < 20
    assert len(pictures_in(matches[1:])) == 3
    assert matches == list(matches) == pickle.loads(pickle.dumps(matches))
    assert json.loads(json.dumps(matches)) == list(map(list, matches))
    pd.testing.assert_frame_equal(matches.to_frame(), pd.DataFrame(list(matches)), check_dtype=False)
    assert matches.to_frame().distance.dtype == float and list(matches[:0].to_frame()) == list(
        matches[0]._fields
    )
    Path(matches[0].path).unlink()
    assert len(pictures_in(matches)) == 3 and "no preview" in matches._repr_html_()


def test_every_view_escapes_names_and_is_bounded(collection):
    name = '"><script>alert(1)'
    Image.new("RGB", (48, 48)).save(blank := f"photos/dots/{name}.png")
    shutil.copy(blank, f"photos/dots/{name}2.png")
    collection.sync()
    collection.label(name, "photos/dots")
    collection.category.rename(0, name)
    views = [collection.search(blank), collection.classify(blank), collection.copies(), collection.check()]
    for view in [collection, *views, collection.groups(), collection.labels()]:
        html = view._repr_html_()
        assert "<script" not in html and "&#34;&gt;&lt;script&gt;" in html and pictures_in(view)
        assert len(view.to_frame()) == len(view)
    assert len(pictures_in(collection.pick(2))) == 2
    many = collection.search("photos", k=30)
    assert len(many) > 1000 and len(pictures_in(many)) <= 63 and "the first 60" in many._repr_html_()
