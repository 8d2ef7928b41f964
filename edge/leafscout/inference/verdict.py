"""From the classifier's scores to detections and a verdict."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from leafscout.core.arrays import Floats
from leafscout.core.boxes import Box, same_leaf
from leafscout.core.diagnosis import Alternative
from leafscout.inference.engine import LEAF_SHARE, LESION_SHARE, PatchOutputs
from leafscout.inference.model import FIRST_LABEL, NO_LEAF, UNNAMED, Manifest, Model, Prototypes
from leafscout.inference.results import Candidate, Detection, Evidence, Prediction, Result, Scan, Verdict

_HARDLY_A_LEAF = 0.035
"""One healthy close-up in a hundred is thought this likely to be no leaf. Fruit among foliage often is."""
_SURELY_CLEAN, _SURELY_DISEASED = 0.05, 0.98
_SURE_NAME = 0.7
_CLOSER = 0.7
"""The side of a closer view, as a share of the picture's."""


def class_probabilities(scores: Floats, prototypes: Prototypes) -> Floats:
    """Return patches x classes. A class has the summed probability of its prototypes."""
    odds = np.exp(scores.astype(np.float64) - scores.max(axis=1, keepdims=True))
    summed: Floats = odds @ np.eye(prototypes.classes.max() + 1)[prototypes.classes]
    probabilities: Floats = summed / odds.sum(axis=1, keepdims=True)
    return probabilities


def problem_classes(manifest: Manifest) -> list[int]:
    """Return the class numbers that count as disease."""
    return [UNNAMED, *(FIRST_LABEL + manifest.labels.index(label) for label in manifest.problems)]


def predictions_of(model: Model, candidates: Sequence[Candidate], outputs: PatchOutputs) -> list[Prediction]:
    """Turn an engine's outputs into one prediction for each candidate."""
    prototypes = model.prototypes
    probabilities = class_probabilities(outputs.scores, prototypes)
    disease = probabilities[:, problem_classes(model.manifest)].sum(axis=1).tolist()
    cosines = outputs.placed @ prototypes.vectors.T / np.linalg.norm(prototypes.vectors, axis=1)
    nearness = np.full(probabilities.shape, -1.0)
    np.maximum.at(nearness.T, prototypes.classes, cosines.T)
    columns = candidates, probabilities, disease, nearness, outputs.embedding, outputs.maps
    return [Prediction(*row) for row in zip(*columns, strict=True)]


def leaves_no_doubt(manifest: Manifest, glanced: Prediction) -> bool:
    """Say whether a glance at a patch is so sure that the full view would give the same verdict."""
    return glanced.disease <= _SURELY_CLEAN or glanced.disease >= max(
        _SURELY_DISEASED, manifest.thresholds.region
    )


def closer_views(manifest: Manifest, prediction: Prediction) -> list[Candidate]:
    """Return two corners of a diseased close-up whose name is in doubt: they show its spots larger."""
    if not prediction.candidate.whole or prediction.disease < manifest.thresholds.close_up:
        return []
    if prediction.probabilities.max() >= _SURE_NAME:
        return []
    return corners_of(prediction.candidate)


def corners_of(close_up: Candidate) -> list[Candidate]:
    """Return the views that vote on a doubtful name."""
    *_, width, height = close_up.patch
    x, y = int(width * (1 - _CLOSER)), int(height * (1 - _CLOSER))
    corners = (0, 0, width - x, height - y), (x, y, width, height)
    return [Candidate(corner, corner, close_up.relevance) for corner in corners]


def renamed(manifest: Manifest, prediction: Prediction, closer: Sequence[Prediction]) -> Prediction:
    """Let closer views vote on the name alone. One that misses the lesion must not change the verdict."""
    problems, probabilities = problem_classes(manifest), prediction.probabilities.copy()
    votes = np.sum([view.probabilities[problems] for view in (prediction, *closer)], axis=0)
    probabilities[problems] = votes / votes.sum() * prediction.disease
    return replace(prediction, probabilities=probabilities)


def conclude(manifest: Manifest, scan: Scan, predictions: Sequence[Prediction], source: str | None) -> Result:
    """Judge a frame by its scan and by the predictions of its candidates."""
    thresholds = manifest.thresholds
    leaf_px = round(scan.leaf_px) if scan.leaf_px else None
    result = partial(Result, source, *scan.size_wh, leaf_px=leaf_px, canopy=scan.canopy)
    whole = next((prediction for prediction in predictions if prediction.candidate.whole), None)
    if sick := _diseased(manifest, whole, [part for part in predictions if part is not whole]):
        ranked = sorted(((_detection(manifest, s, p), p) for s, p in sick), key=lambda x: -x[0].confidence)
        detections = tuple(detection for detection, _ in ranked)
        first, named = detections[0], _named(manifest, ranked[0][1])
        return result("diseased", first.label, first.confidence, detections, None, named)
    has_plant = scan.foliage >= thresholds.plant
    if scan.reason or (whole.probabilities[NO_LEAF] > 0.5 if whole else not has_plant):
        return result(
            "no_leaf", None, None, reason=scan.reason or ("not_a_leaf" if has_plant else "no_plant")
        )
    in_doubt = len(predictions) < len(scan.candidates) + scan.unjudged or any(
        p.disease >= (thresholds.clear if p is whole else thresholds.close_up) for p in predictions
    )
    in_doubt |= bool(whole and whole.probabilities[NO_LEAF] > _HARDLY_A_LEAF)
    verdict: Verdict = "uncertain" if in_doubt else "healthy"
    named = _named(manifest, _overall(manifest, scan, whole, predictions))
    harmless = [label for label in manifest.labels if label not in manifest.problems]
    label = max(manifest.labels if in_doubt or not harmless else harmless, key=named.__getitem__)
    return result(verdict, label, round(named[label], 4), probabilities=named)


def _diseased(
    manifest: Manifest, whole: Prediction | None, parts: Sequence[Prediction]
) -> list[tuple[Prediction, Floats]]:
    """Return the predictions that are detections, each with the probabilities that name it."""
    thresholds = manifest.thresholds
    sick = _one_a_leaf([part for part in parts if part.disease >= thresholds.region])
    if whole is None or whole.disease < thresholds.close_up:
        return [(part, part.probabilities) for part in sick]
    if not sick:
        return [(whole, whole.probabilities)]
    # The leaves of a diseased close-up are views of one plant: together they name it better.
    together = (whole.probabilities + np.mean([part.probabilities for part in sick], axis=0)) / 2
    if whole.candidate.box != whole.candidate.patch:
        inside = same_leaf(whole.candidate.box, [part.candidate.box for part in sick])
        sick = [whole, *(part for part, within in zip(sick, inside, strict=True) if not within)]
    return [(prediction, together) for prediction in sick]


def lesions_lie_in(prediction: Prediction, boxes: Iterable[Box]) -> bool:
    """Say whether the centre of what the classifier saw as lesions lies in any of the picture's boxes."""
    lesion, (left, top, right, bottom) = prediction.maps[LESION_SHARE] + 1e-6, prediction.candidate.patch
    x = float(np.linspace(left, right, lesion.shape[1]) @ lesion.sum(axis=0) / lesion.sum())
    y = float(np.linspace(top, bottom, lesion.shape[0]) @ lesion.sum(axis=1) / lesion.sum())
    return any(x0 <= x <= x1 and y0 <= y <= y1 for x0, y0, x1, y1 in boxes)


def _one_a_leaf(sick: Sequence[Prediction]) -> list[Prediction]:
    """Drop a patch whose lesions lie in the box of a more relevant one: it saw the fringe of that leaf."""
    kept: list[Prediction] = []
    for prediction in sorted(sick, key=lambda prediction: -prediction.candidate.relevance):
        if not (kept and lesions_lie_in(prediction, (other.candidate.box for other in kept))):
            kept.append(prediction)
    return kept


def _overall(
    manifest: Manifest, scan: Scan, whole: Prediction | None, predictions: Sequence[Prediction]
) -> Floats:
    """Return class probabilities for a frame that has no detection."""
    worst = whole or max(predictions, key=lambda prediction: prediction.disease, default=None)
    if worst and (worst is whole or worst.disease >= manifest.thresholds.close_up):
        return worst.probabilities
    disease, problems = worst.disease if worst else scan.lesion, problem_classes(manifest)
    probabilities = np.full(FIRST_LABEL + len(manifest.labels), 0.0)
    probabilities[problems] = disease / len(problems)
    harmless = [label for label in manifest.labels if label not in manifest.problems]
    if harmless:
        label = "healthy" if "healthy" in harmless else harmless[0]
        probabilities[FIRST_LABEL + manifest.labels.index(label)] = 1 - disease
    return probabilities


def _named(manifest: Manifest, probabilities: Floats) -> dict[str, float]:
    return dict(zip(manifest.labels, probabilities[FIRST_LABEL:].tolist(), strict=True))


def _detection(manifest: Manifest, prediction: Prediction, probabilities: Floats) -> Detection:
    named, thresholds = _named(manifest, probabilities), manifest.thresholds
    best, *others = sorted(manifest.problems, key=lambda label: -named[label])[:3]
    near = prediction.nearness[FIRST_LABEL + manifest.labels.index(best)] >= thresholds.nearness
    leaf, lesion = prediction.maps[LEAF_SHARE], prediction.maps[LESION_SHARE]
    return Detection(
        best,
        round(named[best], 4),
        bool(near and named[best] >= thresholds.look_alikes.get(best, thresholds.identified)),
        prediction.candidate.box,
        Evidence(prediction.candidate.patch, lesion),
        alternatives=tuple(Alternative(label, round(named[label], 4)) for label in others),
        severity=round(float(lesion.sum() / max(leaf.sum(), 1e-6)), 2),
    )
