"""Calibrates a trained model's confidence, and sets its thresholds, on whole held-out pictures."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from leafscout.core.terminal import progress
from leafscout.inference.detector import Detector
from leafscout.inference.model import FIRST_LABEL, Manifest, Model, Thresholds
from leafscout.inference.results import Prediction, Scan
from leafscout.inference.verdict import problem_classes
from leafscout.sources.pictures import load_picture
from leafscout_network.engine import TorchEngine
from leafscout_network.hybrid import Hybrid
from leafscout_training.corpus.entries import Entry, allowed_classes
from leafscout_training.working_range import frame_thresholds, run_trials, working_range

_ENOUGH = 20
"""With fewer pictures of a kind than this, a threshold keeps the value that it has."""

_MOST = 600
_FALSE_ALARMS = 0.03
_PASSED = 0.95
_RIGHT_NAMES = 0.95
_NEAR = 0.97
_WRONG_LABELS = 0.02
"""Allows for wrong labels, a few of which would otherwise make every answer less sure."""


@dataclass(frozen=True)
class _Seen:
    allowed: frozenset[int]
    diseased: bool
    left_out: bool
    scan: Scan
    predictions: list[Prediction]


def fit_thresholds(model: Hybrid, entries: Sequence[Entry], given: Thresholds | None = None) -> Manifest:
    """Set the head's temperature, and return the manifest with its thresholds and its working range.

    Photographs on a plain ground are too easy to set anything by, unless there are no others.
    """
    held_out = [entry for entry in entries if entry.photo.split == "val" and entry.photo.label]
    held_out = [entry for entry in held_out if entry.source.kind != "plain"] or held_out
    held_out = held_out[:: len(held_out) // _MOST + 1]
    _set_temperature(model, held_out)
    manifest = replace(model.manifest, thresholds=given or _for_close_ups(model, held_out))
    in_memory = Model(manifest, model.classifier.prototype_arrays(), {})
    if not (trials := run_trials(in_memory, TorchEngine(model), entries)):
        return manifest
    thresholds = given or frame_thresholds(trials, manifest.thresholds)
    figures = {key: value for key, value in manifest.figures.items() if key != "working_range"}
    if measured := working_range(trials, thresholds):
        figures["working_range"] = measured
    return replace(manifest, thresholds=thresholds, figures=figures)


def _for_close_ups(model: Hybrid, entries: Sequence[Entry]) -> Thresholds:
    """A site that was left out of training decides, where it needs more than the others do."""
    seen, thresholds = _examine(model, entries), model.manifest.thresholds
    clean, diseased = [s for s in seen if not s.diseased], [s for s in seen if s.diseased]
    if len(diseased) >= _ENOUGH:
        relevance = _quantile([s.scan.lesion for s in diseased], 1 - _PASSED, 0.4, 0.6)
        thresholds = _for_names(
            replace(thresholds, relevance=relevance), diseased, problem_classes(model.manifest)
        )
    if groups := [group for group in (clean, [s for s in clean if s.left_out]) if len(group) >= _ENOUGH]:
        close_up = max(_above_alarms(group, True, 0.6, 0.85) for group in groups)
        region = max(_above_alarms(group, False, 0.85, 0.98) for group in groups)
        thresholds = replace(thresholds, close_up=close_up, region=region)
    return thresholds


def _above_alarms(clean: Sequence[_Seen], whole: bool, low: float, high: float) -> float:
    worst = [max((p.disease for p in s.predictions if p.candidate.whole == whole), default=0) for s in clean]
    return _quantile(worst, 1 - _FALSE_ALARMS, low, high)


def _examine(model: Hybrid, entries: Sequence[Entry], most: int | None = None) -> list[_Seen]:
    manifest = model.manifest
    detector = Detector(Model(manifest, model.classifier.prototype_arrays(), {}), backend=TorchEngine(model))
    problems, seen = frozenset(problem_classes(manifest)), []
    for entry in progress(entries):
        scan = detector.scan(load_picture(entry.photo.path))
        allowed = allowed_classes(str(entry.photo.label), manifest)
        predictions = detector.examine(scan.candidates[:most])
        seen.append(_Seen(allowed, allowed <= problems, entry.left_out, scan, predictions))
    return seen


@torch.no_grad()
def _set_temperature(model: Hybrid, entries: Sequence[Entry]) -> None:
    """Scale the head's scores to the least cross-entropy."""
    classifier = model.classifier
    seen = [(s.allowed, s.predictions[0].embedding) for s in _examine(model, entries, 1) if s.predictions]
    if len(seen) < _ENOUGH:
        return
    embeddings = torch.from_numpy(np.stack([embedding for _, embedding in seen])).to(classifier.offsets)
    wrong = torch.tensor([[k not in allowed for k in range(classifier.class_count)] for allowed, _ in seen])
    start = float(classifier.head.log_scale)

    def loss_at(log_scale: float) -> float:
        classifier.head.log_scale.fill_(log_scale)
        right = classifier.decide(embeddings).cpu().masked_fill(wrong, -1e4).logsumexp(1).exp()
        return -float((right + _WRONG_LABELS).log().mean())

    classifier.head.log_scale.fill_(min((start + step / 20 for step in range(-12, 7)), key=loss_at))


def _for_names(thresholds: Thresholds, diseased: Sequence[_Seen], problems: Sequence[int]) -> Thresholds:
    """Find the lowest confidence from which names are right often enough, and how near the right ones lie."""
    guesses = []
    for seen in diseased:
        if len(seen.allowed) == 1 and seen.predictions:
            prediction = seen.predictions[0]
            best = max((k for k in problems if k >= FIRST_LABEL), key=prediction.probabilities.__getitem__)
            guesses.append((prediction.probabilities[best], best in seen.allowed, prediction.nearness[best]))
    if len(guesses) < _ENOUGH:
        return thresholds
    confidence, right, nearness = np.array(sorted(guesses, reverse=True)).T
    # One right name and one wrong one are added (Laplace's rule), as a few dozen may be right by luck.
    trusted = confidence[right.cumsum() + 1 >= _RIGHT_NAMES * (np.arange(1, len(right) + 1) + 2)]
    identified = round(float(np.clip(trusted.min(initial=1), 0.85, 0.97)), 3)
    return replace(
        thresholds,
        identified=identified,
        look_alikes={},
        nearness=_quantile(nearness[right > 0], 1 - _NEAR, -1, 1),
    )


def _quantile(values: Sequence[float], share: float, low: float, high: float) -> float:
    return round(float(np.clip(np.quantile(values, share), low, high)), 3) if len(values) else low
