"""`leafscout demo`: the real service between a broker and a subscriber of its own."""

import argparse
import logging
import tempfile
import threading

from leafscout.commands.options import add_model_options, model_overrides
from leafscout.core.errors import LeafscoutError
from leafscout.core.redaction import redact_logs
from leafscout.outputs.mqtt import connection as mqtt
from leafscout.outputs.mqtt.settings import BrokerSettings
from leafscout.outputs.topics import Topics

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
        connection.subscribe("#", subscriber.on_message)
        connection.on_connect.append(subscribed.set)
        with connection:
            if not subscribed.wait(_PATIENCE_S):
                raise LeafscoutError(f"the demo's broker at {url} does not answer: check the firewall")
            status = serve(config, stop=stop)
            subscriber.stopped.wait(_PATIENCE_S)
    _log.info("%d finding(s) arrived", subscriber.findings)
    return status


def _introduce(url: str, source: str) -> None:
    _log.info("the broker is at %s, for any MQTT client; Ctrl-C ends the demo", url)
    if source.startswith("drawn:"):
        _log.info("the plants are drawn, and the findings are the model's own")
