"""The support that the graph rule's best partition has in noise, which a division must beat to be kept."""

from collections.abc import Iterator

import numpy as np

from benchmarks.harness import Row
from pictier.stages.index.rules.graph.knn_graph import nearest_nodes, neighbour_graph
from pictier.stages.index.rules.graph.partition_quality import NOISE_ROWS, NOISE_VALUES, Support
from pictier.stages.index.rules.graph.resolution_sweep import consensus_sweep


def _support(rows: int, values: int) -> float:
    rng, best = np.random.default_rng(0), []
    for _ in range(20 if rows <= 64 else 5 if rows <= 512 else 2):
        for draw in (rng.standard_normal, rng.random):
            x = draw((rows, values), np.float32)
            graph = neighbour_graph(*nearest_nodes(x, 20, None))
            best.append(max(map(Support(graph, x), consensus_sweep(graph, rng))))
    return round(float(np.quantile(best, 0.9)), 3)


def noise() -> Iterator[Row]:
    for rows in NOISE_ROWS:
        supports = tuple(_support(rows, values) for values in NOISE_VALUES)
        yield Row(f"Noise of {rows} rows", f"{NOISE_VALUES} values", str(supports))


PARTS = {"noise": noise}
