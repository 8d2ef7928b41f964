"""`leafscout farm`: one page and one stream of alerts for every device on a broker."""

import argparse
import signal
import threading
from pathlib import Path

from leafscout.commands.options import add_broker_options


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the options."""
    add_broker_options(parser)
    parser.add_argument("--state-dir", type=Path, metavar="DIR", help="where the findings are kept")
    parser.add_argument("--web", metavar="HOST:PORT", help="where the page listens (default: 127.0.0.1:8660)")
    parser.add_argument(
        "--notify",
        action="append",
        metavar="URL",
        help="an Apprise address for alerts, once for each; [notify] keeps them off the command line",
    )
    parser.add_argument(
        "--test-alert", action="store_true", help="send a test message to each address, and stop"
    )


def run(args: argparse.Namespace) -> int:
    """Run until a signal comes."""
    from leafscout.farm.alerts import send_test
    from leafscout.farm.running import serve_farm
    from leafscout.farm.settings import load_farm_config

    flags = {
        "state_dir": args.state_dir and args.state_dir.absolute(),
        "broker": args.broker and {"url": args.broker},
        "web": args.web and {"listen": args.web},
        "notify": args.notify and {"urls": args.notify},
    }
    config = load_farm_config(args.config, {key: value for key, value in flags.items() if value})
    if args.test_alert:
        outcomes = send_test(config.notify)
        for name, sent in outcomes.items():
            print(f"{name}: {'sent' if sent else 'not sent'}")
        return 0 if all(outcomes.values()) else 1
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    serve_farm(config, stop)
    return 0
