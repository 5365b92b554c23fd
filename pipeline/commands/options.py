"""Arguments and options that several commands take. Each is a decorator."""

from pathlib import Path

import click
from click import argument, option

PATH = click.Path(path_type=Path)
IMAGES_HELP = "Files, folders, archives, URLs, or tables of images."

overrides = argument("overrides", nargs=-1, help="Hydra overrides, such as lsa.k=25.")
config_dir = option(
    "--config-dir",
    type=PATH,
    envvar="PICTIER_CONFIG_DIR",
    show_envvar=True,
    help="A folder of your own config groups and classes.",
)
runs_dir = option(
    "--runs-dir", type=PATH, default="runs", help="The folder of the MLflow store and the stage cache."
)
tracking_uri = option("--tracking-uri", help="An MLflow tracking URI, in place of the store in --runs-dir.")
# Text, as Path would turn an empty argument into the working folder.
collection = argument("collection", help="The collection's folder.")
path_column = option("--path-column", help="The table's column that names the images.")
label_column = option(
    "--label-column",
    multiple=True,
    help="The table's column of labels, or none. Repeat it for one-hot columns.",
)
tier = option(
    "--tier", type=int, help="A tier of categories, from 0 for the coarsest, in place of the default."
)
