"""A farm's store of format 1 must open whole in every later release.

It holds an open finding with its picture and an unsent alert, a treatment that its device has not been told
of, and two gaps. Never write `farm-v1.sql` again: add another for another format.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

from leafscout.farm import news
from testkit.farm import BenchFarm, stats


def test_findings_pictures_decisions_gaps_and_news_are_all_there(tmp_path):
    with closing(sqlite3.connect(tmp_path / "farm.sqlite3")) as db:
        db.executescript(Path(__file__).with_name("farm-v1.sql").read_text())
        db.executescript("UPDATE decisions SET retry_s = 0")
    farm = BenchFarm(tmp_path)
    farm.take("dev/stats", stats(sequence=4))
    farm.wait()
    assert [one["finding_id"] for one in farm.findings()] == ["treated", "open"]
    assert [one["finding_id"] for one in farm.findings("show=to_do")] == ["open"]
    assert farm.client.get("/pictures/1.jpg").data.endswith(b" picture")
    assert [(sent.get("first"), sent.get("decision")) for _, sent in farm.sent] == [
        (2, None),
        (None, "treated"),
    ]
    with farm.store.reading() as db:
        assert news.compose(db, 0, news.latest(db), farm.book, "").title == "Late blight in bay 2"
