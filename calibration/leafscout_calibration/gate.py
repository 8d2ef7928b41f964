"""The accuracy gate: each variant's answers for the same photographs, and when they stray too far."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from leafscout.core.arrays import Floats, Ints
from leafscout.core.boxes import same_leaf
from leafscout.core.images import FULL_HD_WH
from leafscout.core.terminal import progress
from leafscout.inference.cpu import CpuEngine
from leafscout.inference.detector import Detector
from leafscout.inference.engine import LESION
from leafscout.inference.levels import plan_levels
from leafscout.inference.model import FIRST_LABEL, NO_LEAF, Manifest, Model, Variant
from leafscout.inference.onnx_graph import Array
from leafscout.inference.results import Candidate
from leafscout.inference.verdict import class_probabilities, leaves_no_doubt, predictions_of, problem_classes
from leafscout_export.samples import Sample, frames

MOST_LOSS = 0.01
"""Of accuracy, over all the labelled photographs."""
MOST_CLASS_LOSS = 0.05
MOST_CHANGED_VERDICTS = 0.03
MOST_LOST_CANDIDATES = 0.03
MOST_DRIFT = 0.08
"""Of a patch's probabilities, or of a cell's lesion score. This needs no labels, and few photographs."""

_CLEARLY = 0.1
"""A candidate this far over the threshold must survive. One nearer to it comes and goes with any noise."""
_NOTABLE = 0.1
_DISEASED = 1


@dataclass(frozen=True)
class Classified:
    """The classifier's answer for each sample."""

    probabilities: Floats
    labels: Ints
    """The likeliest of the model's labels, by its place among them."""
    verdicts: Ints
    """A number for each of diseased, no leaf, uncertain and healthy."""


@dataclass(frozen=True)
class Scanned:
    """The scout's answers for the frames that the samples make."""

    lesion: Floats
    candidates: tuple[tuple[Candidate, ...], ...]


def classify(model: Model, variant: Variant, samples: Sequence[Sample]) -> Classified:
    """Judge each sample as a close-up. No variant's answer depends on the batch."""
    engine, manifest, scores = CpuEngine(model, "fp32", variant), model.manifest, []
    for sample in progress(samples):
        engine.load(sample.patch, [])
        scores.append(engine.classify([(0, 0, manifest.patch_px, manifest.patch_px)]).scores)
    probabilities = class_probabilities(np.concatenate(scores), model.prototypes)
    disease, thresholds = probabilities[:, problem_classes(manifest)].sum(axis=1), manifest.thresholds
    tests = [disease >= thresholds.close_up, probabilities[:, NO_LEAF] > 0.5, disease > thresholds.clear]
    return Classified(
        probabilities, probabilities[:, FIRST_LABEL:].argmax(1), np.select(tests, [_DISEASED, 2, 3])
    )


def glance_fault(model: Model, samples: Sequence[Sample], expected: Classified) -> str | None:
    """Say how often a glance is sure of another verdict than the full view's, if it is too often."""
    engine, manifest = CpuEngine(model, "int8"), model.manifest
    box, changed = (0, 0, manifest.patch_px, manifest.patch_px), []
    for sample, verdict in zip(samples, expected.verdicts, strict=True):
        engine.load(sample.patch, [])
        if outputs := engine.glance([box]):
            [glanced] = predictions_of(model, [Candidate(box, box, 1.0)], outputs)
            changed.append(
                leaves_no_doubt(manifest, glanced) and (glanced.disease > 0.5) != (verdict == _DISEASED)
            )
    too_many = _beyond_chance(np.array(changed), MOST_LOSS)
    return f"changes {np.mean(changed):.0%} of verdicts at a glance" if too_many else None


def scan(model: Model, variant: Variant, samples: Sequence[Sample]) -> Scanned:
    """Run the first stage on 1080p frames, as the device does."""
    engine = CpuEngine(model, "fp32", variant)
    detector, levels = Detector(model, backend=engine), plan_levels(FULL_HD_WH, model.manifest.leaf_px)
    logits, candidates = [], []
    for frame in frames(samples):
        candidates.append(detector.scan(frame).candidates)
        engine.load(frame, levels)
        logits.append(engine.scan(0, (0, 0, *levels[0]))[LESION])
    return Scanned(1 / (1 + np.exp(-np.clip(logits, -20, 20))), tuple(candidates))


def truths(manifest: Manifest, samples: Sequence[Sample]) -> Ints:
    """Return each sample's place among the model's labels, or -1 if it has none of them."""
    places = {label: place for place, label in enumerate(manifest.labels)}
    return np.array([places.get(sample.label or "", -1) for sample in samples])


def probability_drift(found: Classified, expected: Classified) -> float:
    """Return the mean share of probability that moved to other classes."""
    return float(np.abs(found.probabilities - expected.probabilities).sum(axis=1).mean() / 2)


def lesion_drift(found: Scanned, expected: Scanned) -> float:
    """Return the mean change in lesion score, over the cells where either score is not negligible."""
    notable = ~(np.maximum(found.lesion, expected.lesion) < _NOTABLE)
    return float(np.abs(found.lesion - expected.lesion)[notable].sum() / max(int(notable.sum()), 1))


def candidates_kept(manifest: Manifest, found: Scanned, expected: Scanned) -> Array:
    """Say, for each clear candidate of FP32's, whether this variant shows the classifier that leaf too."""
    return np.array(
        [
            bool(same_leaf(candidate.box, [other.patch for other in others]).any())
            for wanted, others in zip(expected.candidates, found.candidates, strict=True)
            for candidate in wanted
            if candidate.relevance >= manifest.thresholds.relevance + _CLEARLY
        ],
        bool,
    )


def classifier_fault(manifest: Manifest, truth: Ints, found: Classified, expected: Classified) -> str | None:
    """Say what a variant of the classifier loses, if it is too much."""
    if not (drift := probability_drift(found, expected)) <= MOST_DRIFT:  # NaN fails too.
        return f"moves its probabilities by {drift:.2f}"
    change = (expected.labels == truth).astype(int) - (found.labels == truth)
    groups = [("the labelled pictures", truth >= 0, MOST_LOSS)]
    groups += [(label, truth == place, MOST_CLASS_LOSS) for place, label in enumerate(manifest.labels)]
    for name, members, limit in groups:
        if _beyond_chance(change[members], limit):
            return f"loses {100 * change[members].mean():.1f} points on {name}"
    return verdict_fault(found, expected)


def verdict_fault(found: Classified, expected: Classified) -> str | None:
    """Say how many verdicts differ, if it is too many."""
    changed = found.verdicts != expected.verdicts
    return (
        f"changes {changed.mean():.0%} of verdicts"
        if _beyond_chance(changed, MOST_CHANGED_VERDICTS)
        else None
    )


def scout_fault(manifest: Manifest, found: Scanned, expected: Scanned) -> str | None:
    """Say what a variant of the scout loses, if it is too much."""
    if not (drift := lesion_drift(found, expected)) <= MOST_DRIFT:
        return f"moves its lesion scores by {drift:.2f}"
    lost = ~candidates_kept(manifest, found, expected)
    return (
        f"loses {lost.mean():.0%} of its candidates" if _beyond_chance(lost, MOST_LOST_CANDIDATES) else None
    )


def _beyond_chance(losses: Array, limit: float) -> bool:
    """Say whether losses (1) less gains (-1) exceed a share by more than 1.5 standard errors.

    Without that margin, one leaf on a boundary would decide for a class of fifteen.
    """
    return bool(losses.sum() > limit * len(losses) + 1.5 * math.sqrt(np.count_nonzero(losses)))
