"""What undermines a trial's scores. Each caveat is a sentence that is logged and shown with them."""

from collections.abc import Iterator, Sequence

import numpy as np

from pictier.pipeline.experiment.methods.classification import LEAVE_OUT_FOLDS
from pictier.pipeline.experiment.methods.flat_search import FlatVectors, flat_search
from pictier.pipeline.experiment.methods.retrieval import grades_of, query_blocks
from pictier.pipeline.experiment.trial import Trial
from pictier.pipeline.runtime.console import counted, printable
from pictier.stages.arrays import places_in_groups
from pictier.stages.errors import PictierError
from pictier.stages.evaluate import classification_scores, vote
from pictier.stages.evaluate.relevance import RELEVANT
from pictier.stages.extract import image_sizes

_FEW_VALIDATION_IMAGES = 50
# Sizes that close this share of the gap between chance and a perfect F give the labels away.
_LEAK_SHARE = 0.25
_FEWEST_QUERIES_TO_TELL = 25
_NAMED = 3


def find_caveats(trial: Trial) -> list[str]:
    """Also tells the user those that reading the data has not."""
    kinds = {
        "classification": (_of_copies, _of_classes, _of_validation, _of_classifier, _of_sizes),
        "retrieval": (_of_copies, _of_queries),
        "clustering": (_of_copies,),
    }[trial.task]
    caveats = [caveat for kind in kinds for caveat in kind(trial)]
    for caveat in caveats:
        trial.runner.tell(f"Warning: {caveat}", is_warning=True)
    if skipped := trial.images.skipped:
        names = _some([name for name, _ in skipped])
        caveats.append(f"Skipped {counted(len(skipped), 'file')} ({names}); skipped.csv gives the reasons.")
    return [printable(caveat) for caveat in (*caveats, *trial.data.notes)]


def _of_copies(trial: Trial) -> Iterator[str]:
    copies, split = trial.data.copies, trial.split
    if not (trial.data.classes or trial.truth):
        return
    if leaked := int(trial.has_training_copy.sum()):
        rest = len(split.test) - leaked
        remedy = f"The scores without copies use only the other {rest:,}" if rest else "That is all of them"
        yield (
            f"The training split has copies of {counted(leaked, 'test image')}, which makes the scores too "
            f"optimistic. {remedy}; copies.csv lists them."
        )
    voters = np.setdiff1d(split.train, split.validation)
    if leaked := int(np.isin(copies[split.validation], copies[voters]).sum()):
        yield (
            f"The training split has copies of {counted(leaked, 'validation image')}. "
            "Those copies do not vote in the validation score."
        )
    repeats = [rows[places_in_groups(copies[rows]) > 0] for rows in (split.train, split.test)]
    if len(names := trial.data.names(np.concatenate(repeats))):
        handling = "are left out with it" if trial.leave_one_out else "are on its side of the split"
        is_as_given = trial.task == "clustering" or (trial.truth and trial.truth.queries)
        remedy = "Each" if is_as_given else f"These copies {handling}, but each"
        count = counted(len(names), "image repeats", "images repeat")
        yield (
            f"{count} another image exactly or nearly, for example {names[0]}. {remedy} counts in the scores."
        )


def _of_queries(trial: Trial) -> Iterator[str]:
    """Raises if no query can be scored."""
    truth, queries, database = trial.truth, trial.queries, trial.split.train
    assert truth
    if not len(database) or (truth.queries and not trial.data.is_among(truth.queries).any()):
        raise PictierError(f"None of the {'queries' if len(database) else 'images to search'} is left.")
    blocks = (grades_of(trial, queries[places], database) for places in query_blocks(trial))
    has_relevant = np.concatenate([(grades == RELEVANT).any(axis=1) for grades in blocks])
    if not has_relevant.any():
        raise PictierError(
            f"No query has a relevant image in retrieval {truth.name}, so nothing can be scored."
        )
    if truth.positions and (lost := [name for name in trial.images.names if name not in truth.positions]):
        yield (
            f"{counted(len(lost), 'image has', 'images have')} no position ({_some(lost)}). Such an image is "
            "ignored when it appears in a ranking."
        )
    if alone := trial.data.names(queries[~has_relevant]):
        yield (
            f"Of {counted(len(queries), 'query', 'queries')}, {counted(len(alone), 'has', 'have')} no "
            f"relevant image ({_some(alone)}). The scores use only the other {has_relevant.sum():,}."
        )


def _of_classes(trial: Trial) -> Iterator[str]:
    labels, classes = trial.data.labels, trial.data.classes
    if not classes or not len(trial.split.test):
        return
    tested = np.setdiff1d(labels[trial.split.test], [-1])
    if not len(tested):
        yield "The test images have no labels, so classification is not scored."
    elif len(tested) == 1:
        yield (
            f"The test images are all of one class, {classes[tested[0]]!r}, so classification F is not "
            "meaningful."
        )
    if unseen := [classes[code] for code in np.setdiff1d(tested, labels[trial.split.train])]:
        advice = " Are the splits' folders laid out alike?" if len(unseen) == len(tested) else ""
        yield (
            f"{counted(len(unseen), 'class has', 'classes have')} test images but no training image, "
            f"and can never be predicted: {_some(unseen)}.{advice}"
        )


def _of_validation(trial: Trial) -> Iterator[str]:
    if 0 < len(trial.split.validation) < _FEW_VALIDATION_IMAGES:
        yield (
            f"With under {_FEW_VALIDATION_IMAGES} validation images, the choice of setting is partly chance. "
            "The spread over several repeats shows how much it varies."
        )


def _of_classifier(trial: Trial) -> Iterator[str]:
    if trial.leave_one_out and trial.classifier_learns:
        yield (
            f"classifier={trial.classifier.name} leaves out 1 image in {LEAVE_OUT_FOLDS} at a time, and is "
            "not tuned or calibrated, as there are no validation images. Use split.folds=5 to get "
            "validation images."
        )


def _of_sizes(trial: Trial) -> Iterator[str]:
    sizes, labels = image_sizes(trial.images.stats).astype(np.float32), trial.data.labels
    if not trial.data.classes or len(trial.queries) < _FEWEST_QUERIES_TO_TELL or (sizes == sizes[0]).all():
        return
    neighbours = flat_search(trial, FlatVectors(trial, sizes, sizes.__getitem__)).of_queries.ids[
        :, : trial.settings.index.k
    ]
    scores = classification_scores(labels[trial.queries], vote(neighbours, labels[trial.flat_order]))
    chance = 1 / len(trial.data.classes)
    if scores["classification_f"] > chance + _LEAK_SHARE * (1 - chance):
        yield (
            "This data set gives its labels away. Width and height alone classify it far above chance, so a "
            "descriptor that depends on image size gets inflated scores."
        )


def _some(names: Sequence[str]) -> str:
    return ", ".join([*map(repr, names[:_NAMED]), *(["..."] if len(names) > _NAMED else [])])
