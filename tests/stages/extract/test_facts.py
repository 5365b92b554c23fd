import numpy as np
import tifffile
from PIL import Image
from scenes import save, scene
from sklearn.datasets import load_digits

from pictier.stages.extract import FACTS, Loading, find_copies, inspect_image


def facts_of(sources):
    return np.stack([inspect_image(source) for source in sources])


def test_facts_do_not_depend_on_size_or_range(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", scene().astype(np.uint16) * 16)
    for path in (tmp_path / "a.tif", save(tmp_path / "a.jpg", scene(0, 500, 600))):
        facts = inspect_image(path)
        assert (facts.shape, facts.dtype) == ((FACTS,), np.float32)
        assert np.array_equal(facts, inspect_image(path, Loading(size=8, value_range=(0, 9))))


def test_copies_survive_encoding_resizing_and_rotation(tmp_path):
    originals = [scene(seed, 403, 601, detail=12) for seed in range(6)]
    tifffile.imwrite(tmp_path / "deep.tif", originals[3].astype(np.uint16) * 16)
    others = [
        scene(99),
        save(tmp_path / "lossy.jpg", originals[0], quality=50),
        np.asarray(Image.fromarray(originals[1]).resize((150, 101))),
        save(tmp_path / "turned.jpg", originals[2], 6),
        tmp_path / "deep.tif",
        originals[4][:, ::-1],
        np.asarray(Image.fromarray(originals[5]).convert("L")),
    ]
    assert find_copies(facts_of(originals), facts_of(others)).tolist() == [[0, 1], [1, 2], [2, 3], [3, 4]]


def test_each_digit_is_a_copy_of_itself_alone():
    facts = facts_of(np.rint(load_digits().images * 255 / 16).astype(np.uint8))
    order = np.random.default_rng(0).permutation(len(facts))
    assert find_copies(facts[order], facts).tolist() == [[row, other] for row, other in enumerate(order)]


def test_blank_images_and_empty_sets_have_no_copies():
    blank, pictured = facts_of([np.full((9, 9), 200, np.uint8)]), facts_of([scene()])
    for a, b in ((blank, blank), (pictured, pictured[:0]), (pictured[:0], pictured)):
        assert find_copies(a, b).shape == (0, 2)


def test_leaves_on_shared_backgrounds_are_not_copies(real_data):
    facts = facts_of(sorted((real_data / "leaves").glob("*.jpg")))
    assert find_copies(facts, facts).tolist() == [[row, row] for row in range(186)]
