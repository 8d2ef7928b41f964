"""The best picture of each finding, under a byte cap."""

import errno
import logging
import os
import shutil
import threading
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from leafscout.core.arrays import Image
from leafscout.core.boxes import Box
from leafscout.core.images import encode_jpeg, shrink_to_fit

log = logging.getLogger(__name__)

_LONGEST_PX = 512
_FREE_FLOOR_BYTES = 50_000_000
"""Crops leave this much of the disk to the outbox."""


def cut_crop(image_rgb: Image, box: Box) -> bytes:
    """Return part of a frame as a JPEG of modest size."""
    x0, y0, x1, y1 = box
    return encode_crop(image_rgb[y0:y1, x0:x1])


def encode_crop(patch_rgb: Image) -> bytes:
    """Return a patch as a JPEG of modest size."""
    return encode_jpeg(shrink_to_fit(patch_rgb, _LONGEST_PX))


class Crops:
    """Files named `NUMBER-FINDING.jpg`. The numbers give their age, since file dates may be wrong."""

    def __init__(self, state_dir: Path, cap_bytes: float = float("inf")) -> None:
        self._folder, self._cap_bytes = state_dir / "crops", cap_bytes
        self._bytes = self._number = 0
        self._failing, self._lock = False, threading.Lock()
        self._replaced: list[str] = []
        """Files whose successors were written just before a crash."""

    @cached_property
    def _files(self) -> dict[str, tuple[str, int]]:
        """Each finding's file name and size, oldest first."""
        files: dict[str, tuple[str, int]] = {}
        for path in sorted(self._folder.glob("[0-9]" * 10 + "-*.jpg")):
            number, finding_id = path.stem.split("-", 1)
            if finding_id in files:
                self._replaced.append(files.pop(finding_id)[0])
            with suppress(FileNotFoundError):
                files[finding_id] = path.name, path.stat().st_size
            self._number = int(number)
        self._bytes = sum(size for _, size in files.values())
        return files

    def path(self, finding_id: str) -> Path | None:
        """Return where a finding's picture lies, if it has one."""
        entry = self._files.get(finding_id)
        return self._folder / entry[0] if entry else None

    def read(self, finding_id: str) -> bytes | None:
        """Return a finding's JPEG, if it has one."""
        with self._lock, suppress(OSError):
            return path.read_bytes() if (path := self.path(finding_id)) else None
        return None

    def save(self, finding_id: str, jpeg: bytes) -> None:
        """Keep this picture, then drop the finding's last. A failure is logged once, never raised."""
        with self._lock:
            self._save(finding_id, jpeg)

    def _save(self, finding_id: str, jpeg: bytes) -> None:
        partial = self._folder / "partial"
        try:
            self._folder.mkdir(exist_ok=True)
            kept_bytes = self._files.get(finding_id, ("", 0))[1]
            free = shutil.disk_usage(self._folder).free - _FREE_FLOOR_BYTES
            if len(jpeg) > (room := min(self._cap_bytes, free + self._bytes)):
                raise OSError(errno.ENOSPC, "too little room")
            while self._bytes - kept_bytes + len(jpeg) > room:
                self._remove(next(other for other in self._files if other != finding_id))
            self._number += 1
            name = f"{self._number:010}-{finding_id}.jpg"
            with partial.open("wb") as file:
                file.write(jpeg)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(self._folder / name)
            self._remove(finding_id)
            while self._replaced:
                (self._folder / self._replaced.pop()).unlink(missing_ok=True)
        except OSError as error:
            if not self._failing:
                log.warning("cannot keep pictures in %s (%s): free some space", self._folder, error.strerror)
            self._failing = True
        else:
            self._files[finding_id] = name, len(jpeg)
            self._bytes, self._failing = self._bytes + len(jpeg), False

    def _remove(self, finding_id: str) -> None:
        if entry := self._files.pop(finding_id, None):
            self._bytes -= entry[1]
            (self._folder / entry[0]).unlink(missing_ok=True)
