"""A picture file as a frame, with the time at which it was taken."""

import time
from contextlib import suppress
from datetime import datetime, timezone

import PIL.Image

from leafscout.core.terminal import valid_text
from leafscout.sources.frames import Frame, TimeSource
from leafscout.sources.listing import Media
from leafscout.sources.pictures import decode, open_picture

_EXIF_IFD, _TAKEN, _TAKEN_ZONE, _TAKEN_FRACTION = 0x8769, 0x9003, 0x9011, 0x9291


def read_still(media: Media, number: int = 0) -> Frame:
    """Decode a picture. Its time is from EXIF, or else the file's date."""
    with open_picture(media.path) as picture:
        modified = datetime.fromtimestamp(media.path.stat().st_mtime, timezone.utc)
        captured_at, time_from = time_taken(picture) or (modified, "file")
        image_rgb = decode(picture)
    in_utc = captured_at.astimezone(timezone.utc)
    return Frame(image_rgb, valid_text(media.name), number, time.monotonic(), in_utc, time_from, media.path)


def time_taken(picture: PIL.Image.Image) -> tuple[datetime, TimeSource] | None:
    """Return EXIF's time in the camera's zone. Without a zone it is in this machine's, and an estimate."""
    try:
        tags = picture.getexif().get_ifd(_EXIF_IFD)
        text, zone, fraction = (
            str(tags.get(t, "")).strip("\0 ") for t in (_TAKEN, _TAKEN_ZONE, _TAKEN_FRACTION)
        )
        taken = datetime.strptime(text, "%Y:%m:%d %H:%M:%S")
        if fraction.isdigit():
            taken = taken.replace(microsecond=int(fraction[:6].ljust(6, "0")))
        with suppress(ValueError):
            return taken.replace(tzinfo=datetime.strptime(zone, "%z").tzinfo), "exif"
        return taken.astimezone(), "file"
    except Exception:  # Missing, blank or damaged metadata does not spoil the picture.
        return None
