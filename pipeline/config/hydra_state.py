"""Hydra keeps its state in singletons, which the calling program may be using too."""

from collections.abc import Iterator
from contextlib import contextmanager

from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import JobRuntime
from hydra.version import VersionBase

_STATE = ((GlobalHydra, "hydra"), (HydraConfig, "cfg"), (VersionBase, "version_base"))


@contextmanager
def own_hydra() -> Iterator[None]:
    """Lets the block initialise Hydra, and then puts back whatever was there before."""
    before = [getattr(kind.instance(), attribute) for kind, attribute in _STATE]
    job_name = JobRuntime().get("name")
    GlobalHydra.instance().clear()
    try:
        yield
    finally:
        # Each instance is looked up again, as Hydra replaces some with copies.
        for (kind, attribute), value in zip(_STATE, before, strict=True):
            setattr(kind.instance(), attribute, value)
        JobRuntime().set("name", job_name)
