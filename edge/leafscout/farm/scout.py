"""A photograph from a scout's phone: what it shows, and its place among the findings."""

import threading
import uuid
from dataclasses import dataclass
from datetime import datetime, timezone
from hashlib import sha256

import leafscout
from leafscout.core.arrays import Image
from leafscout.core.boxes import patch_around
from leafscout.core.images import encode_jpeg, shrink_to_fit, size_of
from leafscout.core.times import timestamp
from leafscout.farm.ledger import Ledger
from leafscout.farm.messages import SCOUT, Message
from leafscout.farm.store import Database
from leafscout.inference.results import Detection, Result
from leafscout.outputs.messages import encode
from leafscout.service.config import ModelSettings
from leafscout.service.host import compact_memory
from leafscout.sources.pictures import decode_bytes

_SHOWN_PX, _CROP_PX = 1200, 480


@dataclass(frozen=True)
class Answer:
    """What was made of a photograph."""

    result: Result
    jpeg: bytes
    diseases: list[tuple[Detection, bytes]]
    """The surest detection of each label, with its picture."""


class Examiner:
    """The model is loaded for each photograph, so that the farm is small the rest of the time."""

    def __init__(self, settings: ModelSettings) -> None:
        self._settings, self._lock = settings, threading.Lock()

    def examine(self, content: bytes, name: str) -> Answer:
        """Raise `LeafscoutError` if the bytes are not a picture."""
        with self._lock:
            try:
                return self._answer(decode_bytes(content, name))
            finally:
                compact_memory()

    def _answer(self, image_rgb: Image) -> Answer:
        model = self._settings
        with leafscout.Detector(
            model.file, backend=model.backend, precision=model.precision, leaf_px=model.leaf_px
        ) as detector:
            result = detector.detect(image_rgb)
        diseases: dict[str, tuple[Detection, bytes]] = {}
        for found in sorted(result.detections, key=lambda one: (not one.identified, -one.confidence)):
            if found.label not in diseases:
                x0, y0, x1, y1 = patch_around(found.box, size_of(image_rgb))
                diseases[found.label] = found, encode_jpeg(shrink_to_fit(image_rgb[y0:y1, x0:x1], _CROP_PX))
        return Answer(result, encode_jpeg(shrink_to_fit(image_rgb, _SHOWN_PX), 80), list(diseases.values()))


def keep(db: Database, ledger: Ledger, answer: Answer, zone: str, now_s: float) -> list[int]:
    """Store each disease in a photograph as a finding in a zone. Return their numbers."""
    numbers = []
    for found, jpeg in answer.diseases:
        finding_id = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{zone} {sha256(jpeg).hexdigest()}"))
        envelope = {"schema": 1, "message_id": finding_id, "finding_id": finding_id, "state": "new"}
        origin = {"tracked": False, "device": SCOUT, "camera": "photo", "zone": zone}
        time = timestamp(datetime.fromtimestamp(now_s, timezone.utc))
        payload = encode(envelope | origin | {"time": time} | found.as_json())
        numbers.append(ledger.record(db, SCOUT, "photo", Message.read(payload), payload, now_s))
        ledger.keep_picture(db, SCOUT, finding_id, jpeg)
    return numbers
