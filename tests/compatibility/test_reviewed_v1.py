"""Decisions and lessons in their first format must open whole in every later release.

Of two painted leaves, the ochre one was dismissed, and the brown one was corrected and then treated.
Never write `reviewed-v1` again: add another folder for another format.
"""

import shutil
from pathlib import Path

from testkit.painted import OCHRE, paint, painted_detector
from testkit.service import Running, Uploads, stored


def test_the_lessons_still_teach_and_the_decisions_can_still_be_undone(tmp_path):
    state = shutil.copytree(Path(__file__).with_name("reviewed-v1"), tmp_path / "state")
    treated, detector = stored(state)[-1], painted_detector()
    with Running(tmp_path, Uploads(tmp_path).uri, detector) as service:
        service.wait_for(lambda: service.station.stats().lessons == 1)
        assert detector.detect(paint(OCHRE)).verdict == "healthy"
        assert [one.label for one in service.station.lessons.all()] == ["leaf_mold", "healthy"]
        undone = service.decide(treated, "undo") + service.decide(treated, "undo")
    assert [(one["sequence"], one["label"]) for one in undone] == [(6, "leaf_mold"), (7, "blight")]
    assert {one["stream"] for one in undone} == {treated["stream"]}
