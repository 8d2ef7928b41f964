"""Home Assistant discovery: one device, whose entities read the topics that the service already publishes."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Annotated, Any, TypeAlias, get_args

from pydantic import AfterValidator

from leafscout.core.settings import Settings
from leafscout.findings.advice import AdviceBook
from leafscout.findings.weather.settings import WeatherSettings
from leafscout.inference.model import Model
from leafscout.outputs.messages import CameraStatus
from leafscout.outputs.topics import Topics, checked_prefix

Entity: TypeAlias = dict[str, Any]

_PRESSING = "value_json.open | rejectattr('quiet') | list"
_RISKS = {"hutton": "Late blight risk", "tomcast": "Early blight risk", "leaf_mold": "Leaf mold risk"}


class HomeAssistantSettings(Settings):
    """The `[home_assistant]` table. Its presence turns discovery on."""

    discovery_prefix: Annotated[str, AfterValidator(checked_prefix)] = "homeassistant"
    name: str | None = None
    """Default: the device id."""


def discovery(
    settings: HomeAssistantSettings,
    topics: Topics,
    cameras: Sequence[str],
    model: Model,
    advice: AdviceBook,
    pictures: bool,
    weather: WeatherSettings | None,
    review: bool = False,
) -> tuple[str, dict[str, Any]]:
    """Return the topic and the payload that announce a device."""
    device = _identifier(topics.prefix, topics.device_id)
    names = {label: advice.name_of(label) for label in model.manifest.problems}
    entities = _device_entities(topics)
    for camera in cameras:
        entities |= _camera_entities(topics, camera, names, pictures, review)
    if weather:
        entities |= _weather_entities(topics, weather, "value_json") if weather.sensors else {}
        for zone in weather.zones:
            place = f"value_json.zones[{json.dumps(zone, ensure_ascii=False)}]"
            entities |= _named_for(zone, _weather_entities(topics, weather.of_zone(zone), place), "zone")
    topic = f"{settings.discovery_prefix}/device/{device}/config"
    return topic, {
        "device": {
            "identifiers": [device],
            "name": settings.name or topics.device_id,
            "manufacturer": "leafscout",
            "model": model.identity,
            "sw_version": version("leafscout"),
        },
        "origin": {"name": "leafscout", "sw_version": version("leafscout")},
        "availability": [_while_online(topics.device("status"))],
        "availability_mode": "all",
        "components": {key: entity | {"unique_id": f"{device}_{key}"} for key, entity in entities.items()},
    }


def _camera_entities(
    topics: Topics, camera: str, names: Mapping[str, str], pictures: bool, review: bool
) -> dict[str, Entity]:
    summary, status = topics.camera(camera, "summary"), topics.camera(camera, "status")

    def count(name: str, selection: str = "") -> Entity:
        counted = f"value_json.open{selection} | list | count"
        return _sensor(name, summary, counted, state_class="measurement", icon="mdi:leaf")

    entities = {
        "problem": _sensor("problem", summary, f"'ON' if {_PRESSING} else 'OFF'")
        | {
            "platform": "binary_sensor",
            "device_class": "problem",
            # A camera that cannot see must not read as "OK", and an open finding stays open at night.
            "availability": [
                _while_online(topics.device("status")),
                _while_online(summary, f"{_PRESSING} or value_json.status == 'online'"),
            ],
        },
        "open": count("open findings"),
        "unnamed": count("unnamed findings", " | rejectattr('identified')"),
        "status": _sensor("camera", status, "value", device_class="enum", options=get_args(CameraStatus)),
        "judged": _diagnostic("last judged", summary, "value_json.last_judged", device_class="timestamp"),
    }
    for part, name in (("cover", "green cover"), ("yellow", "yellow foliage")):
        canopy = f"value_json.cameras[{json.dumps(camera, ensure_ascii=False)}].canopy"
        share = f"({canopy}.{part} * 100) | round(1) if {canopy} else None"
        entities[part] = _sensor(
            name, topics.device("stats"), share, unit_of_measurement="%", state_class="measurement"
        )
    for label, name in names.items():
        literal = json.dumps(label, ensure_ascii=False)
        named = f" | selectattr('identified') | selectattr('label', 'eq', {literal})"
        entities[f"count {label}"] = count(name, named)
    if pictures:
        entities["picture"] = {
            "platform": "image",
            "name": "latest finding",
            "image_topic": topics.camera(camera, "crop"),
            "content_type": "image/jpeg",
        }
    return _named_for(camera, entities | (_review_entities(topics, camera, names) if review else {}))


def _review_entities(topics: Topics, camera: str, names: Mapping[str, str]) -> dict[str, Entity]:
    """Each acts on the finding that Home Assistant showed when it was pressed, however late that arrives."""
    latest = topics.camera(camera, "latest")

    def control(platform: str, name: str, decision: str, more: str = "") -> Entity:
        fields = f"'finding_id': this.attributes.get('finding_id', ''), 'decision': '{decision}'{more}"
        return {
            "platform": platform,
            "name": name,
            "command_topic": topics.camera(camera, "review"),
            "command_template": "{{ {" + fields + "} | tojson }}",
            "json_attributes_topic": latest,
            "qos": 1,
            # The broker keeps a decision for a device that is away.
            "availability": [_while_online(latest, "value_json.finding_id")],
        }

    tomorrow = ", 'until': (utcnow() + timedelta(days=1)).isoformat()"
    return {
        "reviewed": _sensor("finding to review", latest, "value_json.summary", json_attributes_topic=latest),
        "confirm": control("button", "confirm", "confirmed"),
        "correct": control("select", "correct to", "confirmed", ", 'label': value")
        | {
            "options": list(dict.fromkeys(names.values())),
            "state_topic": latest,
            "value_template": "{{ value_json.corrected_to }}",
        },
        "dismiss": control("button", "false alarm", "false_alarm"),
        "treated": control("button", "treated", "treated"),
        "snooze": control("button", "snooze for a day", "snoozed", tomorrow),
        "undo": control("button", "undo", "undo"),
    }


def _named_for(owner: str, entities: Mapping[str, Entity], *kind: str) -> dict[str, Entity]:
    return {
        _identifier(*kind, owner, key): entity | {"name": f"{owner} {entity['name']}"}
        for key, entity in entities.items()
    }


def _device_entities(topics: Topics) -> dict[str, Entity]:
    stats = topics.device("stats")
    gauge = {"state_class": "measurement"}
    celsius = {"device_class": "temperature", "unit_of_measurement": "°C"}
    return {
        "waiting": _diagnostic("Waiting messages", stats, "value_json.outbox.depth", **gauge),
        "fps": _diagnostic("Frame rate", stats, "value_json.fps", unit_of_measurement="fps", **gauge),
        "temperature": _diagnostic(
            "Board temperature", stats, "value_json.temperature_c", **celsius, **gauge
        ),
    }


def _weather_entities(topics: Topics, weather: WeatherSettings, place: str) -> dict[str, Entity]:
    report = topics.device("weather")
    levels = {"device_class": "enum", "options": ["low", "moderate", "high"], "icon": "mdi:weather-fog"}
    entities = {
        rule: _sensor(name, report, f"{place}.risk.{rule}.level | replace('unknown', 'None')", **levels)
        for rule, name in _RISKS.items()
    }
    entities["dsv"] = _sensor("TOMCAST sum", report, f"{place}.risk.tomcast.dsv", state_class="measurement")
    if weather.sprayed_topic:
        entities["sprayed"] = {
            "platform": "button",
            "name": "Sprayed",
            "command_topic": weather.sprayed_topic,
        }
    return entities


def _sensor(name: str, topic: str, expression: str, **more: Any) -> Entity:
    template = "{{ " + expression + " }}"
    return {"platform": "sensor", "name": name, "state_topic": topic, "value_template": template, **more}


def _diagnostic(name: str, topic: str, expression: str, **more: Any) -> Entity:
    return _sensor(name, topic, expression, entity_category="diagnostic", **more)


def _while_online(topic: str, condition: str = "value == 'online'") -> dict[str, str]:
    """Home Assistant passes over words that it does not know, such as `stopped` and `blind`."""
    return {"topic": topic, "value_template": "{{ 'online' if " + condition + " else 'offline' }}"}


def _identifier(*names: str) -> str:
    """Return letters, digits and underscores alone. The hash keeps apart names that spell alike in those."""
    readable = "_".join(re.findall(r"[A-Za-z0-9]+", " ".join(names)))
    return f"{readable}_{hashlib.sha256(json.dumps(names).encode()).hexdigest()[:8]}"
