"""The baseline that sees no training image: an image-and-text model, given the classes' names."""

from collections.abc import Iterator
from functools import partial

from pictier.pipeline.experiment.methods.flat_baselines import flat_plan
from pictier.pipeline.experiment.methods.scoring import score_predictions
from pictier.pipeline.experiment.results import Row
from pictier.pipeline.experiment.trial import Measured, Plan, Trial
from pictier.pipeline.model.level import Level
from pictier.stages.index.classifiers.zero_shot import ZERO_SHOT_VERSION, zero_shot


def zero_shot_rows(trial: Trial) -> Iterator[Row]:
    for level in dict.fromkeys((trial.category, trial.object)):
        if level.describer.traits.knows_words:
            yield trial.result(partial(_plan, trial, level), partial(_measure, trial, level))


def _plan(trial: Trial, level: Level) -> Plan:
    columns = {
        "method": "zero_shot",
        "category": level.name,
        "name": f"zero-shot {level.name}",
        "classifier": "words",
        "flat_key": flat_plan(trial, level).key,
    }
    return trial.plan(columns, {"category": level}, {"evaluate.zero_shot.version": ZERO_SHOT_VERSION})


def _measure(trial: Trial, level: Level) -> Measured:
    x = trial.described(level).vectors[trial.queries]
    return score_predictions(trial, zero_shot(level.describer.descriptor.instance, x, trial.data.classes))
