"""One frame as the page shows it: the picture, what was examined in it, and the meters."""

from typing import Any

import cv2

from leafscout.core.arrays import Image
from leafscout.core.html import embedded
from leafscout.core.images import encode_jpeg, shrink, shrink_to_fit, size_of
from leafscout.findings.pipeline import Examined
from leafscout.inference.levels import plan_levels
from leafscout.inference.quality import is_blurred, measure_exposure, sharpness

_LONGEST_SIDE_PX = 1280
_HISTOGRAM_BINS = 32


def describe(examined: Examined, leaf_px: float) -> dict[str, Any]:
    """Return the picture together with its boxes, so that the two are never of different frames."""
    image_rgb = examined.frame.image_rgb
    shown_rgb = shrink_to_fit(image_rgb, _LONGEST_SIDE_PX)
    working_rgb = shrink(image_rgb, plan_levels(size_of(image_rgb), leaf_px)[0])
    result = examined.step.result
    blurred = result.reason == "blurred" or is_blurred(working_rgb)
    fault = result.reason if result.reason == "overexposed" else measure_exposure(image_rgb).fault
    return {
        "picture": embedded(encode_jpeg(shown_rgb, 75)),
        "result": result.as_json(),
        "patches": [prediction.candidate.patch for prediction in examined.step.predictions],
        "focus": {"sharpness": sharpness(working_rgb), "blurred": blurred},
        "exposure": {"histogram": _histogram(shown_rgb), "fault": fault},
    }


def _histogram(image_rgb: Image) -> list[float]:
    """Judge by the strongest colour, which clips first, and is all there is under a grow light."""
    red, green, blue = cv2.split(image_rgb)
    levels = cv2.max(cv2.max(red, green), blue)
    shares = cv2.calcHist([levels], [0], None, [_HISTOGRAM_BINS], [0, 256]).ravel() / levels.size
    return [round(float(share), 4) for share in shares]
