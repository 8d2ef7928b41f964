"""From a folder of photographs to a model that knows them, with an estimate of how well."""

import copy
import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from leafscout.core.arrays import Floats
from leafscout.core.errors import LeafscoutError
from leafscout.core.labels import NO_LEAF_LABEL
from leafscout.core.terminal import printable
from leafscout.inference.cpu import Head
from leafscout.inference.detector import Detector
from leafscout.inference.model import UNNAMED, Manifest, Model
from leafscout.learning.classes import class_numbers, extend_manifest
from leafscout.learning.estimate import Estimate, cross_validate
from leafscout.learning.examples import Study, study_all
from leafscout.learning.false_alarms import suppress_false_alarms
from leafscout.learning.fitting import Examples, fit_discriminants, fit_prototypes
from leafscout.learning.memory import forget, read_memory, with_memory
from leafscout.learning.pictures import read_classes
from leafscout.learning.prototypes import HeadFunction, scoring_as

_ENOUGH_PHOTOS = 10
_REMEMBERED_A_CLASS = 60

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Learned:
    """A complete model, and how learning went."""

    model: Model
    estimate: Estimate
    unusable: int
    """How many photographs could not be read or judged."""


def learn(
    detector: Detector, source: Path, harmless: Sequence[str] = (), label: str | None = None
) -> Learned:
    """Add or adapt one class of the detector's model for each label of the source's pictures."""
    # What is learned from full views would not hold for glances, so the new model takes none.
    detector = copy.copy(detector)
    model = detector.model = replace(
        detector.model, manifest=replace(detector.model.manifest, glance_px=None)
    )
    classes = read_classes(source, model.manifest, label)
    manifest = extend_manifest(model.manifest, classes, harmless)
    memory, head = read_memory(model), Head(model)
    studies, unusable = study_all(detector, classes, manifest.problems)
    for name in classes:
        _check_class(name, [study for study in studies if study.label == name], model.manifest)

    fit = partial(_fit, model, head, manifest)
    memory = forget(memory, [embedding for study in studies for embedding in study.examples])
    estimate = cross_validate(model, head, fit, studies, memory)
    learned = with_memory(fit(studies, memory), np.vstack([memory, *_worth_remembering(studies)]))
    return Learned(replace(learned, manifest=_credited(manifest, estimate)), estimate, unusable)


def _fit(
    old: Model, head: HeadFunction, manifest: Manifest, studies: Sequence[Study], memory: Floats
) -> Model:
    """Adapt the harmless classes that the model has, then teach the others. Neither undoes the other."""
    numbers, prototypes = class_numbers(manifest), old.prototypes
    known, head = class_numbers(old.manifest), scoring_as(old, head)
    harmless = [label for label in known if label not in manifest.problems]
    for label in harmless:
        if examples := [e for study in studies if study.label == label for e in study.examples]:
            wrong = [UNNAMED, *(known[name] for name in known if name in manifest.problems)]
            if label == NO_LEAF_LABEL:
                wrong += [known[name] for name in harmless if name != label]
            others = [e for study in studies if study.label in manifest.problems for e in study.examples]
            prototypes = suppress_false_alarms(
                head, prototypes, np.stack(examples), known[label], wrong, np.vstack([memory, *others])
            )
            memory = np.vstack([memory, *examples])
    # Each photograph has the same weight, however many patches it has.
    taught = [(s.label, [*s.examples, *s.corners]) for s in studies if s.label not in harmless]
    if rows := [(e, numbers[label], 1 / len(views)) for label, views in taught for e in views]:
        shown = Examples(*map(np.array, zip(*rows, strict=True)))
        discriminants = fit_discriminants(shown, memory, len(prototypes.classes))
        prototypes = fit_prototypes(head, prototypes, shown, memory)
        return discriminants.added_to(replace(old, manifest=manifest, prototypes=prototypes))
    return replace(old, manifest=manifest, prototypes=prototypes)


def _check_class(label: str, studies: Sequence[Study], known: Manifest) -> None:
    name, patchless = printable(label), sum(not study.examples for study in studies)
    if not studies:
        raise LeafscoutError(f"no photograph of {name} can be used: replace them, or remove their subfolder")
    if patchless == len(studies) and label not in class_numbers(known):
        raise LeafscoutError(f"no leaf stands out in the photographs of {name}: take them from closer")
    if patchless:
        _log.warning("%s: %d of %d photographs have no patch to learn from", name, patchless, len(studies))
    if len(studies) < _ENOUGH_PHOTOS:
        _log.warning("%s: twenty photographs would teach it better than %d", name, len(studies))


def _worth_remembering(studies: Sequence[Study]) -> list[Floats]:
    """Return examples of each class, from as many photographs as can be, for the next `learn` to keep."""
    ranked = sorted(
        ((place, study.label, example) for study in studies for place, example in enumerate(study.examples)),
        key=lambda row: row[0],
    )
    taken: Counter[str] = Counter()
    kept = []
    for _, label, example in ranked:
        taken[label] += 1
        if taken[label] <= _REMEMBERED_A_CLASS:
            kept.append(example)
    return kept


def _credited(manifest: Manifest, estimate: Estimate) -> Manifest:
    counts = ", ".join(f"{one.photographs} of {one.label}" for one in estimate.classes)
    return replace(
        manifest,
        trained_on=(*manifest.trained_on, f"own photographs, by `leafscout learn`: {counts}"),
        figures={**manifest.figures, "learned": [*manifest.figures.get("learned", []), estimate.as_json()]},
    )
