"""`pictier run`, for Python."""

import shlex
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from pictier.pipeline.config.overrides import Command, is_sweep
from pictier.pipeline.experiment.launch import run_jobs
from pictier.pipeline.experiment.results import frame_of
from pictier.pipeline.report.sweep_report import write_reports


def run_experiment(
    overrides: Sequence[str] = (), *, images: str | Path | None = None, config_dir: str | Path | None = None
) -> pd.DataFrame:
    """The rows, with the columns of `pictier results`. Values with commas are swept, as with -m."""
    overrides = shlex.split(overrides) if isinstance(overrides, str) else list(overrides)
    with run_jobs(Command(overrides, images, config_dir, is_sweep(overrides))) as done:
        write_reports(done)
    return frame_of(done.session.with_run_ids(row for _, rows in done.jobs for row in rows))
