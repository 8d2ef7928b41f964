"""The patches that look most diseased to each camera, for a grower who knows that its plants are healthy."""

import threading
import uuid
from collections.abc import Sequence
from dataclasses import dataclass

from leafscout.core.arrays import Floats, Image
from leafscout.core.errors import LeafscoutError
from leafscout.core.images import encode_jpeg, shrink_to_fit
from leafscout.inference.results import Prediction
from leafscout.learning.prototypes import unit

_SHOWN = 12
_REMEMBERED = 10 * _SHOWN
_LEAST_DISEASE = 0.1
_SAME_LEAF = 0.9
"""The cosine from which two patches would teach the same."""
_RECENT_S = 600.0
_LONGEST_PX = 320


@dataclass(frozen=True)
class Suspect:
    """One patch, to be shown."""

    suspect_id: str
    camera: str
    disease: float
    jpeg: bytes


@dataclass(frozen=True, eq=False)
class _Patch:
    suspect_id: str
    disease: float
    direction: Floats
    pixels: Image
    seen_s: float


class Suspects:
    """Threads may share it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._patches: dict[str, list[_Patch]] = {}
        self._outdated: set[str] = set()
        self._shown: dict[str, Suspect] = {}

    def offer(self, camera: str, image_rgb: Image, predictions: Sequence[Prediction], now_s: float) -> None:
        """Take a frame's predictions. Pixels are copied only for one that joins the dozen."""
        with self._lock:
            before = () if camera in self._outdated else self._patches.get(camera, ())
            self._outdated.discard(camera)
            kept = [patch for patch in before if now_s - patch.seen_s < _RECENT_S]
            for prediction in predictions:
                if prediction.disease <= (kept[-1].disease if len(kept) == _SHOWN else _LEAST_DISEASE):
                    continue
                direction = unit(prediction.embedding)
                alike = [patch for patch in kept if patch.direction @ direction >= _SAME_LEAF]
                if all(patch.disease < prediction.disease for patch in alike):
                    x0, y0, x1, y1 = prediction.candidate.patch
                    pixels = shrink_to_fit(image_rgb[y0:y1, x0:x1], _LONGEST_PX).copy()
                    new = _Patch(uuid.uuid4().hex, prediction.disease, direction, pixels, now_s)
                    others = (patch for patch in kept if patch not in alike)
                    kept = sorted((new, *others), key=lambda patch: -patch.disease)[:_SHOWN]
            self._patches[camera] = kept

    def start_over(self) -> None:
        """Begin each camera's list again at its next frame, since the model now judges otherwise."""
        with self._lock:
            self._outdated = set(self._patches)

    def of(self, camera: str) -> list[Suspect]:
        """Return a camera's, the most suspicious first."""
        with self._lock:
            suspects = [
                self._shown.pop(patch.suspect_id)
                if patch.suspect_id in self._shown
                else Suspect(patch.suspect_id, camera, round(patch.disease, 4), encode_jpeg(patch.pixels))
                for patch in self._patches.get(camera, ())
            ]
            shown = [*self._shown.values(), *suspects][-_REMEMBERED:]
            self._shown = {suspect.suspect_id: suspect for suspect in shown}
            return suspects

    def take(self, suspect_ids: Sequence[str]) -> list[Suspect]:
        """Remove and return some that have been shown, even if others have since taken their places."""
        with self._lock:
            if not self._shown.keys() >= set(suspect_ids):
                raise LeafscoutError("these pictures are no longer kept: load the list again")
            for patches in self._patches.values():
                patches[:] = [patch for patch in patches if patch.suspect_id not in suspect_ids]
            return [self._shown.pop(suspect_id) for suspect_id in dict.fromkeys(suspect_ids)]
