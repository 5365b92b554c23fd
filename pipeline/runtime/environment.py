"""Libraries that are steered by environment variables, in a process that may be the user's own."""

import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager

NO_TELEMETRY = {"MLFLOW_DISABLE_TELEMETRY": "true"}


@contextmanager
def temporary_environment(values: Mapping[str, str]) -> Iterator[None]:
    """Sets the variables for the block, then undoes that, and whatever else the block has set."""
    before = dict(os.environ)
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in dict(os.environ).items():
            if name not in before:
                os.environ.pop(name, None)
            elif value != before[name]:
                os.environ[name] = before[name]


def without_telemetry() -> AbstractContextManager[None]:
    """For a library call that uses MLflow. A command has the variable for good, from the tracking package."""
    return temporary_environment(NO_TELEMETRY)
