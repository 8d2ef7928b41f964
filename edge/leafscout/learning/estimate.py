"""How well learning went, on photographs and remembered patches that the fit did not see."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from leafscout.core.arrays import Floats
from leafscout.core.labels import NO_LEAF_LABEL
from leafscout.core.proportion import Proportion
from leafscout.inference.engine import PatchOutputs
from leafscout.inference.model import UNNAMED, Manifest, Model
from leafscout.inference.results import Result
from leafscout.inference.verdict import class_probabilities, conclude, predictions_of
from leafscout.learning.examples import Study
from leafscout.learning.prototypes import HeadFunction, scoring_as

_FOLDS = 4


@dataclass(frozen=True)
class ClassEstimate:
    """The share of one subfolder's photographs that are judged rightly."""

    label: str
    photographs: int
    before: Proportion
    after: Proportion
    """Each photograph judged by a model that was fitted without it."""


@dataclass(frozen=True)
class Estimate:
    """What was gained, and what was kept."""

    classes: tuple[ClassEstimate, ...]
    kept: Proportion
    """The remembered patches that have the same class as before."""

    def as_json(self) -> dict[str, Any]:
        """Return the figures that the model file keeps."""
        classes = {
            one.label: {
                "photographs": one.photographs,
                "before": one.before.as_json(),
                "after": one.after.as_json(),
            }
            for one in self.classes
        }
        return {"classes": classes, "kept": self.kept.as_json()}


def cross_validate(
    old: Model,
    head: HeadFunction,
    fit: Callable[[Sequence[Study], Floats], Model],
    studies: Sequence[Study],
    memory: Floats,
) -> Estimate:
    """Fit without each quarter of the photographs and of the memory in turn, and judge that quarter."""
    folds, memory_folds = _folds(studies), np.arange(len(memory)) % _FOLDS
    before, after, kept = defaultdict(list), defaultdict(list), []
    for fold in range(_FOLDS):
        model = fit(
            [s for s, own in zip(studies, folds, strict=True) if own != fold], memory[memory_folds != fold]
        )
        for study in (s for s, own in zip(studies, folds, strict=True) if own == fold):
            after[study.label].append(_right(judge_again(model, head, study), study.label, model.manifest))
        kept += _unchanged(old, model, head, memory[memory_folds == fold])
    for study in studies:
        before[study.label].append(_right(judge_again(old, head, study), study.label, model.manifest))
    classes = (ClassEstimate(k, len(v), Proportion.of(v), Proportion.of(after[k])) for k, v in before.items())
    return Estimate(tuple(classes), Proportion.of(kept))


def judge_again(model: Model, head: HeadFunction, study: Study) -> Result:
    """Return what `detect` would say of a photograph with this model, without running the networks."""
    predictions = study.predictions
    if predictions:
        embedding, maps = (
            np.stack([r.embedding for r in predictions]),
            np.stack([r.maps for r in predictions]),
        )
        scores, placed = scoring_as(model, head)(embedding, model.prototypes)
        predictions = predictions_of(
            model, study.scan.candidates, PatchOutputs(scores, embedding, placed, maps)
        )
    return conclude(model.manifest, study.scan, predictions, None)


def _folds(studies: Sequence[Study]) -> list[int | None]:
    """Cut each class into runs of its file names, since neighbours often show the same leaf.

    The only photograph that teaches a class cannot be held out.
    """
    alike = defaultdict(list)
    for index, study in enumerate(studies):
        alike[study.label, bool(study.examples)].append(index)
    folds: list[int | None] = [None] * len(studies)
    for (_, teaches), indices in alike.items():
        if len(indices) > 1 or not teaches:
            for place, index in enumerate(indices):
                folds[index] = place * _FOLDS // len(indices)
    return folds


def _right(result: Result, label: str, manifest: Manifest) -> bool:
    if label in manifest.problems:
        return result.verdict == "diseased" and result.label == label
    return result.verdict == ("no_leaf" if label == NO_LEAF_LABEL else "healthy")


def _unchanged(old: Model, new: Model, head: HeadFunction, memory: Floats) -> list[bool]:
    """Compare the answers for the patches to which the old model gave a definite class."""
    if not len(memory):
        return []
    was, now = (
        class_probabilities(scoring_as(m, head)(memory, m.prototypes)[0], m.prototypes) for m in (old, new)
    )
    definite = (was.max(axis=1) > 0.5) & (was.argmax(axis=1) != UNNAMED)
    same: list[bool] = (was.argmax(axis=1) == now.argmax(axis=1))[definite].tolist()
    return same
