"""What inference hands on. The fields of `Result` and `Detection` are those of `detect --json`."""

from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from leafscout.core.arrays import Floats
from leafscout.core.boxes import Box, Size
from leafscout.core.diagnosis import Diagnosis
from leafscout.inference.canopy import Canopy

Verdict: TypeAlias = Literal["diseased", "healthy", "uncertain", "no_leaf"]
Reason: TypeAlias = Literal[
    "dark", "overexposed", "blurred", "no_colour", "too_far", "no_plant", "not_a_leaf"
]

BLIND_REASONS: frozenset[Reason] = frozenset({"dark", "overexposed", "blurred", "no_colour"})
"""The camera could not have seen a diseased leaf, whatever stood before it."""


@dataclass(frozen=True)
class Candidate:
    """A patch that is worth the classifier's time."""

    box: Box
    """Around the leaf."""
    patch: Box
    """What the classifier is shown."""
    relevance: float
    whole: bool = False
    """The patch is the whole picture: a close-up."""


@dataclass(frozen=True)
class Scan:
    """What the first stage made of a frame."""

    size_wh: Size
    candidates: tuple[Candidate, ...]
    """The whole picture first, if it is a close-up, then the most relevant first."""
    foliage: float
    """How sure the scout is that there is a plant, from 0 to 1."""
    lesion: float
    """The highest lesion score, whether or not it made a candidate."""
    reason: Reason | None = None
    """Why this frame cannot count as healthy."""
    leaf_px: float | None = None
    """The width of the typical leaf, by area."""
    unjudged: int = 0
    """How many suspicious patches are too dark, clipped or smeared to be candidates."""
    canopy: Canopy | None = None


@dataclass(frozen=True)
class Prediction:
    """What the classifier made of one candidate."""

    candidate: Candidate
    probabilities: Floats = field(repr=False, compare=False)
    """By class number."""
    disease: float
    """The summed probability of all problems."""
    nearness: Floats = field(repr=False, compare=False)
    """By class number: the cosine to the nearest prototype."""
    embedding: Floats = field(repr=False, compare=False)
    maps: Floats = field(repr=False, compare=False)


@dataclass(frozen=True)
class Evidence:
    """Where in a patch the lesions lie."""

    patch: Box
    lesion_share: Floats
    """Rows x columns over the patch, from 0 to 1."""


@dataclass(frozen=True)
class Detection(Diagnosis):
    """One diseased region."""

    box: Box
    evidence: Evidence | None = field(default=None, repr=False, compare=False)

    def as_json(self) -> dict[str, Any]:
        """Return the fields that are printed and published."""
        return {
            "label": self.label,
            "confidence": self.confidence,
            "identified": self.identified,
            "box": list(self.box),
            "alternatives": [dict(vars(alternative)) for alternative in self.alternatives],
            "severity": self.severity,
        }


@dataclass(frozen=True)
class Result:
    """The answer for one picture or frame."""

    source: str | None
    width: int
    height: int
    verdict: Verdict
    label: str | None
    confidence: float | None
    detections: tuple[Detection, ...] = ()
    reason: Reason | None = None
    probabilities: dict[str, float] = field(default_factory=dict, repr=False, compare=False)
    """For each of the model's labels, for the region that `label` names. Empty with `no_leaf`."""
    leaf_px: int | None = None
    """The width of the typical leaf, if any foliage could be seen."""
    canopy: Canopy | None = None
    """Given at any distance, unless the light or the colour cannot be trusted."""

    def as_json(self) -> dict[str, Any]:
        """Return the fields that are printed and published."""
        fields = {name: value for name, value in vars(self).items() if name != "probabilities"}
        return fields | {
            "detections": [detection.as_json() for detection in self.detections],
            "canopy": dict(vars(self.canopy)) if self.canopy else None,
        }
