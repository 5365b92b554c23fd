"""Arguments that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Overrides = Annotated[
    list[str] | None, Argument(metavar="[OVERRIDES]...", help="Hydra overrides, such as lsa.k=25.")
]
ConfigDir = Annotated[
    Path | None,
    Option(
        "--config-dir", envvar="PICTIER_CONFIG_DIR", help="A folder of your own config groups and classes."
    ),
]
RunsDir = Annotated[Path, Option(help="The folder of the MLflow store and the stage cache.")]
TrackingUri = Annotated[
    str | None, Option(help="An MLflow tracking URI, in place of the store in --runs-dir.")
]
