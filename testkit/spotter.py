"""A stand-in for the networks that sees brown blots, so that tests of the service know the right answer.

`python -m testkit.spotter COMMAND ...` is the real command with this in place of the model.
"""

import sys
import threading
from functools import cache
from types import SimpleNamespace

import cv2
import numpy as np

from leafscout.core.boxes import area, patch_around
from leafscout.core.images import size_of
from leafscout.inference.canopy import measure_canopy
from leafscout.inference.detector import Detector
from leafscout.inference.engine import EngineInfo
from leafscout.inference.model import FIRST_LABEL, NO_LEAF, Manifest, Model, Prototypes, Thresholds
from leafscout.inference.quality import measure_exposure
from leafscout.inference.results import Candidate, Prediction, Scan

LABELS = "late_blight", "leaf_mold", "healthy"
BLIGHT, MOLD, HARMLESS = (170, 80, 40), (170, 80, 120), (240, 140, 40)
"""The scout flags all three colours, and the classifier clears the last."""


class Spotter(Detector):
    """Set `disease` to change the classifier's answer for a blot, and `overlooks` to blind the scout."""

    def __init__(self, *_, **__):
        manifest = Manifest("spotter", LABELS, LABELS[:2], 32, 96, Thresholds())
        self.model = Model(manifest, Prototypes(np.eye(5), np.zeros(5), np.arange(5)), {})
        self.engine = SimpleNamespace(
            info=EngineInfo("cpu", "fp32"),
            prepare=lambda *_: None,
            load=lambda image_rgb, _: setattr(self, "_image", image_rgb),
            close=lambda: None,
        )
        self.leaf_px, self._fixed_px, self._lock = 96, None, threading.Lock()
        self.disease, self.overlooks, self.close_up = 0.98, False, False
        self.scans = self.patches = 0

    def scan(self, image_rgb, leaf_px=None):
        self.scans += 1
        self._image, size_wh = image_rgb, size_of(image_rgb)
        if fault := measure_exposure(image_rgb).fault:
            return Scan(size_wh, (), 0.0, 0.0, fault)
        blots = cv2.connectedComponentsWithStats(_brown(image_rgb[::4, ::4]).astype(np.uint8))[2][1:]
        boxes = [
            tuple(map(int, (4 * x, 4 * y, 4 * (x + w), 4 * (y + h)))) for x, y, w, h, n in blots if n >= 4
        ]
        candidates = [Candidate(box, patch_around(box, size_wh), 0.9) for box in boxes if not self.overlooks]
        whole = [Candidate((0, 0, *size_wh), (0, 0, *size_wh), 0.9, whole=True)] * self.close_up
        lesion, seen = 0.9 if boxes else 0.0, measure_canopy(image_rgb)
        return Scan(size_wh, (*whole, *candidates), 1.0, lesion, leaf_px=120, canopy=seen)

    def examine(self, candidates):
        self.patches += len(candidates)
        return [self._predict(candidate) for candidate in candidates]

    def _predict(self, candidate):
        x0, y0, x1, y1 = candidate.box
        patch = self._image[y0:y1, x0:x1]
        blot = patch[_brown(patch) & (patch[..., 0] < 215)]
        disease = self.disease if len(blot) > min(0.1 * area(candidate.box), 200) else 0.01
        probabilities = np.zeros(5)
        probabilities[FIRST_LABEL + (len(blot) > 0 and blot[:, 2].mean() > 80)] = disease
        red, green, blue = colour = patch.mean(axis=(0, 1))
        probabilities[NO_LEAF if blue >= max(red, green) else -1] = 1 - disease
        embedding = cv2.resize(patch - colour, (4, 4), interpolation=cv2.INTER_AREA).ravel()
        return Prediction(candidate, probabilities, disease, np.ones(5), embedding, np.full((3, 2, 2), 0.5))


def _brown(image):
    return image[..., 0].astype(np.int16) - image[..., 1] > 45


@cache
def canopy(size_wh=(480, 320), seed=0):
    """Return mottled green, with enough texture to show the camera's motion."""
    mottle = np.random.default_rng(seed).uniform(0.6, 1.3, (size_wh[1] // 16, size_wh[0] // 16, 1))
    return cv2.resize((mottle * (60, 140, 50)).astype(np.uint8), size_wh, interpolation=cv2.INTER_CUBIC)


def blotted(*centres, colour=BLIGHT, radius=30, ground=None):
    """Return a canopy with a blot at each centre."""
    image = (canopy() if ground is None else ground).copy()
    for x, y in centres:
        cv2.circle(image, (round(x), round(y)), round(radius), colour, -1)
    return image


def grainy(image, chance, sigma=4):
    """Add a sensor's noise, different each time."""
    start = chance.integers(image.size)
    noise = _noise(image.size, sigma)[start : start + image.size]
    return cv2.add(image, noise.reshape(image.shape), dtype=cv2.CV_8U)


@cache
def _noise(size, sigma):
    return np.random.default_rng(0).normal(0, sigma, 2 * size).round().astype(np.int16)


if __name__ == "__main__":
    import leafscout
    from leafscout.cli import main
    from leafscout.service import running

    leafscout.Detector = running.Detector = Spotter
    sys.exit(main())
