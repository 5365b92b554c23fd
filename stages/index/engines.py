"""The engines by name."""

from pictier.stages.checks import check_choice
from pictier.stages.index.engine import Engine
from pictier.stages.index.exact import ExactIndex
from pictier.stages.index.hnsw import HnswIndex
from pictier.stages.index.slim import SlimTree

ENGINES: dict[str, type[Engine]] = {"exact": ExactIndex, "slim": SlimTree, "hnsw": HnswIndex}


def fresh(engine: Engine | str) -> Engine:
    """An empty engine with the same parameters, or the named one with its defaults."""
    if isinstance(engine, Engine):
        return type(engine)(**engine.get_params())
    check_choice("engine", engine, tuple(ENGINES))
    return ENGINES[engine]()
