import shutil

from leafscout.findings.review import Review
from leafscout.outputs.catalogue import FindingQuery
from leafscout.outputs.outbox import Outbox
from testkit.needs import ROOT
from testkit.service import finding


def names(outbox, **query):
    return [one.finding_id for one in outbox.findings(FindingQuery(**query)).findings]


def test_findings_are_paged_and_filtered_by_their_latest_message(tmp_path):
    with Outbox(tmp_path, create=True) as outbox:
        outbox.add([finding("a" if name < "d" else "b", finding_id=name) for name in "abcde"])
        outbox.add([finding("a", "end", finding_id="a", reason="gone")])
        outbox.add(
            [finding("a", "end", finding_id="b", reason="dismissed", review=Review("false_alarm", ""))]
        )
        outbox.add([finding("a", "update", finding_id="c", label="mold", review=Review("confirmed", ""))])
        page = outbox.findings(FindingQuery(limit=2))
        assert (page.total, names(outbox, limit=2), names(outbox, before=page.older)) == (
            5,
            [*"ed"],
            [*"cba"],
        )
        assert outbox.findings(FindingQuery(limit=3, before=page.older)).older is None
        assert [names(outbox, status=one) for one in ("open", "ended", "dismissed")] == [
            [*"edc"],
            ["a"],
            ["b"],
        ]
        assert names(outbox, label="mold") == names(outbox, decision="confirmed") == ["c"]
        assert names(outbox, camera="a", reviewed=False) == ["a"]
        assert names(outbox, label="' OR 1 --") == []


def test_numbers_go_on_after_the_cap_and_a_restart_and_a_new_folder_has_another_stream(tmp_path):
    with Outbox(tmp_path, 100_000, create=True) as outbox:
        first = outbox.add([finding() for _ in range(300)], sent=True)[0]
        assert outbox.latest(first.finding_id) is None
        assert outbox.findings(FindingQuery()).total == len(list(outbox.history())) > 0
    with Outbox(tmp_path, create=True) as outbox:
        (later,) = outbox.add([finding()])
    assert (first.sequence, later.sequence, later.stream) == (1, 301, first.stream)
    (tmp_path / "other").mkdir()
    with Outbox(tmp_path / "other", create=True) as outbox:
        assert outbox.stream != first.stream


def test_an_earlier_release_s_history_is_indexed(tmp_path):
    state = shutil.copytree(ROOT / "tests" / "compatibility" / "state-v1", tmp_path / "state")
    with Outbox(state, create=True) as outbox:
        assert (len(names(outbox)), outbox.add([finding()])[0].sequence) == (3, 4)
