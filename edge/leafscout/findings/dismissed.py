"""Knowing a dismissed leaf again, after the tracker has lost it."""

from collections.abc import Callable, Iterable
from contextlib import suppress

import cv2

from leafscout.core.arrays import Image
from leafscout.core.boxes import Box, overlaps
from leafscout.core.diagnosis import Diagnosis
from leafscout.core.errors import PictureError
from leafscout.core.images import size_of
from leafscout.findings.finding import Finding
from leafscout.findings.tracking.appearance import Appearance
from leafscout.findings.tracking.association import SAME
from leafscout.findings.tracking.tracker import has_grown, is_other_disease
from leafscout.inference.results import Detection
from leafscout.sources.pictures import decode_bytes

_SAME_PLACE = 0.5


def has_changed(dismissed: Diagnosis, now: Diagnosis) -> bool:
    """Say whether what a dismissed place shows is news again."""
    return has_grown(dismissed, now) or is_other_disease(dismissed, now)


def dismissed_as(
    detection: Detection,
    patch: Box,
    image_rgb: Image,
    dismissed: Iterable[Finding],
    picture_of: Callable[[str], bytes | None],
) -> Finding | None:
    """Return the dismissed finding that lay in this place, and looked the same."""
    for old in dismissed:
        here = (old.width, old.height) == size_of(image_rgb) and overlaps(old.box, [detection.box])[0][
            0
        ] >= _SAME_PLACE
        if here and not has_changed(old, detection) and (jpeg := picture_of(old.finding_id)):
            size_wh = patch[2] - patch[0], patch[3] - patch[1]
            with suppress(PictureError):
                then = Appearance(cv2.resize(decode_bytes(jpeg, ""), size_wh), (0, 0, *size_wh))
                if then.compare(Appearance(image_rgb, patch))[0] >= SAME:
                    return old
    return None
