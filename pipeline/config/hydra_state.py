"""Hydra keeps its state in singletons, which the calling program may be using too."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import JobRuntime
from hydra.version import VersionBase


@contextmanager
def own_hydra() -> Iterator[None]:
    """Lets the block initialise Hydra, and then puts back whatever was there before."""
    with ExitStack() as restoring:
        for singleton, attribute in [
            (GlobalHydra.instance(), "hydra"),
            (HydraConfig.instance(), "cfg"),
            (VersionBase.instance(), "version_base"),
        ]:
            restoring.callback(setattr, singleton, attribute, getattr(singleton, attribute))
        restoring.callback(JobRuntime().set, "name", JobRuntime().get("name"))
        GlobalHydra.instance().clear()
        yield
