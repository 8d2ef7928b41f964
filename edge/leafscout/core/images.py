"""Resizing, cutting and encoding pixels."""

import cv2

from leafscout.core.arrays import Image
from leafscout.core.boxes import Box, Size

FULL_HD_WH: Size = (1920, 1080)
_LONGEST_JPEG_PX = 65_000


def size_of(image: Image) -> Size:
    """Return an array's width and height."""
    return image.shape[1], image.shape[0]


def halvings(from_wh: Size, to_wh: Size) -> int:
    """Count the 2x2 box averages that `shrink` takes before its bilinear step."""
    return max(0, min(from_wh[0] // to_wh[0], from_wh[1] // to_wh[1]).bit_length() - 1)


def shrink(image: Image, to_wh: Size) -> Image:
    """Resize by box averages, then bilinearly by less than two: aliasing looks like spots.

    An odd last row or column is dropped, as `AveragePool` drops it.
    """
    for _ in range(halvings(size_of(image), to_wh)):
        width, height = image.shape[1] // 2, image.shape[0] // 2
        image = cv2.resize(image[: height * 2, : width * 2], (width, height), interpolation=cv2.INTER_AREA)
    return image if size_of(image) == to_wh else cv2.resize(image, to_wh, interpolation=cv2.INTER_LINEAR)


def shrink_to_fit(image: Image, longest_px: int) -> Image:
    """Return the picture in its own proportions, with no side longer than `longest_px`."""
    width, height = size_of(image)
    scale = min(1.0, longest_px / max(width, height))
    return shrink(image, (max(1, round(width * scale)), max(1, round(height * scale))))


def cut_patch(image: Image, box: Box, patch_px: int) -> Image:
    """Return what the classifier sees of `box`: stretched to a square of `patch_px`."""
    x0, y0, x1, y1 = box
    return shrink(image[y0:y1, x0:x1], (patch_px, patch_px))


def encode_jpeg(image_rgb: Image, quality: int = 90) -> bytes:
    """Return the bytes of a JPEG file. A panorama that is too long for the format is shrunk."""
    image_bgr = cv2.cvtColor(shrink_to_fit(image_rgb, _LONGEST_JPEG_PX), cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", image_bgr, [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()
