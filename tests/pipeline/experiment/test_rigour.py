"""What a reviewer would ask of the experiments."""

import shutil

import numpy as np
import pytest
import tifffile
from PIL import Image
from running import QUICK, only
from synthetic import draw, write_folder

from pictier.pipeline.datasets import Digits
from pictier.pipeline.experiment.result_table import prepared
from pictier.pipeline.experiment.results import read_results
from pictier.pipeline.experiment.selection import chosen_row


def write_digits(root, count, save):
    for item in Digits().items()[:count]:
        (root / item.label).mkdir(parents=True, exist_ok=True)
        save(root / item.label / item.name.replace("/", "_"), item.source)


def save_png(path, pixels):
    Image.fromarray(pixels).save(f"{path}.png")


def test_test_labels_and_test_images_change_no_choice_and_no_fitted_model(new_runs, no_report, tmp_path):
    write_digits(tmp_path / "digits", 150, save_png)
    paths = sorted((tmp_path / "digits").rglob("*.png"))
    in_test = np.arange(len(paths)) % 3 == 0
    labels = np.array([path.parent.name for path in paths])
    shuffled = np.where(in_test, np.random.default_rng(0).permutation(labels), labels)

    outcomes = []
    for name, given in [("true", labels), ("shuffled", shuffled), ("replaced", labels)]:
        if name == "replaced":
            Image.fromarray(draw(0, 0)).save(paths[0])
        lines = [
            f"{p},{label},{'test' if t else 'train'}"
            for p, label, t in zip(paths, given, in_test, strict=True)
        ]
        (tmp_path / "list.csv").write_text("\n".join(["path,label,split", *lines]))
        runs = new_runs(name)
        grid = ["descriptor@object=bag", "object.words=30", "lsa.k=3,8", "lsa.n=12", "index.radii=[2,4,6]"]
        runs.run("-m", "--images", "list.csv", *grid, "evaluate.methods=[two_level]")
        frame = read_results(runs.folder)
        models = {
            path.parent.name: {
                name: value.tobytes() for name, value in np.load(path).items() if name != "seconds"
            }
            for stage in ("codebook", "semantic_map")
            for path in (runs.folder / "cache" / stage).rglob("*.npz")
        }
        outcomes.append((chosen_row(prepared(frame))["name"], frame["validation_f"].tolist(), models, frame))

    true, *others = outcomes
    assert len(true[2]) == 7 and len(set(true[1])) > 2
    assert all(other[:3] == true[:3] for other in others)
    assert others[0][3]["classification_f"].max() < true[3]["classification_f"].max() - 0.3


def test_repeats_line_up_by_quantile_and_pair_with_flat_search(runs, pictier, no_report):
    runs.run("dataset.subset=200", "repeats=3", "evaluate.methods=[two_level,flat]")
    rows = runs.results()
    own = [row for row in rows if row["radius_quantile"] == "0.9"]
    assert len({row["setting"] for row in own}) == 1
    assert len({row["split"] for row in own}) == len({row["radius"] for row in own}) == 3
    assert {int(row["n_train"]) + int(row["n_test"]) for row in own} == {200}
    gains = [
        float(r["classification_f"]) - float(only(rows, key=r["flat_key"])["classification_f"]) for r in own
    ]
    summary = pictier("results", "--runs-dir", runs.folder, "--summary", "--format", "csv").rows
    line = only(summary, name="GG q=0.9")
    assert line["count"] == "3"
    assert float(line["difference"]) == pytest.approx(np.mean(gains), abs=1e-4)


def test_folds_test_each_image_once_and_keep_groups_whole(runs, no_report, photos):
    paths = sorted(photos.rglob("*.png"))
    lines = [f"{path},{path.parent.name},{number // 2}" for number, path in enumerate(paths)]
    (photos / "list.csv").write_text("\n".join(["path,label,group", *lines]))
    runs.run("--images", photos / "list.csv", "split.folds=3", *QUICK)
    tested = []
    for run in runs.logged("stage", stage="split"):
        split = runs.table(run.info.run_id, "split.csv")
        assert len({(row["group"], row["split"]) for row in split}) == len(paths) // 2
        tested += [row["path"] for row in split if row["split"] == "test"]
    assert sorted(tested) == [str(path.relative_to(photos)) for path in paths]


def test_leave_one_out_never_finds_the_query_itself(runs, no_report, tmp_path):
    write_folder(tmp_path / "pairs", {"a": 2, "b": 2, "alone": 1})
    runs.run("--images", "pairs", "dataset.leave_one_out=true", *QUICK[1:], "index.radii=[99]", "index.k=1")
    for row in runs.results():
        predictions = runs.table(row["run_id"], "predictions.csv")
        assert [line["label"] == line["predicted"] for line in predictions] == [
            line["label"] != "alone" for line in predictions
        ]


def test_copies_across_the_split_are_reported(runs, no_report, tmp_path):
    write_folder(tmp_path / "set" / "train", ["a", "b"], per_class=5)
    (tmp_path / "set" / "test" / "a").mkdir(parents=True)
    shutil.copy(tmp_path / "set/train/a/001.png", tmp_path / "set/test/a/again.png")
    assert "copies of 1 test image" in runs.run("--images", "set", *QUICK).err
    copies = runs.table(runs.logged("stage", stage="split")[0].info.run_id, "copies.csv")
    assert copies == [{"train": "train/a/001.png", "test": "test/a/again.png"}]


@pytest.mark.parametrize("leaks", [True, False])
def test_sizes_that_give_the_labels_away_are_warned_of(runs, no_report, tmp_path, leaks):
    for kind in range(2):
        (tmp_path / "set" / str(kind)).mkdir(parents=True)
        for seed in range(40):
            size = (40 + seed % 2, 40 + 20 * kind * leaks)
            Image.fromarray(draw(kind, seed, size)).save(tmp_path / "set" / str(kind) / f"{seed}.png")
    said = runs.run("--images", "set", "evaluate.methods=[flat]").err
    assert ("gives its labels away" in said) == leaks
    assert (only(runs.results(), category="image_size")["classification_f"] == "1.0") == leaks


def test_12_bit_tiffs_score_as_their_8_bit_twins(runs, no_report, tmp_path):
    def save_tiff(path, pixels):
        tifffile.imwrite(f"{path}.tif", np.round(pixels / 255 * 4095).astype(np.uint16))

    for name, save in [("png", save_png), ("tiff", save_tiff)]:
        write_digits(tmp_path / name, 300, save)
        runs.run("--images", name, "evaluate.methods=[flat]")
    png, tiff = (float(row["classification_f"]) for row in runs.results())
    assert png > 0.8
    assert tiff == pytest.approx(png, abs=0.01)


def test_a_vocabulary_folder_never_brings_test_images_in(runs, no_report, photos):
    runs.run(
        "--images", photos, f"vocabulary.root={photos}", "descriptor@object=bag", "object.words=9", *QUICK
    )
    split = runs.table(runs.logged("stage", stage="split")[0].info.run_id, "split.csv")
    learned = runs.table(runs.logged("stage", stage="codebook")[0].info.run_id, "images.csv")
    assert {row["path"] for row in learned} == {row["path"] for row in split if row["split"] != "test"}


def test_nor_does_it_when_vectors_are_saved(pictier, photos):
    bag = ["descriptor@category=bag", "category.words=9", f"vocabulary.root={photos}"]
    assert "left out of the vocabulary" in pictier("vectors", "out.npz", "--images", photos, *bag).err
