import json
import socket
import time
from contextlib import contextmanager

import pytest

from leafscout.geo.gpsd import Gpsd
from testkit.broker import free_port, wait_for
from testkit.flight import distance_m
from testkit.gpsd import gpsfake

PLACE = (-(33 + 26.934 / 60), -(70 + 40.158 / 60))
FIX = {"class": "TPV", "device": "a", "mode": 3, "lat": 45.0, "lon": 9.0, "time": "T0"}


@contextmanager
def listening(port, stale_s):
    receiver = Gpsd(f"127.0.0.1:{port}", stale_s)
    receiver.start()
    try:
        yield lambda: receiver.trajectory.at(time.monotonic())
    finally:
        receiver.stop()


def test_real_gpsd_that_starts_late_stops_and_returns(tmp_path, caplog):
    port = free_port()
    with listening(port, stale_s=1) as now:
        wait_for(lambda: "gives no positions" in caplog.text, "the warning")
        for _ in range(2):
            with gpsfake(tmp_path, port):
                pose = wait_for(
                    lambda: (pose := now()) and pose.carrier and pose.accuracy_m and pose, "a fix"
                )
            assert distance_m((pose.lat, pose.lon), PLACE) < 1.1
            assert pose.carrier.yaw == 90
            assert pose.velocity_ms == pytest.approx((1, 0), abs=0.01)
            wait_for(lambda: now() is None, "the fix to go stale")


def test_damaged_lines_are_passed_over():
    lines = [b'{"class":"TPV","mode":3,"la', b"[]", b"\xff", b'{"class":"TPV","mode":3,"lat":"x","lon":1}']
    with socket.create_server(("127.0.0.1", 0)) as server, listening(server.getsockname()[1], 60) as now:
        server.settimeout(60)
        with server.accept()[0] as client:
            client.sendall(b"\r\n".join([*lines, json.dumps(FIX).encode(), b""]))
            assert wait_for(now, "the fix").lat == 45


def pose_after(*reports):
    receiver = Gpsd("localhost", stale_s=2)
    for second, report in enumerate(reports):
        receiver.take(report, second)
    return receiver.trajectory.at(len(reports) - 1)


def test_a_lost_fix_is_null_at_once():
    assert pose_after(FIX, FIX | {"mode": 1, "time": "T1"}) is None


def test_a_receiver_that_repeats_one_second_goes_stale():
    assert pose_after(FIX, FIX) is not None
    assert pose_after(FIX, FIX, FIX, FIX) is None


def test_a_second_receiver_without_a_fix_does_not_disturb():
    assert pose_after(FIX, {"class": "TPV", "device": "b", "mode": 1}).lat == 45


def test_a_standing_rig_has_a_heading_only_from_a_compass():
    standing = FIX | {"speed": 0.05, "track": 211.0}
    assert pose_after(standing).carrier is None
    assert pose_after({"class": "ATT", "heading": 12.0}, standing).carrier.yaw == 12


@pytest.mark.parametrize(("status", "is_fix"), [(2, True), (5, False), (6, True), (8, False)])
def test_dead_reckoning_alone_or_a_simulation_is_no_fix(status, is_fix):
    assert (pose_after(FIX | {"status": status}) is not None) == is_fix
