"""With `index.engine=hnsw`: a saved graph of each level's sketches, which proposes neighbours."""

import mmap
from pathlib import Path
from typing import Any

import numpy as np

from pictier.pipeline.collection.storage.segments import SEGMENT_ROWS, Segments
from pictier.pipeline.runtime import files
from pictier.stages.arrays import Array, Ids

_MOST_BYTES_CHECKED = 2**29  # by a query; checking a larger file would cost more than the graph saves


def write_graph(folder: Path, segments: Segments, level: int, settings: dict[str, Any]) -> str:
    """`settings` are those of `HnswIndex`. Returns the file's name."""
    import faiss

    sketcher = segments.sketchers[level]
    graph = faiss.IndexHNSWSQ(len(sketcher.axes) + 1, faiss.ScalarQuantizer.QT_8bit, settings["links"])
    graph.hnsw.efConstruction = settings["build_effort"]
    graph.hnsw.rng = faiss.RandomGenerator(settings["seed"])
    by_slot = faiss.IndexIDMap(graph)
    by_slot.train(sketcher.points(segments.read(level, segments.sample(SEGMENT_ROWS // 8))[1]))
    for segment in segments.rows:
        slots = segments.live_slots(segment)
        sketches = segments.sketches(segment, level)[slots % SEGMENT_ROWS]
        by_slot.add_with_ids(sketcher.sketched_points(sketches), slots)
    return files.write_checked(folder, faiss.serialize_index(by_slot).data, ".hnsw").name


def proposed_slots(path: Path, points: Array, count: int) -> Ids:
    """About the `count` nearest to each point. Some may have died since the graph was made."""
    import faiss

    with path.open("rb") as file:
        if not file.peek(1):
            raise files.DamagedFile(f"{path.name} is empty")
        content = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), np.uint8)
    if len(content) <= _MOST_BYTES_CHECKED and not files.is_whole(path):
        raise files.DamagedFile(f"{path.name} does not match its checksum")
    graph = faiss.read_index(faiss.ZeroCopyIOReader(faiss.swig_ptr(content), len(content)))
    slots = graph.search(points, count, params=faiss.SearchParametersHNSW(efSearch=count))[1]
    return np.unique(slots[slots >= 0])
