"""The `pictier` command. Commands import what they need when they run, so that it starts quickly."""

import atexit
import errno
import gc
import os
import sys
from typing import Any

import click

from pictier.pipeline.commands import cleaning, collections, editing, experiments
from pictier.pipeline.runtime.console import as_command, say
from pictier.stages.errors import PictierError

_INTERRUPTED = 130
_OBJECTS_BETWEEN_COLLECTIONS = 20_000
# Starting a command such as `add` makes 250,000 objects that last. Searching them took a tenth of its time.
_OBJECTS_BEFORE_THE_FIRST_COLLECTION = 350_000


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        """By topic, as they are defined."""
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:  # which click would report as any other failure
            ctx.exit(_INTERRUPTED)


@click.group(
    cls=_Commands,
    commands=[
        command
        for module in (collections, editing, cleaning, experiments)
        for command in module.group.commands.values()
    ],
    context_settings={"show_default": True},
)
@click.version_option(package_name="pictier", message="pictier %(version)s", help="Print the version.")
def app() -> None:
    """Classify, cluster and search images with one two-level index."""


def _collect_regularly(_phase: str, _info: dict[str, int]) -> None:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)


@as_command()
def main() -> None:
    # Searching the libraries' many lasting objects for cycles would take seconds, also at exit.
    gc.set_threshold(_OBJECTS_BEFORE_THE_FIRST_COLLECTION)
    if _collect_regularly not in gc.callbacks:
        gc.callbacks.append(_collect_regularly)
    atexit.register(gc.freeze)
    # Images are worked on side by side, so OpenCV's own threads would only take turns with ours.
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
    try:
        app(prog_name="pictier")
    except SystemExit as stop:
        if stop.code != _INTERRUPTED:
            raise
        say("pictier: interrupted. Run the same command again to go on from here.")
        os._exit(_INTERRUPTED)  # every write is atomic, so there is no need to wait for the threads' shards
    except PictierError as error:
        say(f"pictier: {error}")
        sys.exit(1)
    except OSError as error:
        cause = f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}"
        advice = " Free some space, then run the same command again." if error.errno == errno.ENOSPC else ""
        say(f"pictier: {cause}.{advice}")
        sys.exit(1)
