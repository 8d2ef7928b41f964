"""Run by the Python that has Home Assistant: discovery and messages in, what each entity would show out."""

import asyncio
import importlib
import json
import sys
import tempfile
from types import SimpleNamespace

from homeassistant.components.mqtt import discovery, schemas
from homeassistant.components.mqtt.models import MqttCommandTemplate, MqttValueTemplate
from homeassistant.core import HomeAssistant


def validated(announcement):
    """Return each entity's configuration, as Home Assistant's own schemas make it."""
    schemas.DEVICE_DISCOVERY_SCHEMA(announcement)
    shared = {
        key: announcement[key] for key in ("device", "origin", *schemas.SHARED_OPTIONS) if key in announcement
    }
    configs = []
    for component in announcement["components"].values():
        given = dict(component)
        platform = importlib.import_module(f"homeassistant.components.mqtt.{given.pop('platform')}")
        if given:
            configs.append(platform.DISCOVERY_SCHEMA(shared | given))
            assert not given.keys() - configs[-1].keys(), f"unknown options in {given}"
    return configs


def shown(hass, config, messages):
    def rendered(entry, topic):
        return MqttValueTemplate(entry["value_template"]).async_render_with_possible_json_value(
            messages[topic]
        )

    answers = [rendered(entry, entry["topic"]) for entry in config["availability"]]
    assert set(answers) <= {"online", "offline"} and config["availability_mode"] == "all"
    if "offline" in answers:
        return "unavailable"
    if "command_template" in config:  # What a press would send, or the choice of the first option.
        entity = SimpleNamespace(entity_id="button.one", name=config["name"], hass=hass)
        hass.states.async_set(entity.entity_id, "", json.loads(messages[config["json_attributes_topic"]]))
        config["command_template"].hass = hass
        template = MqttCommandTemplate(config["command_template"], entity=entity)
        return template.async_render(config.get("options", ["PRESS"])[0])
    if config.get("state_topic") not in messages:
        return config.get("image_topic") or config.get("command_topic")
    state = rendered(config, config["state_topic"])
    assert state == "None" or state in config.get("options", [state]), state
    return state


async def main(folder):
    hass = HomeAssistant(folder)
    asked = json.load(sys.stdin)
    assert discovery.TOPIC_MATCHER.fullmatch(asked["topic"].removeprefix("homeassistant/")), asked["topic"]
    configs = validated(asked["announcement"])
    json.dump(
        [{config["name"]: shown(hass, config, scene) for config in configs} for scene in asked["scenes"]],
        sys.stdout,
    )


with tempfile.TemporaryDirectory() as scratch:
    asyncio.run(main(scratch))
