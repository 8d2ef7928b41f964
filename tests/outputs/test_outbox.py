import json
import os
import resource
import sqlite3
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from leafscout.core.errors import LeafscoutError
from leafscout.outputs import outbox as module
from leafscout.outputs.crops import Crops
from leafscout.outputs.outbox import Outbox
from leafscout.service.reporter import Memory
from testkit.service import finding, stored


def ids(rows):
    return [json.loads(row.payload)["message_id"] for row in rows]


@contextmanager
def full_disk(limit_bytes=0):
    """No file can be written past the limit, which SQLite meets as it meets a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit_bytes, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_messages_wait_in_order_for_each_camera_and_outlive_the_process(tmp_path):
    findings = [finding(camera) for camera in "abab"]
    with Outbox(tmp_path, create=True) as outbox:
        outbox.add(findings, ("a", "memory"))
        outbox.mark_sent([outbox.waiting("a", 1)[0].id])
    with Outbox(tmp_path) as outbox:
        assert ids(outbox.waiting("a", 9)) == [findings[2].message_id]
        assert ids(outbox.waiting("b", 9)) == [findings[1].message_id, findings[3].message_id]
        assert ids(outbox.history()) == [one.message_id for one in findings]
        assert (outbox.stats().depth, outbox.waiting_cameras()) == (3, {"a", "b"})
        assert outbox.memories() == {"a": "memory"}


def test_the_cap_takes_history_then_updates_and_only_then_the_rest(tmp_path, caplog):
    def kinds():
        return {(row.state, row.sent) for row in outbox.history()}

    with Outbox(tmp_path, 200_000, create=True) as outbox:
        first = finding()
        outbox.add([first, *(finding(state="update") for _ in range(60))])
        outbox.add([finding() for _ in range(60)], sent=True)
        while ("new", True) in kinds():
            assert outbox.stats().dropped == 0
            outbox.add([finding()])
        while ("update", False) in kinds():
            assert ids(outbox.waiting("cam0", 1)) == [first.message_id]
            outbox.add([finding()])
        before = outbox.stats()
        outbox.add([finding() for _ in range(500)])
        after = outbox.stats()
        assert after.bytes <= 200_000
        assert after.depth + after.dropped == before.depth + before.dropped + 500
    assert caplog.text.count("losing unsent messages") == 1
    with Outbox(tmp_path) as outbox:
        assert outbox.stats().dropped == after.dropped


def test_on_a_full_disk_messages_wait_in_memory_and_are_saved_later(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(module, "_RETRY_S", 0)
    findings = [finding() for _ in range(4)]
    with Outbox(tmp_path, create=True) as outbox:
        outbox.add(findings[:1])
        with full_disk():
            outbox.add(findings[1:])
            waiting = outbox.waiting("cam0", 9)
            outbox.mark_sent([row.id for row in waiting[:2]])
            left, stats = outbox.waiting("cam0", 9), outbox.stats()
        assert ids(waiting) == [one.message_id for one in findings]
        assert ids(left) == ids(waiting[2:])
        assert (stats.depth, stats.unsaved) == (2, 2)
        outbox.flush()
        assert [row.sent for row in outbox.history()] == [True, True, False, False]
    assert caplog.text.count("free some space") == 1


@pytest.mark.parametrize("earlier", [0, 1])
def test_the_service_can_start_on_a_full_disk(tmp_path, earlier):
    if earlier:
        with Outbox(tmp_path, create=True) as outbox:
            outbox.add([finding()])
    with full_disk(), Outbox(tmp_path, create=True) as outbox:
        outbox.add([finding()])
        waiting, stats = outbox.waiting("cam0", 9), outbox.stats()
    assert len(waiting) == earlier + 1
    assert (stats.depth, stats.unsaved) == (earlier + 1, 1)


def test_memory_is_bounded_on_a_full_disk_and_the_loss_is_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "_UNSAVED_LIMIT", 5)
    with Outbox(tmp_path, create=True) as outbox:
        with full_disk():
            outbox.add([finding(state=state) for state in ["new", "update"] * 4])
            stats, left = outbox.stats(), outbox.waiting("cam0", 9)
        assert (stats.depth, stats.dropped) == (5, 3)
        assert sum(row.state == "new" for row in left) == 4


def test_a_damaged_file_is_set_aside_and_a_newer_one_is_refused(tmp_path, caplog):
    path = tmp_path / "outbox.sqlite3"
    path.write_bytes(b"not a database" * 100)
    with pytest.raises(LeafscoutError, match="cannot use"):
        Outbox(tmp_path)
    Outbox(tmp_path, create=True).close()
    assert [aside.read_bytes() for aside in tmp_path.glob("damaged-*")] == [b"not a database" * 100]
    assert "is damaged" in caplog.text
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(LeafscoutError, match="format 2, not 1: upgrade"):
        Outbox(tmp_path, create=True)


@pytest.mark.parametrize(
    "damage",
    [
        "payload = NULL",
        "payload = substr(payload, 1, 50)",
        "payload = '[]'",
        "payload = CAST(x'fffe' AS TEXT)",
        "payload = replace(payload, '2027-06', 'noon')",
        "payload = replace(payload, '0.93', 'NaN')",
        "camera = NULL",
        "camera = 'a/#'",
        "camera = x'00'",
        "camera = CAST(x'61ff' AS TEXT)",
    ],
)
def test_a_damaged_row_is_set_aside_and_the_rest_go_on(tmp_path, caplog, damage):
    first, _, last = findings = [finding() for _ in range(3)]
    with Outbox(tmp_path, create=True) as outbox:
        outbox.add(findings)
    with closing(sqlite3.connect(outbox.path)) as database, database:
        database.execute(f"UPDATE messages SET {damage} WHERE id = 2")
    with Outbox(tmp_path, create=True) as outbox:
        waiting = [row for camera in outbox.waiting_cameras() for row in outbox.waiting(camera, 2)]
        assert ids(waiting) == ids(outbox.history()) == [first.message_id, last.message_id]
        assert (outbox.stats().depth, outbox.stats().damaged) == (2, 1)
    assert caplog.text.count("message 2 in") == 1


def test_a_version_1_file_opens_whole(tmp_path):
    with closing(sqlite3.connect(tmp_path / "outbox.sqlite3")) as database:
        database.executescript(Path(__file__).with_name("outbox-v1.sql").read_text())
    with Outbox(tmp_path, create=True) as outbox:
        assert outbox.stats().depth == 1
        text = outbox.memories()["cam0"]
    ((tracked, message),) = (memory := Memory.read("cam0", text)).open
    assert (tracked.diagnosis.label, tracked.finding_id) == ("late_blight", message.finding_id)
    again = json.loads(memory.write())
    for name in ("single_sighting", "sent_at", "age_s", "reduced", "sequence", "stream", "review"):
        del again["open"][0][1][name]
    assert again == json.loads(text)
    assert [one["message_id"] for one in stored(tmp_path)] == [message.message_id]


def test_crops_stay_under_their_cap_and_the_oldest_go_whatever_the_dates(tmp_path):
    crops = Crops(tmp_path, 250)
    crops.save("a", b"a" * 100)
    crops.save("b", b"b" * 100)
    crops.save("a", b"A" * 100)
    os.utime(crops.path("b"), (0, time.time() + 1e6))
    crops = Crops(tmp_path, 250)
    crops.save("c", b"c" * 100)
    assert [crops.read(name) for name in "abc"] == [b"A" * 100, None, b"c" * 100]
    assert sum(path.stat().st_size for path in (tmp_path / "crops").iterdir()) == 200


def test_a_crop_stays_until_a_better_one_is_written(tmp_path):
    crops = Crops(tmp_path, 250)
    crops.save("a", b"old")
    with full_disk():
        crops.save("a", b"new")
    crops.save("a", b"n" * 300)
    assert crops.read("a") == Crops(tmp_path).read("a") == b"old"


def test_a_crop_that_a_crash_left_beside_its_successor_is_removed(tmp_path):
    Crops(tmp_path).save("a", b"old")
    (tmp_path / "crops" / "0000000002-a.jpg").write_bytes(b"new")
    Crops(tmp_path).save("b", b"b")
    assert sorted(path.read_bytes() for path in (tmp_path / "crops").iterdir()) == [b"b", b"new"]


def test_a_crop_that_cannot_be_written_is_logged_once(tmp_path, caplog):
    crops = Crops(tmp_path)
    with full_disk():
        crops.save("a", b"a")
        crops.save("b", b"b")
    assert crops.read("a") is None
    assert caplog.text.count("cannot keep pictures") == 1
