"""The radii of the two-level paper's Table 2, for `index.radii=paper`."""

from pictier.pipeline.model.level import Level
from pictier.stages.errors import PictierError

# By the category level's descriptor, and whether it is semantic.
_RADII = {
    ("gist", False): [1.0, 1.3, 1.5, 1.65, 1.85, 2.05, 2.25, 2.5, 2.65, 2.8, 2.9, 3.0, 3.1, 3.2],
    ("gist", True): [1.0, 2.25, 3.0, 4.65, 5.65],
    ("bag", False): [50.0, 100.0, 150.0, 250.0, 350.0, 1000.0, 5000.0, 10000.0, 15000.0, 22500.0],
    ("bag", True): [100.0, 350.0, 5000.0, 10000.0, 18500.0],
}


def paper_radii(level: Level) -> list[float]:
    radii = _RADII.get((level.name, level.reduction is not None))
    if radii is None:
        raise PictierError(f"index.radii=paper has radii for gist and bag, not for {level.name}.")
    return radii
