"""Each guide's own commands and files, from the first to the result that it promises."""

import json
import re
import sys
import threading
import time
from contextlib import contextmanager, nullcontext
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from types import SimpleNamespace

from leafscout.core.images import encode_jpeg
from leafscout.core.settings_file import read_toml
from leafscout.learning.lessons import Lessons
from leafscout.service import running
from leafscout.sources import camera as cameras
from testkit.broker import Broker, Subscriber, free_port, wait_for
from testkit.browser import PHONE, chromium, open_page, says
from testkit.farm import Webhook
from testkit.flight import Shot, distance_m, lat_lon, lawnmower, save_photo, save_shot
from testkit.gpsd import PLACE, gpsfake
from testkit.guides import Reader, blocks_in
from testkit.mosaics import crop_rows, write_mosaic, yellowed
from testkit.needs import ROOT, SPOTTER, need_module
from testkit.painted import BROWN, GREEN, OCHRE, VIOLET, paint, painted_detector, write_painted
from testkit.service import Running, stored
from testkit.surveys import HOME, features, painted_view, places

_shots = count()


def view_of(colour):
    """Return a canopy with one small spot of a colour, and new noise in its corner."""
    frame = paint(GREEN, 0, (960, 720))
    frame[316:364, 476:524], frame[:12, :12] = colour, paint(GREEN, next(_shots), (12, 12))
    return frame


@contextmanager
def network_camera(colour):
    """Yield a camera with a snapshot address. It shows a canopy with one leaf of its `colour`."""
    camera = SimpleNamespace(colour=colour)

    class Snapshot(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "image/jpeg")
            self.end_headers()
            self.wfile.write(encode_jpeg(view_of(camera.colour)))

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Snapshot) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        camera.uri = f"http://127.0.0.1:{server.server_port}/snapshot.jpg"
        try:
            yield camera
        finally:
            server.shutdown()


def pages_on_loopback():
    addresses = {port: f"127.0.0.1:{free_port()}" for port in (8650, 8660)}
    hosts = "0.0.0.0", "greenhouse.local"
    return {f"{host}:{port}": address for host in hosts for port, address in addresses.items()}


def log_in(page, token):
    page.fill("[name=token]", token)
    page.keyboard.press("Enter")


def test_the_greenhouse(tmp_path):
    with Broker(tmp_path) as broker, Webhook() as phone, network_camera(OCHRE) as camera:
        instead = {"mqtt://localhost:1883": broker.url, "usb://0": camera.uri} | pages_on_loopback()
        instead["ntfys://ntfy.sh/YOUR_TOPIC"] = phone.url
        assert need_module("apprise").Apprise().add("ntfys://ntfy.sh/YOUR_TOPIC")
        with Reader("greenhouse.md", tmp_path, instead) as reader, chromium() as browser:
            reader.follow("Install")
            assert "it can see disease up to" in reader.follow("Start the camera")[0]

            (token,) = reader.follow("Aim it, and show it healthy plants")
            with open_page(browser, f"http://{instead['greenhouse.local:8650']}/", PHONE) as page:
                log_in(page, token)
                says(page, "#leaf-size", "In range")
                page.get_by_role("link", name="Teach", exact=True).click()
                page.get_by_role("button", name="Tick all").click()
                page.get_by_role("button", name="These are healthy").click()
                says(page, ".lesson", "Its look-alikes raise no alarm")
                page.get_by_role("link", name="Camera", exact=True).click()
                says(page, "#verdict", "Healthy")

            reader.follow("Get alerts")
            assert [alert["title"] for alert in phone.alerts] == ["A test from leafscout"]
            camera.colour = BROWN
            (alert,) = wait_for(lambda: phone.alerts[1:], "an alert")
            ((_, promised),) = blocks_in(reader.sections["When an alert comes"])
            assert _form(f"{alert['title']}\n{alert['message']}") == _form(promised)

            with open_page(browser, alert["message"].split()[-1], PHONE) as page:
                log_in(page, token)
                page.locator(".finding img").wait_for()
                page.get_by_role("button", name="Treated", exact=True).click()
                review = wait_for(lambda: stored(tmp_path / "var/lib/leafscout")[-1]["review"], "the review")
                assert review["decision"] == "treated"


def _form(alert):
    return re.sub(r"Seen .*|http://.*(?=/findings)|\d+$", "", alert.strip())


def test_the_drone(tmp_path):
    field, leaf = crop_rows(), (42, -6)
    yellowed(field[:240, -240:])
    write_mosaic(tmp_path / "odm_orthophoto.tif", field, HOME, 0.05)
    for week, leaves in (("", [(0, 0)]), ("-2", [(0, 0), (1, 0.5)])):
        for number, shot in enumerate(lawnmower(3, 2, step_m=14, height=14, size_wh=(480, 360))):
            shot = Shot(shot.east + 10, shot.north - 22, shot.height, size_wh=shot.size_wh)
            view = shot.photograph(field, 20, (0, 0))
            save_shot(tmp_path / f"high{week}" / f"DJI_{number:04}.JPG", view, shot, HOME)
        shot, origin = Shot(0, 0, height=2.6, size_wh=(1024, 768)), lat_lon(HOME, *leaf)
        rtk = {"RtkFlag": 50, "RtkStdLat": 0.02, "RtkStdLon": 0.02}
        save_shot(tmp_path / f"close{week}" / "DJI_0100.JPG", painted_view(shot, leaves), shot, origin, **rtk)
    save_photo(tmp_path / "close" / "IMG_0001.JPG", paint(GREEN), lat_lon(HOME, 40, -3), model=("A", "Phone"))

    with Reader("drone.md", tmp_path, command=SPOTTER) as reader:
        reader.follow("Install")
        for said in reader.follow("Fly high"):
            assert "1 stressed place. No leaf could be judged." in said
        stop = re.search(r'<wpt lat="(.*?)" lon="(.*?)"', (tmp_path / "week-1" / "revisit.gpx").read_text())
        assert distance_m(tuple(map(float, stop.groups())), origin) < 6

        reader.follow("Look closely")
        (place,) = places(tmp_path / "week-1")
        assert distance_m(place, origin) < 0.2
        promised = re.findall(r"`(?:week-1/)?([\w-]+\.\w+)`", reader.sections["Look closely"])
        assert [name for name in promised if not (tmp_path / "week-1" / name).exists()] == []

        reader.follow("Come back next week")
        changes = features(tmp_path / "week-2", "changes.geojson")
        assert sorted(one["properties"]["change"] for one in changes) == ["first_look", "same"]


def test_the_control_system(tmp_path):
    port, gpsd = free_port(), free_port()
    with gpsfake(tmp_path, gpsd), network_camera(GREEN) as camera:
        instead = {"listener 1883": f"listener {port} 127.0.0.1", "1883": str(port), "2947": str(gpsd)}
        instead |= {"farm.local": "127.0.0.1", "usb://0": camera.uri} | pages_on_loopback()
        with Reader("control-system.md", tmp_path, instead) as reader:
            reader.passwords = {"rig-1": "RIG_PASSWORD", "control": "CONTROL_PASSWORD"}
            reader.follow("Open the broker to the network")
            heard = Subscriber(port, login=("control", "CONTROL_PASSWORD"))
            reader.callback(heard.close)
            assert "it may move at" in reader.follow("Set up the rig")[2]

            reader.follow("Receive findings")
            reader.says("mosquitto", "as control ")
            reader.says("leafscout", "has a fix")
            camera.colour = BROWN
            reader.says("control.py", "}\n")
            finding_id, when, name, position = reader.log("control.py").splitlines()[0].split(" ", 3)
            position = json.loads(position)
            assert (when, name, position["of"]) == ("now", "late_blight", "leaf")
            assert distance_m((position["lat"], position["lon"]), PLACE) < 4
            assert heard.texts("rig-1/status") == heard.texts("boom/status")[-1:] == ["online"]

            reader.instead["FINDING_ID"] = finding_id
            reader.follow("Answer")
            assert heard.wait("rig-1/boom/receipt")[0].json["problem"] is None
            wait_for(lambda: heard.texts("boom/status")[-1] == "blind", "the pause")

            reader.follow("Map the day's work")
            assert (tmp_path / "today" / "zones-late_blight.shp").exists()
            assert reader.log("control.py").count(finding_id) == 1


def test_teaching(tmp_path):
    need_module("torch")
    classes = {"gray_spot": VIOLET, "spray_residue": OCHRE, "healthy": GREEN}
    for label, colour in classes.items():
        write_painted(tmp_path / "photographs" / label, colour, 20)
        write_painted(tmp_path / "check" / label, colour, 1, first_seed=20)
    for number, (label, colour) in enumerate({"healthy": GREEN, "late_blight": BROWN}.items()):
        write_painted(tmp_path / "potatoes" / "train" / label, colour, 4, first_seed=10 * number)
        write_painted(tmp_path / "potatoes" / "test" / label, colour, 2, first_seed=10 * number + 5)
    # Fine-tuning takes minutes, and tests/training runs it. The painted model stands for its result.
    training = "train potatoes/ -o potato.leafscout"
    with Reader("teach.md", tmp_path, only_parsed=[training]) as reader, network_camera(VIOLET) as camera:
        reader.follow("Install")
        _, before, after = reader.follow("Learn from twenty photographs")
        assert [len(re.findall(r"diseased +late_blight", said)) for said in (before, after)] == [2, 0]
        assert re.search(r"diseased +gray_spot .*gray_spot/", after) and after.count("diseased") == 1

        state_dir = tmp_path / "var/lib/leafscout"
        device = f'state_dir = "{state_dir}"\n[web]\nlisten = 0\n[[cameras]]\nuri = "{camera.uri}"\n'
        reader.write("etc/leafscout/leafscout.toml", device)
        reader.run("systemctl", "enable", "--now", "leafscout")
        reader.follow("Put it on a device")
        reader.says("leafscout", '"label":"gray_spot"')

        Lessons(state_dir).add("cam0", "gray_spot", encode_jpeg(paint(VIOLET)))
        listed, learned = reader.follow("Share what one device has learned")
        assert "gray_spot" in listed and "Wrote shared.leafscout" in learned

        (tmp_path / "potato.leafscout").symlink_to("shipped.leafscout")
        reader.follow("Train your own model")
        assert json.loads((tmp_path / "report" / "evaluation.json").read_text())["accuracy"]["hits"] == 4


def test_the_contributors_source_and_output(tmp_path, monkeypatch):
    examples = {}
    for language, text in blocks_in((ROOT / "docs" / "contributing.md").read_text()):
        exec(text if language == "python" else "", examples)

    def grab():
        time.sleep(0.05)
        return SimpleNamespace(to_rgb=lambda: view_of(BROWN))

    acme = SimpleNamespace(open=lambda: nullcontext(SimpleNamespace(grab=grab)))
    monkeypatch.setitem(sys.modules, "acme", acme)
    monkeypatch.setattr(cameras, "open_feed", lambda settings, *_: examples["AcmeFeed"]("acme://0", settings))
    monkeypatch.setattr(running, "build_addons", lambda *_: [examples["Lamp"](tmp_path / "lamp")])
    with Running(tmp_path, "acme://0", painted_detector()) as service:
        service.wait_for((tmp_path / "lamp").exists)
    assert stored(service.state_dir)[0]["source"] == "acme://0"


def test_the_contributors_layers_are_the_contracts():
    page = (ROOT / "docs" / "contributing.md").read_text().partition("## The layers")[2].partition("## ")[0]
    rows = [" | ".join(re.findall(r"\w+", cell)) for cell in re.findall(r"^\| (`.*?) \|", page, re.MULTILINE)]
    device, workstation, _ = read_toml(ROOT / "pyproject.toml")["tool"]["importlinter"]["contracts"]
    assert rows == device["layers"][:0:-1] + workstation["layers"][-2::-1]
