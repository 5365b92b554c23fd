"""Whether COLMAP registers as many images from the pairs of `pictier pairs` as from all pairs."""

import shutil
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path

from benchmarks.harness import DATA, SCRATCH, Row
from pictier.pipeline import Collection

_NEIGHBOURS = 5
_MOST_FEATURES = 4096  # of an image; half of COLMAP's default, as matching takes time by their square


def _all_matches(scene: Path) -> Path:
    """COLMAP's database with every pair matched. It is kept, since that takes minutes."""
    import pycolmap

    database = SCRATCH / "pairs" / f"{scene.name}.db"
    if not database.exists():
        database.parent.mkdir(parents=True, exist_ok=True)
        (unfinished := database.with_suffix(".part")).unlink(missing_ok=True)
        options = {"num_threads": 1, "sift": {"max_num_features": _MOST_FEATURES}}
        pycolmap.extract_features(unfinished, scene, camera_mode="SINGLE", extraction_options=options)
        pycolmap.match_exhaustive(unfinished, matching_options={"num_threads": 1})
        unfinished.rename(database)
    return database


def _registered(scene: Path, pairs: set[frozenset[str]]) -> int:
    """The images of the largest model that COLMAP builds from the matches of these pairs alone."""
    import pycolmap

    shutil.rmtree(work := SCRATCH / "pairs" / "model", ignore_errors=True)
    work.mkdir(parents=True)
    with pycolmap.Database.open(path := shutil.copy(_all_matches(scene), work)) as database:
        for a, b in combinations(database.read_all_images(), 2):
            if {a.name, b.name} not in pairs:
                database.delete_two_view_geometry(a.image_id, b.image_id)
    options = {"num_threads": 1, "random_seed": 0, "extract_colors": False}
    models = pycolmap.incremental_mapping(path, scene, work, options)
    return max((model.num_reg_images() for model in models.values()), default=0)


def reconstruction(scenes: Path = DATA / "scenes") -> Iterator[Row]:
    used = possible = 0
    for scene in sorted(scenes.iterdir()):
        shutil.rmtree(folder := SCRATCH / "pairs" / "collection", ignore_errors=True)
        chosen = set(map(frozenset, Collection.build(scene, folder).pairs(_NEIGHBOURS)))
        every = set(map(frozenset, combinations((path.name for path in scene.iterdir()), 2)))
        ours, exhaustive = _registered(scene, chosen), _registered(scene, every)
        yield Row(
            f"Images registered in {scene.name}",
            f"{exhaustive} from all {len(every)} pairs",
            f"{ours} from {len(chosen)} pairs",
            "as many",
            ours >= exhaustive,
        )
        used, possible = used + len(chosen), possible + len(every)
    yield Row("Pairs in all", f"{possible}", f"{used}", "a third at most", 3 * used <= possible)


PARTS = {"reconstruction": reconstruction}
