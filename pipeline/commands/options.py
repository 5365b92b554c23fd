"""Arguments and options that several commands take. Each is a decorator."""

from pathlib import Path

import click
from click import argument, option

PATH = click.Path(path_type=Path)
IMAGES_HELP = "Files, folders, archives, URLs, or tables of images."

overrides = argument("overrides", nargs=-1, help="Settings to change, each as key=value, such as lsa.k=25.")
config_dir = option(
    "--config-dir",
    type=PATH,
    envvar="PICTIER_CONFIG_DIR",
    show_envvar=True,
    help="A folder with your own components: their Python classes and YAML files.",
)
runs_dir = option(
    "--runs-dir",
    type=PATH,
    default="runs",
    help="The folder that holds the experiments' results, reports and cache.",
)
tracking_uri = option(
    "--tracking-uri", help="The URI of an MLflow store to use instead of the one in --runs-dir."
)
# Text, as Path would turn an empty argument into the working folder.
collection = argument("collection", help="The collection's folder.")
path_column = option(
    "--path-column", help="If you give a table, the column that names the images. By default it is detected."
)
label_column = option(
    "--label-column",
    multiple=True,
    help="If you give a table, the column with the labels, or `none` to read no labels. For one-hot "
    "labels, repeat this option for each column.",
)
tier = option(
    "--tier",
    type=int,
    help="Use this tier of the category hierarchy instead of the default one. Tier 0 is the coarsest.",
)
