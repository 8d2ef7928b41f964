"""What a site's false alarms change: patches that look like them, and no more diseased, become healthy.

Anybody may press the wrong button, so one lesson covers only near copies of its own patch. Reaching further
takes several different lessons, all nearer to the patch than the diseases that the model remembers.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from leafscout.core.arrays import Floats
from leafscout.core.errors import ModelError
from leafscout.inference.cpu import Head
from leafscout.inference.engine import PatchOutputs
from leafscout.inference.model import FIRST_LABEL, Model
from leafscout.inference.verdict import problem_classes
from leafscout.learning.false_alarms import MOST_LOST
from leafscout.learning.memory import read_memory
from leafscout.learning.prototypes import scoring_as, unit

_NEAR_COPY = 0.9
"""The cosine between two views of one leaf. Different leaves seldom reach it."""
_NEARER = 0.05
"""By how much the supporting lessons must be nearer than the remembered diseases."""
_NEIGHBOURS = 3
_WORSE = 0.8
"""A lesson does not cover a patch whose disease logit is this far above its own."""
_SURE_QUANTILE = 0.25
"""Nothing is learned from, or done to, a patch that is surer than this share of the remembered diseases."""
_LEFT = 0.04
"""The odds of disease that a covered patch keeps."""


@dataclass(frozen=True)
class Site:
    """Corrects the classifier's scores. Its vectors are embeddings about `centre`, at length 1."""

    centre: Floats
    lessons: Floats
    """Lessons x views x width."""
    ceilings: Floats
    """For each lesson, the disease logit from which it covers nothing."""
    distinct: NDArray[np.bool_]
    """Which lessons are not near copies of an earlier one."""
    diseases: Floats
    confirmed: Floats
    """The diseases that people have confirmed on this site."""
    is_problem: NDArray[np.bool_]
    """By prototype."""
    healthy: int
    """The prototype that takes the covered patches."""
    nearer: float = _NEARER

    def __call__(self, outputs: PatchOutputs) -> PatchOutputs:
        """Return the outputs with the covered patches scored as healthy."""
        scores = outputs.scores.copy()
        covered = self.covers(unit(outputs.embedding - self.centre), _logits(scores, self.is_problem))
        wanted = np.logaddexp.reduce(scores[:, self.is_problem], axis=1) - np.log(_LEFT)
        scores[covered, self.healthy] = np.maximum(scores[:, self.healthy], wanted)[covered]
        return replace(outputs, scores=scores)

    def covers(self, patches: Floats, logits: Floats, remembered: bool = False) -> NDArray[np.bool_]:
        """Say which patches the lessons speak for. A `remembered` one is not its own neighbour."""
        count, views, width = self.lessons.shape
        likeness = (patches @ self.lessons.reshape(-1, width).T).reshape(-1, count, views).max(axis=2)
        confirmed = (patches @ self.confirmed.T).max(axis=1, initial=-1)
        likeness[(logits[:, None] >= self.ceilings) | (likeness <= confirmed[:, None])] = -np.inf
        covered: NDArray[np.bool_] = likeness.max(axis=1) >= _NEAR_COPY
        if (support := max(2, round(math.sqrt(self.distinct.sum())))) <= self.distinct.sum():
            nearest = -np.sort(-patches @ self.diseases.T)[:, int(remembered) :][:, :_NEIGHBOURS]
            covered |= np.sort(likeness[:, self.distinct])[:, -support] > nearest.mean(axis=1) + self.nearer
        return covered


def fit_site(
    model: Model, healthy: Sequence[Floats], confirmed: Sequence[Floats]
) -> tuple[Site | None, list[bool]]:
    """Return the correction, and which of the healthy patches it learned from. Each is views x width."""
    manifest, classes, head = model.manifest, model.prototypes.classes, scoring_as(model, Head(model))
    harmless = [label for label in manifest.labels if label not in manifest.problems]
    is_problem, memory = np.isin(classes, problem_classes(manifest)), read_memory(model)

    def logits_of(embeddings: Floats) -> Floats:
        return _logits(head(embeddings, model.prototypes)[0], is_problem)

    logits = logits_of(memory)
    clear = logits > np.log(manifest.thresholds.region / (1 - manifest.thresholds.region))
    if not harmless or clear.sum() <= _NEIGHBOURS:
        raise ModelError(f"model {manifest.name} has no healthy class, or remembers no diseases to protect")
    number = FIRST_LABEL + manifest.labels.index("healthy" if "healthy" in harmless else harmless[0])
    centre, logits = memory.mean(axis=0), logits[clear]
    diseases, sure = unit(memory[clear] - centre), float(np.quantile(logits, _SURE_QUANTILE))
    guards = unit(np.vstack([memory[:0], *confirmed]) - centre)
    if not healthy:
        return None, []

    lessons = unit(np.stack(healthy) - centre)
    own = logits_of(np.vstack(healthy)).reshape(len(healthy), -1)
    ceilings = np.minimum(own.max(axis=1) + _WORSE, sure)
    hidden = ((lessons @ diseases.T).max(axis=1) >= _NEAR_COPY) & (logits < ceilings[:, None])
    taken = (own.mean(axis=1) < sure) & (hidden.mean(axis=1) <= MOST_LOST)
    taken &= (lessons @ guards.T).max(axis=(1, 2), initial=-1) < _NEAR_COPY
    if not taken.any():
        return None, taken.tolist()
    lessons = lessons[taken]
    distinct = ~np.tril((lessons @ lessons[:, 0].T).max(axis=1) >= _NEAR_COPY, -1).any(axis=1)
    prototype = int(np.flatnonzero(classes == number)[0])
    site = Site(centre, lessons, ceilings[taken], distinct, diseases, guards, is_problem, prototype)
    while site.nearer < 2 and site.covers(diseases, logits, remembered=True).mean() > MOST_LOST:
        site = replace(site, nearer=site.nearer * 2)
    return site, taken.tolist()


def _logits(scores: Floats, is_problem: NDArray[np.bool_]) -> Floats:
    """Return the logarithm of each patch's odds of disease."""
    diseased, other = (np.logaddexp.reduce(scores[:, side], axis=1) for side in (is_problem, ~is_problem))
    return np.asarray(diseased - other)
