"""The Slim-tree of Traina, Traina, Seeger and Faloutsos (2000): a balanced metric tree."""

import json
from collections.abc import Mapping
from numbers import Real
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile

import numpy as np

from pictier.stages.arrays import Array, Ids, Vectors
from pictier.stages.errors import PictierError, check_choice, check_count
from pictier.stages.index.engines.base import Engine
from pictier.stages.index.engines.slim.insertion import CHOICES, insert
from pictier.stages.index.engines.slim.nodes import HEIGHT, NODES, Tree, empty_tree, is_sound, with_room
from pictier.stages.index.engines.slim.queries import new_walk, search_tree
from pictier.stages.index.engines.slim.slim_down import slim_leaves, tighten
from pictier.stages.index.engines.slim.splitting import workspace
from pictier.stages.index.engines.top_k import Nearest, empty_top_k
from pictier.stages.index.engines.vectors import as_vectors
from pictier.stages.threads import in_slices

_FORMAT = 1
_QUERIES_AT_ONCE = 32
_OVERLAP_SAMPLE = 256
# Every node but the root has two entries or more, so no tree is taller.
_TALLEST = 64


class SlimTree(Engine):
    """Exact search in a Slim-tree, a balanced metric tree that prunes by the triangle inequality.

    Parameters
    ----------
    capacity : int
        The most entries in a node. It is 4 or more.
    choice : {"distance", "occupancy", "random"}
        Which subtree takes a new vector if several cover it: the nearest, the emptiest or a random one.
    metric : {"l2", "l1"}
        The Euclidean distance, or the sum of absolute differences.
    auto_slim_down : bool
        Whether to run the Slim-down algorithm, which reduces the overlap of the nodes, whenever the tree
        has grown by half.
    seed : int
        Seeds the random choice.

    Examples
    --------
    >>> from pictier.stages.index import SlimTree
    >>> tree = SlimTree(metric="l1").add([[0, 0], [3, 4], [6, 8]])
    >>> distances, ids = tree.within([[0, 0]], radius=10)[0]
    >>> print(distances, ids)
    [0. 7.] [0 1]
    """

    is_exact = True

    tree: Tree
    _slimmed_at = _build_distances = _moves = _searches = _search_distances = _search_nodes = 0

    def __init__(
        self,
        capacity: int = 32,
        choice: str = "distance",
        metric: str = "l2",
        auto_slim_down: bool = True,
        seed: int = 0,
    ) -> None:
        self.capacity = capacity
        self.choice = choice
        self.metric = metric
        self.auto_slim_down = auto_slim_down
        self.seed = seed

    def check(self) -> None:
        check_count("capacity", self.capacity, 4)
        check_choice("choice", self.choice, CHOICES)
        check_choice("metric", self.metric, ("l2", "l1"))
        check_choice("auto_slim_down", self.auto_slim_down, (True, False))
        check_count("seed", self.seed, 0)

    @property
    def l1(self) -> bool:
        return self.metric == "l1"

    def build(self, start: int) -> None:
        if start == 0:
            self.tree, self._slimmed_at = empty_tree(self.capacity), 0
        path, work = np.empty((_TALLEST, 2), np.int64), workspace(self.capacity)
        rules = self.l1, CHOICES.index(self.choice), int(self.seed) % 2**63
        while start < self.count:
            start, measured = insert(self.tree, self.vectors_, *rules, start, path, work)
            self._build_distances += measured
            if start < self.count:
                self.tree = with_room(self.tree, 2 * len(self.tree.sizes) + 2)
        if self.auto_slim_down and self.count >= 1.5 * self._slimmed_at:
            self.slim_down()

    def slim_down(self) -> int:
        """Moves objects between sibling leaves, and shrinks every ball to fit. Counts the moves."""
        if not self.count:
            return 0
        moves, measured = slim_leaves(self.tree, self.vectors_, self.l1)
        pending = np.empty(self.tree.header[NODES], np.int64)
        self._build_distances += measured + tighten(self.tree, self.vectors_, self.l1, pending)
        self._moves, self._slimmed_at = self._moves + moves, self.count
        return moves

    def collect(self, nearest: Nearest, which: Ids) -> None:
        counts = []

        def work(part: slice) -> None:
            walk = new_walk(self.tree, self.vectors_.shape[1])
            counts.append(search_tree(self.tree, self.vectors_, self.l1, nearest, which[part], walk))

        in_slices(work, len(which), _QUERIES_AT_ONCE)
        self._tally(len(which), counts)

    def within(self, queries: Vectors, radius: float) -> list[tuple[Array, Ids]]:
        """Find all stored vectors within a radius of each query.

        Parameters
        ----------
        queries : array-like of shape (n_queries, n_values)
            The query vectors.
        radius : float
            The greatest distance. A vector at exactly this distance is included.

        Returns
        -------
        list of (ndarray, ndarray)
            For each query, the distances and the ids of the vectors found, nearest first.
        """
        if not (isinstance(radius, Real) and radius >= 0):
            raise PictierError(f"radius must be a number, 0 or more, not {radius!r}.")
        queries = self._checked(queries)
        answers = [(np.empty(0, np.float32), np.empty(0, np.int64))] * len(queries)
        if self.count:
            self._tally(len(queries), self._range_queries(queries, float(radius), answers))
        return answers

    def _range_queries(
        self, queries: Vectors, radius: float, answers: list[tuple[Array, Ids]] | None
    ) -> list[tuple[int, int, int]]:
        nearest, counts = empty_top_k(queries, 1), []
        nearest.distances[:], nearest.ids[:] = min(radius, float(np.finfo(np.float32).max)), self.count

        def work(part: slice) -> None:
            walk = new_walk(self.tree, queries.shape[1], self.count)
            for query in range(part.start, part.stop):
                count = search_tree(self.tree, self.vectors_, self.l1, nearest, np.array([query]), walk)
                counts.append(count)
                if answers is not None:
                    distances, ids = walk.hit_distances[: count[2]], walk.hit_ids[: count[2]]
                    order = np.lexsort((ids, distances))
                    answers[query] = distances[order], ids[order]

        in_slices(work, len(queries), _QUERIES_AT_ONCE)
        return counts

    def _tally(self, queries: int, counts: list[tuple[int, int, int]]) -> None:
        self._searches += queries
        self._search_distances += sum(count[0] for count in counts)
        self._search_nodes += sum(count[1] for count in counts)

    def overlap(self, sample: int | None = None) -> tuple[float, float]:
        """The fat and bloat factors, from point queries for every object, or for a seeded sample of them.

        With H levels, M nodes and a mean of v nodes entered, fat = (v - H) / (M - H): 0 if no balls overlap,
        and 1 if all do. Bloat takes H and M from a tree of full nodes, so it compares different trees.
        """
        if self.count <= self.capacity:
            return 0.0, 0.0
        points = self.vectors_
        if sample is not None and sample < self.count:
            check_count("sample", sample)
            points = as_vectors(
                points[np.random.default_rng(self.seed).choice(self.count, sample, replace=False)]
            )
        entered = np.mean([count[1] for count in self._range_queries(points, 0.0, None)])
        levels = [-(-self.count // self.capacity)]
        while levels[-1] > 1:
            levels.append(-(-levels[-1] // self.capacity))
        height, nodes = self.tree.header[HEIGHT], self.tree.header[NODES]
        fat = (entered - height) / (nodes - height)
        return float(fat), float((entered - len(levels)) / (sum(levels) - len(levels)))

    def statistics(self) -> dict[str, float]:
        """The tree's shape and overlap, and the work done since it was made or loaded."""
        if not self.count:
            return super().statistics()
        fat, bloat = self.overlap(_OVERLAP_SAMPLE)
        return super().statistics() | {
            "height": int(self.tree.header[HEIGHT]),
            "nodes": int(self.tree.header[NODES]),
            "fat_factor": fat,
            "bloat_factor": bloat,
            "build_distances": self._build_distances,
            "slim_down_moves": self._moves,
            "searches": self._searches,
            "search_distances": self._search_distances,
            "search_nodes": self._search_nodes,
        }

    def get_state(self) -> dict[str, Array]:
        if not self.count:
            return {}
        nodes = with_room(self.tree, self.tree.header[NODES])._asdict()
        return nodes | {"vectors_": self.vectors_, "slimmed_at": np.asarray(self._slimmed_at)}

    def set_state(self, state: Mapping[str, Array]) -> Self:
        if state:
            vectors = as_vectors(state["vectors_"])
            tree = Tree._make(np.array(state[name], order="C") for name in Tree._fields)
            if tree.objects.shape[1:] != (self.capacity + 1,) or not is_sound(tree, len(vectors)):
                raise PictierError("The stored nodes do not form a Slim-tree of these vectors.")
            self.vectors_, self.tree, self._spare = vectors, tree, None
            self._slimmed_at = int(state["slimmed_at"])
        return self

    def save(self, path: Path | str) -> None:
        """Write the tree's settings, vectors and nodes to one NumPy archive.

        Parameters
        ----------
        path : str or Path
            The file to write, usually with the suffix `.npz`.
        """
        settings = json.dumps(self.get_params(), default=np.generic.item)
        arrays: dict[str, Any] = {"format": _FORMAT, "settings": settings, **self.get_state()}
        with Path(path).open("wb") as file:
            np.savez(file, **arrays)

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """Read a tree that `save` wrote.

        Parameters
        ----------
        path : str or Path
            The file to read.

        Returns
        -------
        SlimTree
            The tree, ready to be searched or extended.
        """
        with Path(path).open("rb") as file:
            try:
                state = dict(np.lib.npyio.NpzFile(file))
                if state.pop("format") != _FORMAT:
                    raise ValueError("its format is another version's")
                tree = cls(**json.loads(state.pop("settings").item()))
                tree.check()
                return tree.set_state(state)
            except (BadZipFile, KeyError, TypeError, ValueError) as error:
                raise PictierError(f"{path} is not a saved Slim-tree that can be read: {error}") from error
