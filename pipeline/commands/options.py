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
# Text, as Path would turn an empty argument into the working folder.
Saved = Annotated[str, Argument(metavar="COLLECTION", help="The collection's folder.")]
PathColumn = Annotated[str | None, Option(help="The table's column that names the images.")]
LabelColumn = Annotated[
    list[str] | None, Option(help="The table's column of labels, or none. Repeat it for one-hot columns.")
]
Tier = Annotated[
    int | None, Option(help="A tier of categories, from 0 for the coarsest, in place of the default.")
]
