"""`leafscout run` with advice, weather, Home Assistant and the page, through a real broker."""

import json
import re
from importlib.resources import files
from urllib.request import ProxyHandler, build_opener

import jsonschema

from leafscout.inference.model import load_model
from leafscout.learning.pictures import read_classes
from testkit.broker import Broker, wait_for
from testkit.needs import leafscout
from testkit.service import Service, Uploads
from testkit.spotter import blotted

CONFIG = """
[findings]
publish_crops = true

[home_assistant]

[weather]
temperature = { topic = "house/air", key = "t", unit = "F" }
humidity = "house/air"
leaf_wetness = "house/wet"
others.soil_moisture = "house/soil"
"""


def conforms(payload, name):
    jsonschema.validate(
        payload, json.loads((files("leafscout.outputs.schemas") / f"{name}.json").read_text())
    )


def test_a_finding_is_advised_announced_watched_and_labelled(tmp_path):
    uploads = Uploads(tmp_path)
    with Broker(tmp_path) as broker:
        farm = broker.subscribe()
        farm.publish("house/wet", "ON", retain=True)
        words = "--source", uploads.uri, "--broker", broker.url, "--web", "0"
        with Service(tmp_path, *words, config=CONFIG) as service:
            (announcement, *_) = farm.wait("/config")
            farm.publish("house/soil", "31.5")
            farm.publish("house/air", '{"t": 68, "humidity": 93}')
            wait_for(lambda: any(report.json["readings"]["humidity"] for report in farm.on("/weather")))
            uploads.add(blotted((200, 150)), times=5)
            finding = farm.wait("/detections")[0].json

            read = {entity.get("state_topic") or entity["image_topic"] for entity in entities(announcement)}
            wait_for(lambda: read <= {message.topic for message in farm.messages}, "every announced topic")
            wait_for(lambda: farm.on("/summary")[-1].json["open"])
            watched = leafscout("watch", "--broker", broker.url, "--once").stdout

            url = re.search(r"the page is at (http://127\.0\.0\.1:\d+/)", service.log)[1]
            form = b"decision=confirmed&label=Leaf+mould"
            build_opener(ProxyHandler({})).open(f"{url}review?finding={finding['finding_id']}", form).close()
            assert service.stop() == 0

    assert "Traceback" not in service.log
    conforms(finding, "detections")
    conforms(farm.on("/weather")[-1].json, "weather")
    assert finding["readings"] == {
        "temperature": 20,
        "humidity": 93,
        "leaf_wetness": 1,
        "soil_moisture": 31.5,
    }
    assert {risk["level"] for risk in finding["weather"].values()} == {"unknown"}
    assert finding["advice"]["urgency"] == "same_day"
    assert re.search(r"^late_blight +\d+% +dev +cam0", watched, re.MULTILINE)
    taught = read_classes(service.state_dir / "labelled", load_model().manifest)
    assert {label: len(pictures) for label, pictures in taught.items()} == {"leaf_mold": 1}


def entities(announcement):
    return announcement.json["components"].values()
