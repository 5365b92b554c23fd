"""What the benchmarks share: where the data is, how time is taken and how a table is printed."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

REPOSITORY = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("PICTIER_BENCH_DATA", REPOSITORY.parent / "shared" / "data"))
FASHION_MNIST = Path(os.environ.get("PICTIER_FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))
SCRATCH = REPOSITORY / "build" / "benchmarks"


class Row(NamedTuple):
    work: str
    against: str
    measured: str
    target: str = ""
    met: bool | None = None


def best_seconds(*calls: Callable[[], object], repeats: int = 3) -> list[float]:
    """Each call's best time. The calls take turns, so that a slow spell of the machine hits all of them."""
    best = [float("inf")] * len(calls)
    for _ in range(repeats):
        for position, call in enumerate(calls):
            start = time.perf_counter()
            call()
            best[position] = min(best[position], time.perf_counter() - start)
    return best


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints Markdown, a row as soon as it is measured."""
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|", flush=True)
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


def print_rows(rows: Iterable[Row]) -> None:
    verdicts = {True: "yes", False: "no", None: ""}
    print_table(Row._fields, ((*row[:-1], verdicts[row.met]) for row in rows))
