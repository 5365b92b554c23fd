"""With `index.engine=hnsw`: a saved graph of each level's sketches, which proposes neighbours."""

from pathlib import Path
from typing import Any

import numpy as np

from pictier.pipeline.collection.storage.segments import SEGMENT_ROWS, Segments
from pictier.pipeline.runtime import files
from pictier.stages.arrays import Array, Ids
from pictier.stages.index.engines.faiss_graphs import MappedGraph, QuantisedGraph
from pictier.stages.index.engines.faiss_process import make_graph

_MOST_BYTES_CHECKED = 2**29  # by a query; checking a larger file would cost more than the graph saves


def write_graph(folder: Path, segments: Segments, level: int, settings: dict[str, Any]) -> str:
    """`settings` are those of `HnswIndex`. Returns the file's name."""
    sketcher = segments.sketchers[level]
    sample = sketcher.points(segments.read(level, segments.sample(SEGMENT_ROWS // 8))[1])
    graph = make_graph(QuantisedGraph, sample, settings["links"], settings["build_effort"], settings["seed"])
    for segment in segments.rows:
        slots = segments.live_slots(segment)
        sketches = segments.sketches(segment, level)[slots % SEGMENT_ROWS]
        graph.add_with_ids(sketcher.sketched_points(sketches), slots)
    return files.write_checked(folder, graph.serialised().data, ".hnsw").name


def proposed_slots(path: Path, points: Array, count: int) -> Ids:
    """About the `count` nearest to each point. Some may have died since the graph was made."""
    if not (size := path.stat().st_size):
        raise files.DamagedFile(f"{path.name} is empty")
    if size <= _MOST_BYTES_CHECKED and not files.is_whole(path):
        raise files.DamagedFile(f"{path.name} does not match its checksum")
    slots = make_graph(MappedGraph, path.absolute()).search(points, count, count)
    return np.unique(slots[slots >= 0])
