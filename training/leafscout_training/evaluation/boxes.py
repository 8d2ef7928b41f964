"""How well the detections' boxes match the diseased leaves that were boxed by hand."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from leafscout.core.boxes import Box, overlaps
from leafscout.core.proportion import Proportion
from leafscout.inference.results import Detection

LEAST_IOU = 0.5


@dataclass(frozen=True, slots=True)
class Match:
    """A labelled box and the detection that found it. One of the two may be missing."""

    truth: str | None
    answer: str | None


def match_boxes(labelled: Sequence[tuple[str, Box]], detections: Sequence[Detection]) -> list[Match]:
    """Let each detection, the most confident first, take the free box that it overlaps most."""
    free, matches = list(labelled), []
    for found in sorted(detections, key=lambda found: -found.confidence):
        ious = overlaps(found.box, [box for _, box in free])[0]
        truth = free.pop(int(ious.argmax()))[0] if free and ious.max() >= LEAST_IOU else None
        matches.append(Match(truth, found.label))
    return matches + [Match(label, None) for label, _ in free]


def box_figures(matches: Sequence[Match]) -> dict[str, Any] | None:
    """Return precision and recall whatever the name, and by label with the name right as well."""
    if not matches:
        return None
    labels = sorted({label for match in matches for label in (match.truth, match.answer) if label})
    return {
        "iou": LEAST_IOU,
        "precision": Proportion.of(match.truth for match in matches if match.answer).as_json(),
        "recall": Proportion.of(match.answer for match in matches if match.truth).as_json(),
        "classes": {
            label: {
                "precision": Proportion.of(m.truth == label for m in matches if m.answer == label).as_json(),
                "recall": Proportion.of(m.answer == label for m in matches if m.truth == label).as_json(),
            }
            for label in labels
        },
    }
