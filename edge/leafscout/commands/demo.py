"""`leafscout demo`: the real service between a broker and a subscriber of its own, with the farm page."""

import argparse
import logging
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from leafscout.commands.options import add_model_options, model_overrides
from leafscout.core.errors import LeafscoutError
from leafscout.core.redaction import redact_logs
from leafscout.outputs.mqtt import connection as mqtt
from leafscout.outputs.mqtt.settings import BrokerSettings
from leafscout.outputs.topics import Topics

if TYPE_CHECKING:
    from leafscout.service.config import Config

_log = logging.getLogger(__name__)

_DRAWN = "drawn://row"
_DEVICE = "demo"
_PATIENCE_S = 10.0


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the options."""
    parser.add_argument(
        "--source",
        default=_DRAWN,
        metavar="URI",
        help="a camera, stream, video, folder or picture (default: a camera that passes drawn plants)",
    )
    parser.add_argument("--json", action="store_true", help="print every message as a JSON line")
    add_model_options(parser)


def run(args: argparse.Namespace) -> int:
    """Run until the source ends or a signal comes."""
    from leafscout.demo.broker import MQTT_VERSION, embedded_broker
    from leafscout.demo.subscriber import Subscriber
    from leafscout.service.config import load_config
    from leafscout.service.running import serve
    from leafscout.service.web.staying import typed_at_a_prompt

    redact_logs()
    # This broker denies nothing, so the warning that its version hides denials does not apply.
    mqtt.log.addFilter(lambda record: f"MQTT {MQTT_VERSION}" not in record.getMessage())
    with tempfile.TemporaryDirectory(prefix="leafscout-demo-") as state_dir, embedded_broker() as url:
        broker = {"url": url, "version": MQTT_VERSION}
        settings = {
            "device_id": _DEVICE,
            "state_dir": state_dir,
            "cameras": [{"uri": args.source}],
            "broker": broker,
            "commands": ["review"],
            "findings": {"publish_crops": True},
            "model": model_overrides(args),
            "web": {
                "listen": "127.0.0.1:0",
                "labelled_dir": "labelled",
                "stay_s": None if typed_at_a_prompt() else 0,
            },
        }
        config = load_config(None, settings)
        connection = mqtt.Connection(BrokerSettings.model_validate(broker))
        stop, subscribed = threading.Event(), threading.Event()
        subscriber = Subscriber(Topics(connection.settings.prefix, _DEVICE), args.json, stop)
        subscriber.on_online = lambda: _introduce(url, args.source)
        connection.subscribe(f"{connection.settings.prefix}/{_DEVICE}/#", subscriber.on_message)
        connection.on_connect.append(subscribed.set)
        with connection, _farm(config, subscriber.running, with_stations=args.source == _DRAWN):
            if not subscribed.wait(_PATIENCE_S):
                raise LeafscoutError(f"the demo's broker at {url} does not answer: check the firewall")
            status = serve(config, stop=stop)
            subscriber.stopped.wait(_PATIENCE_S)
    _log.info("%d finding(s) arrived", subscriber.findings)
    return status


@contextmanager
def _farm(device: "Config", running: threading.Event, with_stations: bool) -> Iterator[None]:
    """Serve the farm page from when the service is running until the block ends."""
    from leafscout.demo.stations import run_stations
    from leafscout.farm.running import serve_farm
    from leafscout.farm.settings import load_farm_config

    assert device.state_dir
    settings = {"state_dir": device.state_dir / "farm", "broker": device.broker, "model": device.model}
    config, stop = load_farm_config(None, settings | {"web": {"listen": 0}}), threading.Event()
    stations = threading.Thread(target=run_stations, args=(config.broker, stop), name="stations")

    def add_stations() -> None:
        if with_stations:
            _log.info("the stations named drawn-1 to drawn-4 on it, and their findings, are made up")
            stations.start()

    def serve() -> None:
        running.wait()
        if not stop.is_set():
            serve_farm(config, stop, add_stations)

    farm = threading.Thread(target=serve, name="farm")
    farm.start()
    try:
        yield
    finally:
        stop.set()
        running.set()
        farm.join()
        if stations.is_alive():
            stations.join()


def _introduce(url: str, source: str) -> None:
    _log.info("the broker is at %s, for any MQTT client; Ctrl-C ends the demo", url)
    if source.startswith("drawn:"):
        _log.info("the plants are drawn, and the findings are the model's own")
