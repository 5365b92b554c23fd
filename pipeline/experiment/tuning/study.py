"""One search for each split and seed, which learns of a trial nothing but its validation score.

The sampler is seeded and every trial is a logged result, so a search that was killed replays itself at once.
"""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import optuna

from pictier.pipeline.config.schema import Settings
from pictier.pipeline.experiment.job import DoneJob, run_trial
from pictier.pipeline.experiment.lineage import links_line
from pictier.pipeline.experiment.result_table import joined, prepared
from pictier.pipeline.experiment.results import Row, frame_of
from pictier.pipeline.experiment.selection import ranked
from pictier.pipeline.experiment.session import Session
from pictier.pipeline.experiment.trial import Trial, splits_of
from pictier.pipeline.experiment.tuning.space import NAMED, Point, Space
from pictier.pipeline.runtime.hashing import fingerprint
from pictier.pipeline.runtime.runner import StageRecord
from pictier.stages.errors import PictierError

_GUIDED_DRAWS, _RANDOM_DRAWS = 5, 200  # for a point that has not been tried
_FEWEST_FOR_IMPORTANCE = 5


class Tried(NamedTuple):
    point: Point
    settings: Settings
    row: Row  # the best of `rows`, which are several if the command gives several radii
    rows: list[Row]


class Search(NamedTuple):
    swept: str  # the overrides in which its job differs from the command's others
    trials: list[Tried]
    ranking: list[int]  # places in `trials`, the winner's first
    importance: dict[str, float]  # of each dimension, as shares of 1
    winner: DoneJob  # with its baselines

    @property
    def jobs(self) -> list[DoneJob]:
        return [*((tried.settings, tried.rows) for tried in self.trials), self.winner]


def searches_of(space: Space, settings: Settings, session: Session, swept: str) -> list[Search]:
    assert settings.tune
    with _quiet_optuna():
        return [_search(space, settings.tune.trials, *split, session, swept) for split in splits_of(settings)]


def _search(space: Space, count: int, seeded: Settings, fold: int, session: Session, swept: str) -> Search:
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seeded.seed))
    random = optuna.samplers.RandomSampler(seeded.seed)
    trials: list[Tried] = []
    while len(trials) < count and (untried := _untried(study, random, space, trials)):
        asked, point = untried
        settings = space.settings(point).model_copy(update={"seed": seeded.seed, "repeats": 1})
        alone = settings.evaluate.model_copy(update={"methods": ["two_level"]})
        trial = Trial(settings.model_copy(update={"evaluate": alone}), fold, session)
        if not trial.data.classes or not len(trial.split.validation):
            raise PictierError(
                "experiment=tune needs labels and validation images. With leave-one-out, add split.folds=5."
            )
        rows = run_trial(trial, quiet=True)
        row = rows[_ranking(rows)[0]]
        study.tell(asked, _score(row))
        trials.append(Tried(point, settings, row, rows))
        _record(trial, trials, count)
        _say_progress(trial, trials, count, swept)
    if len(trials) < count:
        session.writer.commit(f"The space has only {len(trials)} settings, and all have been tried.")
    ranking = _ranking([tried.row for tried in trials])
    best = trials[ranking[0]].settings
    winner = best, run_trial(Trial(best, fold, session), swept)
    return Search(swept, trials, ranking, _importance(study), winner)


def _ranking(rows: Sequence[Row]) -> list[int]:
    """Places in `rows`, in the order in which the headline and the summary choose, ties and all."""
    if len(rows) == 1:
        return [0]
    keys = ranked(prepared(frame_of(rows)), "validation_f").key
    ranks = {key: rank for rank, key in enumerate(keys)}
    return sorted(range(len(rows)), key=lambda place: ranks.get(rows[place]["key"], len(rows)))


def _untried(
    study: optuna.Study, random: optuna.samplers.BaseSampler, space: Space, trials: list[Tried]
) -> tuple[optuna.Trial, Point] | None:
    guided, tried = study.sampler, [each.point for each in trials]
    try:
        for sampler in [guided] * _GUIDED_DRAWS + [random] * _RANDOM_DRAWS:
            study.sampler = sampler
            if (point := space.suggest(asked := study.ask())) not in tried:
                return asked, point
            study.tell(asked, state=optuna.trial.TrialState.FAIL)  # so it teaches the sampler nothing
        return None
    finally:
        study.sampler = guided


def _score(row: Row) -> float:
    return float(row.get("validation_f", -math.inf))


def _record(trial: Trial, trials: list[Tried], count: int) -> None:
    point, _, row, _ = trials[-1]
    best, number = max(_score(tried.row) for tried in trials), len(trials)
    record = StageRecord(
        "trial",
        f"{number}, {row['name']}",
        fingerprint([tried.row["key"] for tried in trials]),
        {"trial": number, **{name: "null" if value is None else value for name, value in point.items()}},
        {"trial": number, "validation_f": _score(row), "best_validation_f": best},
        dict,
    )
    trial.lineage.record(record, note=lambda: links_line(trial.session.writer, "result", [row["key"]]))


def _say_progress(trial: Trial, trials: list[Tried], count: int, swept: str) -> None:
    point, _, row, _ = trials[-1]
    # A name has the sizes that were used, which two points may share.
    shrunk = [f"lsa_{size}" for size in "kn" if f".{size}=" in row.get("shrunk", "")]
    others = [
        f"{name}={'null' if v is None else v}"
        for name, v in point.items()
        if name not in NAMED or name in shrunk
    ]
    name = joined(row["name"], " ".join(others), swept, trial.run_name)
    best = max(_score(tried.row) for tried in trials)
    trial.session.writer.commit(
        f"Trial {len(trials)} of {count}, {name}: {_score(row):.3f} on validation; the best is {best:.3f}"
    )


def _importance(study: optuna.Study) -> dict[str, float]:
    done = study.get_trials(states=[optuna.trial.TrialState.COMPLETE])
    if len(done) < _FEWEST_FOR_IMPORTANCE or len({trial.value for trial in done}) < 2:
        return {}
    # By default it would look at the best tenth, which is four trials of forty.
    evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.5)
    return dict(optuna.importance.get_param_importances(study, evaluator=evaluator))


@contextmanager
def _quiet_optuna() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            # A setting that few trials had is left out of the importances, which needs no warning.
            warnings.filterwarnings("ignore", "Some regimes for parameter", UserWarning)
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)
