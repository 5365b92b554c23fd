"""Times the commands, a collection's Python methods and the routes of its app, beside f35dadc.

Each step runs for a few turns, and the releases alternate. "Cold" is its first turn, and "warm" the best of
the others. Bytecode is compiled beforehand, and the files are in the page cache. So are the kernels of a
small collection; a large one needs a few more, so a first run in a checkout counts their compiling.
"""

import argparse
import compileall
import csv
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import PIL.Image

from benchmarks.harness import DATA, FASHION_MNIST, SCRATCH, print_table
from benchmarks.release import PREVIOUS, Cost, Release, Server, cost_to
from pictier.pipeline.datasets import FashionMnist

_AS_FAST = 1 / 1.1  # a tenth more time is allowed
_WARM_UP_IMAGES, _IMAGES_FOR_WORDS, _MILLION = 200, 30, 1_000_000
HEADER = ("work", f"{PREVIOUS}: cold; warm s", "now: cold; warm s", "gain", "peak GB", "target", "met")


class Step(NamedTuple):
    """In an `action`, {saved} is the collection, {out} a path with nothing at it, and {turn} counts from 0.

    {stored} is a photo in the collection and {query} one that is not. {new} is another for each turn.
    """

    action: str
    gain: float = _AS_FAST  # the target, for the warm time if there is one
    turns: int = 3
    is_new: bool = False  # f35dadc does not have it
    then: str = ""  # untimed, so that the next turn finds the same collection


FIRST_LOOK = [Step("copies {saved}", turns=2), Step("check {saved}", 5, 2)]
COMMANDS = [
    Step("--help"),
    Step("category {saved}", 2, 5),
    Step("groups {saved}", 2, 5),
    Step("sync {saved}", 2, 4),
    Step("search {saved} {query}", 1.5, 4),
    Step("classify {saved} {query}", 3),
    Step("labels {saved}", turns=2),
    Step("pick {saved}", turns=2),
    Step("pairs {saved}", turns=1, is_new=True),
    Step("report {saved} -o {out}.html", 3, 1),
    Step("export {saved} {out}", turns=1),
    Step("regroup {saved}", turns=2),
    Step("label {saved} mine{turn} {stored}", 2, 5),
    Step("undo {saved}"),
    Step("review {saved} dismiss {stored}", turns=2),
    Step("add {saved} {new}", turns=2),
    Step("remove {saved} {new}", turns=2),
    Step("category {saved} split 0", turns=2),
    Step("regroup {saved} --granularity 1.2", turns=1),
]
OPENING = [Step("from pictier.pipeline import Collection", turns=1), Step("c = Collection('{saved}')")]
METHODS = [
    Step("len(c), c.skipped, c.tiers, c.default_tier"),
    Step("c.category.sizes()"),
    Step("c.groups()"),
    Step("list(c.iter_groups())"),
    Step("c.table()"),
    Step("c.vectors()"),
    Step("c.sync()"),
    Step("c.search('{query}')"),
    Step("c.classify('{query}')", turns=2),
    Step("c.labels()", turns=2),
    Step("c.copies()", turns=2),
    Step("c.check()", turns=1),
    Step("c.pick(20)", turns=1),
    Step("c.pairs()", turns=1, is_new=True),
    Step("c.report('{out}.html')", turns=1),
    Step("c.export('{out}', link=True)", turns=2),
    Step("c.label('mine{turn}', '{stored}')", then="c.undo()"),
    Step("c.label_from('{table}')", then="c.undo()"),
    Step("c.label_each({{'{stored}': 'each{turn}'}})"),
    Step("c.undo()"),
    Step("c.review('keep', '{stored}')", then="c.undo()"),
    Step("c.add('{new}')", then="c.remove('{new}')"),
    Step("c.remove('{stored}')", then="c.add('{stored}')"),
    Step("c.category.rename(0, 'mine')", then="c.undo()"),
    Step("c.category.move('new', '{stored}')", then="c.undo()"),
    Step("c.category.split(0)", turns=2, then="c.undo()"),
    Step("c.category.merge(0, 1)", then="c.undo()"),
    Step("c.regroup()", turns=1),
]
# Each is one request or more. A POST gets the body of `_body`.
LABEL = Step("POST /api/label, GET /api/summary, GET /api/images?name=0077")
_UNDO = "POST /api/undo"
ROUTES = [
    Step("GET /"),
    Step("GET /api/summary"),
    Step("GET /api/version?at={turn}", is_new=True),
    Step("GET /api/images"),
    Step("GET /api/images?name=0077"),
    Step("GET /api/images?category=0"),
    Step("GET /api/images?like={id}"),
    Step("GET /api/images?suggested=true"),
    Step("GET /api/images/{id}"),
    Step("GET /api/images.csv"),
    Step("GET /api/choices?name={list}&start=0&count=100"),
    Step("GET /api/places?ids={id}", is_new=True),
    Step("GET /api/categories?tier=0", is_new=True),
    Step("GET /api/branches?key=", is_new=True),
    Step("GET /api/typical?key=", is_new=True),
    Step("GET /api/map", turns=2),
    Step("GET /api/copies"),
    Step("GET /api/copies.csv"),
    Step("GET /api/findings"),
    Step("GET /api/export", is_new=True),
    Step("GET /pictures/{id}"),
    Step("POST /api/uploads?name=query.jpg"),
    Step("GET /api/images?upload={upload}"),
    Step("GET /uploads/{upload}", is_new=True),
    Step("POST /api/export", turns=1, is_new=True),
    Step("POST /api/sync", is_new=True),
    LABEL,
    Step(_UNDO),
    *(Step(f"POST /api/{route}", then=_UNDO) for route in ("clear", "review", "rename", "move", "merge")),
    Step("POST /api/split", turns=2, then=_UNDO),
]
WORDS = [
    Step("search {saved} --text car", 5, 4),
    Step("classify {saved} {query} --words car,dog", turns=2),
]
EXPERIMENTS = [
    Step("run --images {images} runs_dir={runs}", turns=2),
    Step("results --runs-dir {runs}"),
    Step("results --runs-dir {runs} --summary"),
    Step("rerun {key} --runs-dir {runs}", turns=1),
    Step("model {key} {out} --runs-dir {runs}", turns=1, is_new=True),
    Step("vectors {out}.npz --images {images} runs_dir={runs}", turns=2),
    Step("cache --runs-dir {runs}"),
]

# Given an action and the values of its names, it does the action in one release.
Perform = Callable[[str, dict[str, Any]], Cost]


def as_commands(release: Release) -> AbstractContextManager[Perform]:
    return nullcontext(
        lambda action, values: release.command(*(word.format(**values) for word in action.split()))
    )


@contextmanager
def as_experiments(images: Path, release: Release) -> Iterator[Perform]:
    """{runs} is empty at first, and {key} is that of the index's result in it."""
    shutil.rmtree(runs := release.folder / "runs", ignore_errors=True)

    def perform(action: str, values: dict[str, Any]) -> Cost:
        if "{key}" in action:
            rows = csv.DictReader(release.printed_by("results", "--runs-dir", runs).splitlines())
            values = values | {"key": next(row["key"] for row in rows if row["method"] == "two_level")}
        return command(action, values | {"images": images, "runs": runs})

    with as_commands(release) as command:
        yield perform


@contextmanager
def as_methods(release: Release) -> Iterator[Perform]:
    with release.interpreter() as python:
        yield lambda action, values: cost_to(python.process, partial(python.run, action.format(**values)))


@contextmanager
def as_routes(release: Release) -> Iterator[Perform]:
    with release.server(release.folder / "saved") as server:

        def perform(action: str, values: dict[str, Any]) -> Cost:
            # What a page would know by then, which is asked for only by the requests that need it.
            if "POST" in action or "{" in action:
                shown = server.ask("/api/images?count=1")
                values = values | {"list": shown.get("list")} | shown["images"][0]
            if "{upload}" in action:
                values["upload"] = server.ask("/api/uploads?name=query.jpg", values["query"].read_bytes())
            requests = [
                (route, _body(server, route, values) if method == "POST" else None)
                for method, route in map(str.split, action.format(**values).split(", "))
            ]
            return cost_to(server.process, lambda: [server.ask(*request) for request in requests])

        yield perform


def _body(server: Server, route: str, values: dict[str, Any]) -> dict[str, Any] | bytes:
    """It has the fields of every route and of both releases, as a route ignores those that it lacks."""
    if route.startswith("/api/uploads"):
        return values["query"].read_bytes()
    summary, name = server.ask("/api/summary"), f"mine{values['turn']}"
    return {
        "ids": [values["id"]],
        "images": [[values["id"], values["digest"]]],
        "labels": [name],
        "name": name,
        "decision": "discard",
        "category": "new" if route == "/api/move" else 0,
        "categories": [0, 1],
        "revision": summary["revision"],
        "version": summary.get("version"),
        "folder": str(values["out"]),
        "by": "category",
        "without_copies": False,
        "at": values["turn"],
    }


def image_folder(name: str, count: int) -> Path:
    """`count` images, spread over the classes. Fashion-MNIST goes on, mirrored, beyond its 70,000."""
    folder = SCRATCH / "everything" / f"{Path(name).name}-{count}"
    if folder.is_dir():
        return folder
    shutil.rmtree(unfinished := folder.with_suffix(".partial"), ignore_errors=True)

    def path(relative: str | Path) -> Path:
        (unfinished / relative).parent.mkdir(parents=True, exist_ok=True)
        return unfinished / relative

    if name == "fashion":
        items = FashionMnist(FASHION_MNIST).items()
        both = ((item.label, item.source[:, ::step]) for step in (1, -1) for item in items)
        for number, (label, pixels) in enumerate(islice(both, count)):
            PIL.Image.fromarray(pixels).save(path(f"{re.sub('[/ ]', '-', label)}/{number:06d}.png"))
    else:
        photos = sorted((DATA / name).rglob("*.jpg"))
        for row in np.unique(np.linspace(0, len(photos) - 1, count).round().astype(int)):
            shutil.copy(photos[row], path(photos[row].relative_to(DATA / name)))
    return unfinished.rename(folder)


class Benchmark:
    """Each method in `GROUPS` yields rows of the table."""

    GROUPS = ("commands", "methods", "routes", "words", "experiments")

    def __init__(self, options: argparse.Namespace) -> None:
        self.options, self.releases = options, [Release(PREVIOUS), Release(None)]
        self.costs: dict[str, list[list[Cost]]] = {}  # of each action, by release and turn
        self.photos = sorted((DATA / "background").glob("*.jpg"))

    def rows(self) -> Iterator[Sequence[str]]:
        groups = self.options.groups
        for release in self.releases:
            for package in ("pipeline", "stages"):
                compileall.compile_dir(release.source / package, quiet=1)
        if {"commands", "methods", "routes"} & set(groups):
            yield from self._collections()
        for group in (group for group in self.GROUPS if group in groups):
            yield from getattr(self, group)()

    def commands(self) -> Iterator[Sequence[str]]:
        yield from self._measure(FIRST_LOOK, as_commands)
        if all(parts := [self.costs.get(action) for action in ("build", *(s.action for s in FIRST_LOOK))]):
            by_release = zip(*parts, strict=True)
            firsts = [np.array([turns[0] for turns in steps]) for steps in by_release]
            together = [[Cost(*own[:, :2].sum(axis=0), own[:, 2].max())] for own in firsts]
            yield self._row("`build`, then the first `copies` and `check`", 2, together)
        yield from self._measure(COMMANDS, as_commands)

    def methods(self) -> Iterator[Sequence[str]]:
        yield from self._measure(METHODS, as_methods, OPENING)

    def routes(self) -> Iterator[Sequence[str]]:
        at_scale = {LABEL: LABEL._replace(gain=20)} if self.options.images >= _MILLION else {}
        yield from self._measure([at_scale.get(step, step) for step in ROUTES], as_routes)

    def words(self) -> Iterator[Sequence[str]]:
        """The first search converts the text model, unless an earlier run has."""
        self._build(image_folder("five_domains", _IMAGES_FOR_WORDS), ["--model", "siglip"])
        yield from self._measure(WORDS, as_commands)

    def experiments(self) -> Iterator[Sequence[str]]:
        first, *others = EXPERIMENTS
        small = image_folder("five_domains", _WARM_UP_IMAGES)
        list(self._measure([], partial(as_experiments, small), [first]))  # which compiles the kernels
        yield from self._measure(others, partial(as_experiments, self._images), [first])

    @property
    def _images(self) -> Path:
        return image_folder(self.options.set, self.options.images)

    def _collections(self) -> Iterator[Sequence[str]]:
        """Builds each release's collection, after a small one that compiles the kernels."""
        options = self.options
        self._build(image_folder("five_domains", _WARM_UP_IMAGES), options.overrides)
        for release in self.releases:
            for command, *rest in (["check"], ["classify", self.photos[0]]):
                release.command(command, release.folder / "saved", *rest)
        if options.set == "made-up":
            for release in self.releases:
                _grow(release, options.images)
        else:
            self.costs["build"] = self._build(self._images, options.overrides)
            yield self._row("`build`", _AS_FAST, self.costs["build"])
        for release in self.releases:
            release.command("add", release.folder / "saved", self.photos[1])

    def _build(self, images: Path, overrides: Sequence[str]) -> list[list[Cost]]:
        """From an empty cache, but for the converted models."""
        for release in self.releases:
            for folder in (release.folder / "saved", *release.cache.glob("*")):
                if folder.name != "models":
                    shutil.rmtree(folder, ignore_errors=True)
        return [[own.command("build", images, own.folder / "saved", *overrides)] for own in self.releases]

    def _measure(
        self,
        steps: Iterable[Step],
        way: Callable[[Release], AbstractContextManager[Perform]],
        needed: Sequence[Step] = (),
    ) -> Iterator[Sequence[str]]:
        """The `needed` steps come first, whatever --only says."""
        with ExitStack() as running:
            sides = [(release, running.enter_context(way(release))) for release in self.releases]
            for step in [*needed, *(step for step in steps if re.search(self.options.only, step.action))]:
                costs = self.costs[step.action] = [[], []]
                for turn in range(step.turns):
                    for (release, perform), own in zip(sides, costs, strict=True):
                        if not (step.is_new and release.commit):
                            values = self._values(release, turn)
                            own.append(perform(step.action, values))
                            if step.then:
                                perform(step.then, values)
                shown = step.action.replace("{{", "(").replace("}}", ")").replace("{turn}", "")
                yield self._row(
                    f"`{re.sub(r'{(.*?)}', lambda name: name[1].upper(), shown)}`", step.gain, costs
                )

    def _values(self, release: Release, turn: int) -> dict[str, Any]:
        folder, (query, stored, *others) = release.folder, self.photos
        shutil.rmtree(folder / "out", ignore_errors=True)
        (folder / "labels.csv").write_text(f"path,label\n{stored},listed\n")
        places = {name: folder / name for name in ("saved", "out")} | {"table": folder / "labels.csv"}
        return places | {"query": query, "stored": stored, "new": others[turn], "turn": turn}

    def _row(self, work: str, target: float, costs: list[list[Cost]]) -> Sequence[str]:
        def cold_and_warm(turns: list[Cost]) -> list[float]:
            seconds = [cost.cpu_seconds if self.options.cpu else cost.seconds for cost in turns]
            return [*seconds[:1], *sorted(seconds[1:])[:1]]

        before, now = map(cold_and_warm, costs)
        gains = [a / b for a, b in zip(before, now, strict=False)]
        return (
            work,
            *("; ".join(f"{seconds:.3f}" for seconds in own) for own in (before, now)),
            "; ".join(f"{gain:.2f}x" for gain in gains),
            " to ".join(f"{max(cost.peak_gb for cost in own[1:] or own):.2f}" for own in costs if own),
            *((f"{target:.2g}x", "yes" if gains[-1] >= target else "no") if gains else ("", "")),
        )


def _grow(release: Release, rows: int) -> None:
    """The made-up rows of `large_collections`, by the release's own code and so in its own format."""
    shutil.rmtree(saved := release.folder / "saved")
    with release.interpreter() as python:
        python.run(f"import os; os.environ['PICTIER_BENCH_DATA'] = {str(DATA)!r}")
        python.run(
            f"sys.path.append({str(release.source)!r}); from benchmarks.large_collections import grown"
        )
        python.run(f"grown('the defaults', {rows}).rename({str(saved)!r})")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.everything", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=", ".join(Benchmark.GROUPS))
    parser.add_argument("--images", type=int, default=300, help="the size of the collection")
    parser.add_argument(
        "--set", default="five_domains", help="a folder of JPEGs, fashion, or made-up for rows without files"
    )
    parser.add_argument("--only", default="", metavar="REGEX", help="the steps to time")
    parser.add_argument("--override", action="append", default=[], dest="overrides", help="for the build")
    parser.add_argument("--cpu", action="store_true", help="CPU time, for a machine that is busy")
    options = parser.parse_args()
    if unknown := set(options.groups) - set(Benchmark.GROUPS):
        parser.error(f"{min(unknown)} is not one of {', '.join(Benchmark.GROUPS)}")
    options.groups = options.groups or Benchmark.GROUPS
    print_table(HEADER, Benchmark(options).rows())


if __name__ == "__main__":
    main()
