"""experiment=retrieval, against rankings and scores that are worked out apart from it."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from browser import visit
from PIL import Image
from PIL.ExifTags import GPS, IFD
from retrieval_protocols import haversine_metres, scores_of
from running import only

from pictier.pipeline.datasets import Folder

FRAMES = 30
QUERIES = [f"query/{n:02}.png" for n in range(FRAMES)]
DATABASE = [f"ref/{n:02}.png" for n in range(FRAMES)]
RANKS = (1, 3, 40)
RETRIEVAL = [
    "experiment=retrieval",
    "descriptor@object=precomputed",
    "category.path=vectors.npz",
    "object.path=vectors.npz",
    f"evaluate.hit_rates=[{','.join(map(str, RANKS))}]",
]


def frame(name):
    return int(Path(name).stem)


def write_table(name, header, rows):
    Path(name).write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]), encoding="utf-8")
    return name


def write_images(names):
    """Noise, with vectors that roughly follow the frame's number."""
    random = np.random.default_rng(0)
    for name in names:
        (path := Path("walk", name)).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 256, (32, 32, 3), np.uint8)).save(path)
    x = np.array([[frame(name), 0, 0] for name in names]) + random.normal(0, 3.5, (len(names), 3))
    np.savez("vectors.npz", paths=names, vectors=x.astype(np.float32))
    return dict(zip(names, x, strict=True))


@pytest.fixture
def vectors():
    found = write_images(QUERIES + DATABASE)
    write_table("walk/frames.csv", "path,x", ((name, frame(name)) for name in found))
    return found


def by_distance(vectors, query, database):
    return sorted(database, key=lambda name: np.linalg.norm(vectors[name] - vectors[query]))


def expected(vectors, queries, database, is_relevant, is_junk=lambda query, name: query == name):
    graded = []
    for query in queries:
        junk = {name for name in database if is_junk(query, name)}
        relevant = {name for name in database if is_relevant(query, name)} - junk
        graded.append((by_distance(vectors, query, database), relevant, junk))
    return pytest.approx(scores_of(graded, RANKS))


def flat_row(runs):
    return only(runs.results(), name="flat precomputed")


def scores(row):
    return {name: float(row[name]) for name in ("map", *(f"hit_rate_at_{n}" for n in RANKS))}


def is_near(query, name):
    return abs(frame(query) - frame(name)) <= 2


@pytest.mark.parametrize("table", ["frames.csv", "metadata.csv"])
def test_frames_in_two_folders_need_no_labels(runs, vectors, table, no_report):
    Path("walk/frames.csv").rename(f"walk/{table}")
    runs.run(*RETRIEVAL, "evaluate.within=2", "--images", "walk" if "meta" in table else f"walk/{table}")
    row = flat_row(runs)
    assert scores(row) == expected(vectors, QUERIES, DATABASE, is_near)
    assert (row["task"], row["protocol"]) == ("retrieval", "retrieval within 2, own split")
    assert (row["n_queries"], row["n_without_relevant"], row["classification_f"]) == ("30", "0", "")
    assert json.loads(row["hit_curve"])[2] == pytest.approx(float(row["hit_rate_at_3"]), abs=1e-4)


def test_a_probed_search_is_scored_on_the_categories_that_it_looks_in(runs, vectors, no_report, pictier):
    probed = ["index.rule=radius", "index.radii=[4]", "index.search=probed", "evaluate.depth=2", "index.k=1"]
    runs.run(*RETRIEVAL, *probed, "evaluate.hit_rates=[1]", "evaluate.within=2", "--images=walk/frames.csv")
    row = only(runs.results(), method="two_level")
    (stage,) = runs.logged("stage", stage="index")
    categories = {line["path"]: line["r=4"] for line in runs.table(stage.info.run_id, "categories.csv")}
    graded = []
    for query in QUERIES:
        ranking = by_distance(vectors, query, DATABASE)
        searched = [name for name in ranking if categories[name] == categories[ranking[0]]]
        graded.append((searched, {name for name in DATABASE if is_near(query, name)}, ()))
    assert 1 < int(row["categories"]) < FRAMES
    assert float(row["map"]) == pytest.approx(scores_of(graded, ())["map"])
    pictier("rerun", row["key"], "--runs-dir", runs.folder)


def test_a_list_gives_junk_and_leaves_out_queries_with_nothing_relevant(runs, vectors, no_report):
    asked = QUERIES[:25]
    pairs = [(q, name, int(frame(q) == frame(name))) for q in asked for name in DATABASE if is_near(q, name)]
    # Bare ids do, although both folders have each of them.
    write_table("pairs.csv", "query,path,junk", ((frame(q), name, junk) for q, name, junk in pairs))
    told = runs.run(*RETRIEVAL, "dataset.relevant=pairs.csv", "--images=walk").err
    row = flat_row(runs)
    assert scores(row) == expected(vectors, asked, DATABASE, is_near, lambda q, name: frame(q) == frame(name))
    assert (row["n_queries"], row["n_without_relevant"]) == ("25", "5")
    assert "Of 30 queries, 5 have no relevant image ('query/25.png'" in told
    assert [line["relevant"] for line in runs.table(row["run_id"], "queries.csv")][-6:] == ["4", *"00000"]


@pytest.mark.parametrize("step", [2, 1], ids=["held out", "relevant to each other"])
def test_a_list_alone_names_the_queries(runs, no_report, step):
    names = [f"{n:02}.png" for n in range(FRAMES)]
    vectors, asked = write_images(names), names[:20:step]
    shutil.copy("walk/00.png", "walk/01.png")  # the list says that this copy is relevant
    write_table("pairs.csv", "query,path", ((q, names[frame(q) + 1]) for q in asked))
    runs.run(*RETRIEVAL, "dataset.relevant=pairs.csv", "--images=walk")
    database = [name for name in names if step == 1 or name not in asked]
    assert scores(flat_row(runs)) == expected(vectors, asked, database, lambda q, n: frame(n) == frame(q) + 1)


def test_copies_neither_move_nor_drop_the_queries(runs, vectors, no_report):
    shutil.copy("walk/ref/03.png", "walk/query/03.png")
    shutil.copy("walk/query/05.png", "walk/query/06.png")
    Path("walk/query/09.png").unlink()
    Path("walk/query/09.png").hardlink_to("walk/ref/09.png")
    Path("walk/frames.csv").rename("walk/metadata.csv")
    runs.run(*RETRIEVAL, "evaluate.within=2", "--images=walk")
    row = flat_row(runs)
    ranking = np.load(io.BytesIO(runs.store().read_artifact(row["run_id"], "ranking.npz")))
    assert (list(ranking["queries"]), sorted(ranking["images"])) == (QUERIES, DATABASE)
    assert scores(row) == expected(vectors, QUERIES, DATABASE, is_near)
    assert row["n_test_with_copy"] == "2" and row["map_without_copies"] not in ("", row["map"])


def test_photos_with_gps_each_query_the_others(runs, no_report):
    vectors = write_images([f"{n:02}.jpg" for n in range(FRAMES)])
    # Across the equator and the prime meridian, about 16 m a step.
    places = {name: ((frame(name) - 14.5) / 1e4,) * 2 for name in list(vectors)[1:]}
    for name, (north, east) in places.items():
        exif = Image.Exif()
        exif[IFD.GPSInfo] = {
            GPS.GPSLatitudeRef: "NS"[north < 0],
            GPS.GPSLatitude: (0, 0, abs(north) * 3600),
            GPS.GPSLongitudeRef: "EW"[east < 0],
            GPS.GPSLongitude: (0, 0, abs(east) * 3600),
        }
        Image.open(f"walk/{name}").copy().save(f"walk/{name}", exif=exif)
    told = runs.run(*RETRIEVAL, "evaluate.within=25", "--images=walk").err
    row = flat_row(runs)
    assert scores(row) == expected(
        vectors, places, places, lambda *two: haversine_metres(*map(places.get, two)) < 25
    )
    assert row["protocol"] == "retrieval within 25 m, leave-one-out"
    assert "1 image has no position ('00.jpg')" in told


def test_classes_are_the_relevance_by_default(runs, no_report):
    names = [f"{side}/{'abc'[n // 10]}/{n:02}.png" for side in ("queries", "gallery") for n in range(FRAMES)]
    vectors = write_images(names)
    runs.run(*RETRIEVAL, "--images=walk")
    assert scores(flat_row(runs)) == expected(
        vectors, names[:FRAMES], names[FRAMES:], lambda query, name: frame(query) // 10 == frame(name) // 10
    )


def test_drawn_splits_are_repeats_of_one_setting(runs, no_report, pictier):
    write_images([f"{'abc'[n // 10]}/{n:02}.png" for n in range(FRAMES)])
    runs.run(*RETRIEVAL, "--images=walk", "split.folds=3", "evaluate.methods=[flat]")
    (line,) = pictier("results", "--summary", "--format=csv", "--runs-dir", runs.folder).rows
    assert (line["protocol"], line["score"], line["count"]) == ("retrieval by class, 3 folds", "map", "3")
    rates = [float(row["hit_rate_at_3"]) for row in runs.results()]
    assert float(line["hit_rate_at_3_mean"]) == pytest.approx(np.mean(rates))
    assert list(line).index("hit_rate_at_5_mean") == list(line).index("data_options") + 1


def test_a_gallery_is_a_split_only_beside_queries():
    write_images(["gallery/1.png", "db/2.png"])
    assert [(item.label, item.split) for item in Folder("walk").items()] == [("db", None), ("gallery", None)]


BY_TABLE, BY_LIST = "--images=t.csv evaluate.within=2", "--images=walk dataset.relevant=t.csv"


@pytest.mark.parametrize(
    ("arguments", "table", "message"),
    [
        (
            BY_TABLE,
            "path,x\nwalk/ref/01.png,1\nwalk/ref/02.png,two",
            "line 3: x is 'two', which is not a number",
        ),
        (BY_TABLE, "path,x\nwalk/ref/01.png,nan", "line 2: x is 'nan'"),
        (BY_TABLE, "path,x,y\nwalk/ref/01.png,1,", "line 2: y is ''"),
        (BY_TABLE, "path;x\nwalk/ref/01.png;1,234", "could be 1234 or 1.234"),
        (BY_TABLE, "path,lat,lon\nwalk/ref/01.png,120,30", "not between -90 and 90"),
        (BY_TABLE, "path\nwalk/ref/01.png", "needs positions"),
        (BY_LIST, "query,path\nquery/01.png,ref/99.png", "line 2: 'ref/99.png' is not among the images"),
        (
            BY_LIST,
            "query,path\nwalk/ref/01.png,ref/01.png",
            "line 2: 'walk/ref/01.png' is not among the queries",
        ),
        (BY_LIST, "query,path,junk\nquery/01.png,ref/01.png,maybe", "junk is 'maybe'"),
        (BY_LIST, "query,path,junk\n01,01,1\n01,01,0", "both relevant and junk"),
        (BY_LIST, "query,image\nquery/01.png,ref/01.png", "needs the columns query and path"),
        (f"{BY_LIST} evaluate.within=2", "", "not both"),
        (f"{BY_LIST} evaluate.task=classification", "", "Add experiment=retrieval"),
        ("--images=walk", "", "unknown which are relevant to a query"),
        ("--images=walk evaluate.within=-1", "", "evaluate.within=-1 is not valid"),
    ],
)
def test_bad_input_is_named_before_any_work(pictier, vectors, arguments, table, message):
    Path("t.csv").write_text(table)
    assert message in pictier("run", "experiment=retrieval", *arguments.split(), fails=True).err
    assert not Path("runs").exists()


def test_a_listed_file_must_exist_although_a_manifest_may_lack_some(pictier, vectors):
    Path("walk/ref/01.png").unlink()
    write_table("t.csv", "query,path", [("query/01.png", "ref/02.png"), ("query/01.png", "ref/01.png")])
    arguments = ["experiment=retrieval", "--images=walk/frames.csv", "dataset.relevant=t.csv"]
    assert "line 3: 'ref/01.png' is missing" in pictier("run", *arguments, fails=True).err


@pytest.mark.slow
def test_the_report_shows_the_worst_queries_beside_their_results(runs, vectors, browser):
    arguments = ["evaluate.within=2", "evaluate.methods=[flat]", "--images=walk/frames.csv"]
    assert "Recall@3 (hit rate)" in runs.run(*RETRIEVAL, *arguments).out
    (page,) = runs.folder.glob("reports/*/report.html")
    with visit(browser, page.as_uri()) as seen:
        seen.page.get_by_role("button", name="Worst queries").click()
        query, *shown = (
            each.get_attribute("alt") for each in seen.page.locator(".mistake").first.locator("img").all()
        )
        assert seen.page.locator("#recall img").count() == 1 and not seen.errors
    rankings = {name: by_distance(vectors, name, DATABASE) for name in QUERIES}
    firsts = {q: [is_near(q, name) for name in ranking].index(True) for q, ranking in rankings.items()}
    assert firsts[query] == max(firsts.values()) > 4
    assert shown == [*rankings[query][:4], rankings[query][firsts[query]]]
