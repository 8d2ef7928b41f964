"""`survey-v1` holds the two files that are read of a survey by 0.3.0, which had no canopy.

Its findings lie 0, 10, 20 and 30 m east of home, and it judged the ground as far as 45 m.
"""

from pathlib import Path

import pytest

from leafscout.core.errors import LeafscoutError
from leafscout.survey.changes import read_earlier
from testkit.surveys import a_footprint, a_sighting, features, rows, write_survey

EARLIER = Path(__file__).with_name("survey-v1")


def test_it_is_compared_and_ground_that_was_not_judged_proves_nothing(tmp_path):
    sightings = [a_sighting(0.2, 0), a_sighting(10, 0, severity=0.4), a_sighting(40, 0), a_sighting(60, 0)]
    frames = [a_footprint(20, 0), a_footprint(30, 0, "no_leaf", "too_far")]
    write_survey(tmp_path, sightings, frames, earlier=read_earlier(EARLIER))
    assert [row["change"] for row in rows(tmp_path)] == ["same", "grown", "new", "first_look"]
    missing = [
        (f["properties"]["id"], f["properties"]["change"]) for f in features(tmp_path, "changes.geojson")
    ]
    assert missing[4:] == [("E3", "not_seen_again"), ("E4", "not_checked")]
    assert "1 new, 1 grown, 1 seen before" in (tmp_path / "report.html").read_text()
    assert "E4 Late blight" in (tmp_path / "revisit.gpx").read_text()
    write_survey(tmp_path, sightings)
    assert not (tmp_path / "changes.geojson").exists()


@pytest.mark.parametrize("content", ["", "[]", '{"features": [{"geometry": null, "properties": {}}]}'])
def test_a_damaged_one_is_named(tmp_path, content):
    (tmp_path / "findings.geojson").write_text(content)
    with pytest.raises(LeafscoutError, match=r"cannot read .*findings\.geojson"):
        read_earlier(tmp_path)
